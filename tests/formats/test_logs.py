import json
import struct
from collections import Counter

import numpy as np
import pytest
import shapely
from pyproj import Transformer

from emulated.wires import nmea
from fieldswarm import Area, InputError
from fieldswarm.cli import main
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.columns import Columns
from fieldswarm.desktop.formats.levels import Level
from fieldswarm.desktop.formats.logs import read_earlier, read_log, read_logs
from fieldswarm.errors import InputWarning

CLEAN = "time,lat,lon,depth_m\n0,50.5,-10.25,1234.5\n2,50.75,-10.5,-2.25\n"


def sensor(unit=""):
    return [SensorTable(unit=unit, period_s=1)]


def table(log):
    return np.c_[log.samples.times_s - log.samples.times_s[0], log.samples.points, log.samples.values]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("_m", "\uff08m\uff09").replace(".", "\uff0e").replace("-", "\uff0d"),
        CLEAN.replace("depth_m", "depth_m,,").replace("4.5\n", "4.5,7,8\n"),
        "\ufeffLake survey, day 1\r\n\r\n" + CLEAN.replace("\n", ",,\r\n,,,\r\n"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", "\t").replace("-", "−").replace("1234", "1,234"),
        CLEAN.replace("depth_m\n", "DEPTH\ns,degrees_north,degrees_east,[M]\n# calibrated\n"),
        "# " + CLEAN.replace(",", "   "),
        'Timestamp,GPS Latitude (deg),GPS Longitude (deg),Depth (m),Heading\n2026-01-02T23:59:59Z,"50,5","-10,25",'
        '"1234,5",3\n2026-01-03T00:00:01Z,"50,75","-10,5","-2,25",4\n',
        "Time,Lat,Long,Depth\n13/2/26 11:59:59 PM,50°30′N,10°15'00\"W,1234.5 m\n"
        "14/2/26 12:00:01 AM,N50 45,10.5 W,-2.25 m",
        "time_usec,lat,lon,depth_m\n1700000000000000,505000000,-102500000,1234.5\n"
        "1700000002000000,507500000,-105000000,-2.25\n",
        "t,lat,ns,lon,ew,depth_m\n0,50.5,N,10.25,W,1234.5\n2,50.75,N,10.5,W,-2.25\n",
        "Time\tLatitude\tLongitude\tDepth_in_Meters\n59:59.5\t5030.00N\t01015.00W\t1234.5\n"
        "00:01.5\t5045.00N\t01030.00W\t-2.25\n",
        "Lat and lon by GPS\n%time,field.header.seq,field.latitude,field.longitude,DepthM\n"
        + "1748959170000000000,0,50.5,-10.25,1234.5\n1748959172000000000,1,50.75,-10.5,-2.25\n",
        'time,lat,lon,depth_m,gga\n0,50.5,-10.25,1234.5,"$GNGGA,1,2*72"\n2,50.75,-10.5,-2.25,\n',
    ],
    ids=range(15),
)
def test_every_spelling_reads_the_same(saved, text):
    log = read_log(saved(text))
    assert (log.sensor.name.lower(), log.sensor.unit, log.geographic, log.left_out) == ("depth", "m", True, [])
    np.testing.assert_allclose(table(log), [[0, -10.25, 50.5, 1234.5], [2, -10.5, 50.75, -2.25]])


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("x,y,depth,temp\n1,2,3,4\n5,9,3,4\n", "value: depth, temp.*--value"),
        ("X,Y,depth\n10.001,50.001,3\n10.002,50.002,4\n", "degrees or metres.*--latitude 'X' --longitude 'Y'"),
        ('x,y,gas\n1,2,"1,234"\n9,9,5\n', "line 2.*`1,234`"),
        ("1,2,3,4\n4,5,6,7\n", "no header"),
        ("lat,gps_lat,lon,v\n1,1,2,3\n", "latitude: lat, gps_lat"),
        ("lat,lon,v\n95.5,15.2,3\n", "line 2: a position off the Earth"),
        ("x,y,v\n", "no rows"),
        ("lat,lon,v\n50.5,10.25-,3\n", "line 2: `10.25-` in `lon`"),
        ("lat,lon,v\n50.5,(10.25),3\n", r"line 2: `\(10.25\)` in `lon`"),
        ("Mag_Lat,Mag_Lon,GPS_Lat,GPS_Lon,v\n49.9997,10,50,10,3\n", "longitude: Mag_Lon, GPS_Lon"),
        ("time,x_m,y_m,v\n6/3/25 10:00,1,1,1\n7/3/25 10:00,2,2,2\n", "month in 6/3/25.*--date-order"),
        ("time,x_m,y_m,v\n" + "".join(f"{5000 + 1000 * row},{row},1,1\n" for row in range(60)), "--time-unit"),
        ("time,x_m,y_m,v\n" + "".join(f"{10**9 + 10**6 * row},{row},1,1\n" for row in range(60)), "--time-unit"),
        ("x_m,y_m,v\n1,1,1\n2,2,(0.5)\n", "line 3: .* minus in front"),
        ("x_m,y_m,v,use\n1,1,1,1\n2,2,2,yes\n", "line 3: `yes` in `use`"),
        ("x_m,y_m,v,use\n1,1,1,0.5\n", "line 2: `0.5` in `use`"),
        ("x_m,y_m,use\n1,1,1\n", "no column of numbers"),
        (nmea("SDDPT,3.0,,"), "no position"),
    ],
    ids=range(18),
)
def test_doubt_is_a_question(saved, text, question):
    with pytest.raises(InputError, match=f"log.csv: .*{question}"):
        read_logs([saved(text)])


def test_the_answer_settles_it(saved):
    log = read_log(saved("A,B,depth,temp\n10.001,50.001,3,7\n"), "TEMP", Columns(longitude="a", latitude="b"))
    assert (log.samples.points.tolist(), log.samples.values.tolist(), log.geographic) == ([[10.001, 50.001]], [7], True)


def test_a_temperature_named_t_is_not_also_the_time(saved):
    log = read_log(saved("x,y,T\n1,2,21.5\n8,9,19\n"), "T")
    assert (log.samples.values.tolist(), log.timed) == ([21.5, 19], False)


def test_each_row_left_out_has_its_line_and_reason_and_strays_do_not_stretch_the_area(saved):
    good = "".join(f"{50 + row / 1e5},{10 + row % 7 / 1e4},5\n" for row in range(60))
    bad = "50,10,\n#VALUE!,,5\n0,0,5\n50,10,-9999\n50,10,5,5\n50.04,10,5\n50.04,10.0001,5\n-20,-170,5\n"
    survey = read_logs([saved("lat,lon,v\n" + bad + good)])
    reasons = ["no value", "no position", "no position", "no value", "more cells", "a stray", "a stray", "a stray"]
    assert [row.line for row in survey.left_out] == list(range(2, 10))
    assert all(row.reason.startswith(reason) for row, reason in zip(survey.left_out, reasons, strict=True))
    assert len(survey.samples) == 60 and max(survey.area.size_m) < 80
    assert survey.area.contains(survey.samples.points).all()


def test_logs_in_different_units_are_not_mixed(saved):
    with pytest.raises(InputError, match="in ft"):
        read_logs([saved(CLEAN), saved(CLEAN.replace("_m", "_ft"), "b.csv")])


def test_a_sounding_lies_between_its_fixes_and_never_in_an_outage(saved):
    def fix(clock, minutes, status="A"):
        return f"GPGLL,50{minutes},N,01000.00,E,{clock},{status}"

    text = nmea(
        fix("235959", "00.00"), "SDDPT,1.0,,", fix("000001", "00.06"), "SDDPT,2.0,,", fix("000002", "00.06", "V"),
        fix("000003", "00.12"), "SDDPT,,,", "SDDPT,3.0,,", fix("000100", "00.60"),
    )  # fmt: skip
    log = read_log(saved(text + "$SDDPT,9.0,,*00\n"))
    np.testing.assert_allclose(table(log), [[0, 10, 50.0005, 1]])
    assert Counter(row.reason for row in log.left_out) == {"no position": 3, "a damaged sentence": 1}


def test_earlier_samples_are_those_in_the_area(saved):
    samples = read_earlier(saved("robot,x_m,y_m,value\n'=a,1,1,5\nb,2,2,6\nb,90,2,7\n"), Area.rectangle(7, 5), sensor())
    assert (samples.names, samples.values.tolist()) == (("=a", "b"), [5, 6])
    with pytest.raises(InputError, match="no place on the Earth"):
        read_earlier(saved(CLEAN), Area.rectangle(7, 5), sensor())


@pytest.mark.parametrize(
    ("name", "kept", "left_out"),
    [
        ("tracks/lake227_depth.csv", 1033, 6),
        ("tracks/aburatsubo_depth.csv", 1254, 0),
        ("tracks/mall_magnetic.csv", 20165, 0),
        ("user-files/sailing_gll_dbt.nmea", 1800, 0),
        ("user-files/moored_gga_rmc_dpt.nmea", 142, 0),
    ],
)
def test_real_logs(shared, name, kept, left_out):
    survey = read_logs([shared / "data" / name])
    assert (len(survey.samples), len(survey.left_out)) == (kept, left_out)


def test_logs_of_different_quantities_are_not_merged(saved):
    table = "x_m,y_m,{}\n1,1,5\n2,2,6\n"
    depth = saved(table.format("depth"), "a.csv")
    area = Area.rectangle(7, 5)
    for name in ("DEPTH (m)", "value"):
        assert len(read_logs([depth, saved(table.format(name).replace("6", "7"))], area).samples) == 3
    with pytest.raises(InputError, match=r"holds `temperature`, and .*a.csv holds `depth`"):
        read_logs([depth, saved(table.format("temperature"))], area)


def test_earlier_samples_must_be_in_the_missions_unit(saved):
    log = saved("x_m,y_m,depth_ft\n1,1,5\n")
    area = Area.rectangle(7, 5)
    assert len(read_earlier(log, area, sensor("Feet"))) == 1
    with pytest.raises(InputError, match="in ft, and the mission's in m;"):
        read_earlier(log, area, sensor("m"))


def test_logs_of_one_name_in_two_folders_are_two_sources(saved, tmp_path):
    for boat in "ab":
        (tmp_path / boat).mkdir()
    logs = [saved(f"x_m,y_m,depth\n1,1,{ord(boat)}\n", f"{boat}/log.csv") for boat in "ab"]
    assert read_logs(logs, Area.rectangle(7, 5)).samples.names == ("log (a/log.csv)", "log (b/log.csv)")


def test_the_area_around_samples_is_their_hull_and_a_margin(saved):
    area = read_logs([saved("x_m,y_m,v\n0,0,1\n100,0,1\n0,100,1\n30,30,1\n")]).area
    inside = [(-3, 50), (50, -3), (52, 52), (102, 0)]
    outside = [(-5, 50), (54, 54), (95, 95)]
    assert area.contains(np.array(inside)).all() and not area.contains(np.array(outside)).any()


def test_the_receivers_position_comes_before_other_columns_named_like_it(saved):
    log = read_log(saved("WIND_LON  WIND_LAT  GPS_ABS_LAT  GPS_ABS_LONG  CH4\n1  2  50.5  10.5  3\n"), "ch4")
    assert table(log).tolist() == [[0, 10.5, 50.5, 3]]


@pytest.mark.parametrize("rows", [3, 300])
def test_a_table_without_a_header_is_read_by_number_or_as_xyz(saved, rows):
    path = saved("".join(f"50.5,10.5,{row},18.5,{1748959170000 + 500 * row}\n" for row in range(rows)))
    log = read_log(path, "3", Columns(latitude="1", longitude="2"))
    assert table(log)[2].tolist() == [1, 10.5, 50.5, 2] and log.samples.times_s[0] == 1748959170
    path = saved("".join(f"{556484.93 + row} 5261002.31 -3\n" for row in range(rows)), "a.xyz")
    logged = read_logs([path], crs="EPSG:32615")
    assert len(logged.samples) == rows and not logged.timed
    np.testing.assert_allclose(logged.area.frame.degrees(logged.samples.points[0]), (-92.25, 47.5), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("first", "second", "utc", "gap_s"),
    [
        ("2025/06/03,23:59:30.5", "2025/06/04,00:00:00.5", "2025-06-03T23:59:30.5", 30),
        ("6/13/2025,11:59:30 PM", "6/14/2025,12:00:00 AM", "2025-06-13T23:59:30", 30),
        ("13/6/25,10:00:00", "20/6/25,10:00:00", "2025-06-13T10:00", 7 * 86_400),
        ("03.06.2025,12:00:00+02:00", "03.06.2025,12:00:09+02:00", "2025-06-03T10:00", 9),
        ("45811,10:00:00", "45812,10:00:00", "2025-06-03T10:00", 86_400),
        ("6/3/25,10:00:00", "6/3/25,10:00:09", "NaT", 9),
    ],
)
def test_a_date_counts_only_if_its_day_and_month_are_clear(saved, first, second, utc, gap_s):
    samples = read_logs([saved(f"Date,Time,x_m,y_m,v\n{first},1,1,1\n{second},2,2,2\n")]).samples
    assert samples.times_s.tolist() == [0, gap_s]
    np.testing.assert_equal((samples.utc_s[:1] * 1000).astype("datetime64[ms]")[0], np.datetime64(utc, "ms"))


@pytest.mark.parametrize("form", ["{:02}{:02}{:02}.00", "{1:02}:{2:02}"])
def test_a_clock_without_colons_or_without_hours_passes_the_hour(tmp_path, form):
    clocks = (form.format(time_s // 3600, time_s // 60 % 60, time_s % 60) for time_s in range(50_370, 50_470))
    text = "GPSTime,GPSLat,GPSLon,SpCond µS/cm\n" + "".join(f"{clock},50,10,1\n" for clock in clocks)
    (tmp_path / "a.csv").write_text(text, encoding="latin-1")
    log = read_log(tmp_path / "a.csv")
    assert table(log)[:, 0].tolist() == list(range(100)) and (log.sensor.name, log.sensor.unit) == ("SpCond", "µS/cm")


def test_an_nmea_log_is_dated(saved):
    fixes = [
        f"GPRMC,{clock},A,5000.00,N,01000.00,E,0,0,{date},,"
        for clock, date in (("235959", "030625"), ("000001", "040625"))
    ]
    assert read_log(saved(nmea(fixes[0], "SDDPT,1.0,,", fixes[1]))).samples.times_s.tolist() == [1748995200]


def test_a_sounders_confidence_goes_with_the_depth_alone(saved):
    path = saved("x_m,y_m,Distance (cm),Temp,Confidence (%)\n1,1,5,9,100\n2,2,6,,1\n")
    logged = read_logs([path], None, ["distance", "Temp"])
    assert [(channel.name, channel.unit) for channel in logged.channels] == [("Distance", "cm"), ("Temp", "")]
    np.testing.assert_array_equal(logged.samples.confidence, [1, np.nan, 0.01])


def test_a_telemetry_log_gives_each_downward_range_between_its_fixes(tmp_path):
    from pymavlink.dialects.v20 import ardupilotmega as mavlink

    link = mavlink.MAVLink(None, 1, 1)
    fixes = [link.global_position_int_encode(0, 505000000 + 1000 * at, 100000000, 0, 0, 0, 0, 0, 0) for at in (0, 1)]
    forward, down = (link.distance_sensor_encode(0, 30, 5000, 250, 0, 0, way, 0, signal_quality=80) for way in (0, 25))
    messages = fixes[0], down, forward, link.named_value_float_encode(0, b"oxygen", 8.5), fixes[1]
    stamped = (struct.pack(">Q", (1748959170 + at) * 10**6) + message.pack(link) for at, message in enumerate(messages))
    (path := tmp_path / "a.tlog").write_bytes(b"".join(stamped))
    samples = read_logs([path], None, ["depth", "oxygen"]).samples
    assert (samples.values.tolist(), samples.utc_s.tolist()) == ([2.5, 8.5], [1748959171, 1748959173])
    assert samples.confidence[0] == 0.8 and read_log(path).samples.points[0] == pytest.approx((10, 50.500025))


@pytest.mark.parametrize("name", ["a.tlog", "a.BIN", "a.gpx"])
@pytest.mark.parametrize("content", ["", "text " * 99, "<gpx/>"])
def test_a_log_of_another_kind_than_its_name_is_refused(saved, name, content):
    with pytest.raises(InputError, match=name):
        read_logs([saved(content, name)])


def test_a_sample_counts_once_however_many_runs_hold_it(saved, tmp_path):
    places = np.random.default_rng(0).uniform(0, 0.001, (80, 2)) + np.array([50, 10])
    logs = [
        saved("lat,lon,v\n" + "".join(f"{a},{b},{a * 1e3 % 1:.1f}\n" for a, b in rows), f"{at}.csv")
        for at, rows in enumerate((places[:40], places))
    ]
    assert main(["map", str(logs[0]), "--out", str(tmp_path / "part")]) == 0
    assert len(read_logs([tmp_path / "part", *logs]).samples) == 80


def test_a_gauges_record_is_taken_off_the_depths(saved):
    log = saved("time,x_m,y_m,depth_cm\n2025-06-03T10:15Z,1,1,500\n2025-06-03T10:30Z,2,2,500\n")
    gauge = "Gauge 7\nDate;Time;Level (m)\n03.06.2025;10:00;412,0\n03.06.2025;11:00;412,4\n"
    level = Level(str(saved(gauge, "gauge.csv")), 412)
    assert read_logs([log], level=level).samples.values == pytest.approx([490, 480])
    assert read_logs([log], level=Level("-20")).samples.values.tolist() == [520, 520]
    with pytest.raises(InputError, match=r"--datum 412\.15"):
        read_logs([log], level=Level(str(saved(gauge, "gauge.csv"))))
    with pytest.raises(InputError, match="do not cover"):
        read_logs([log], level=Level(str(saved(gauge.replace("03.", "04."), "gauge.csv")), 412))


@pytest.mark.parametrize(
    "gauge",
    [
        "time,level\n45811.4166667,0\n45811.4583333,0.4\n",
        "Time;Stage (m)\n45811,4583333;0,4\n45811,4166667;0\n",
        "45811.4166667 0\n45811.4583333 0.4\n45811.5 0.5\n",
        "Date,Time,Level\n45811,0.4166667,0\n45811,0.4583333,0.4\n",
        "Date,Time,Level\n45811,10:00,0\n45811,11:00,0.4\n",
        "Date,Level\n45811,-4\n45812,5.6\n",
        "time,level\n36000,0\n39600,0.4\n",
        "\ufeffdate;waterlevel\n03.06.2025;-4.0\n04.06.2025;5.6\n",
        "time,level\n2025-06-03,-4\n2025-06-04,5.6\n",
    ],
)
def test_a_gauges_times_in_any_spelling(saved, gauge):
    log = saved("time,x_m,y_m,depth_m\n2025-06-03T10:15Z,1,1,5\n2025-06-03T10:30Z,2,2,5\n")
    level = Level(str(saved(gauge, "gauge.csv")))
    assert read_logs([log], level=level).samples.values == pytest.approx([4.9, 4.8], abs=1e-3)


def test_a_gauge_without_the_hour_of_each_level_is_refused(saved):
    gauge = saved("date,hour,level\n" + "".join(f"13.05.2024,{hour},0.{hour}\n" for hour in range(9)))
    with pytest.raises(InputError, match="no column gives each level a time"):
        Level(str(gauge))


@pytest.mark.parametrize(("order", "utc", "days"), [("mdy", "2025-06-03T10:00", 30), ("dmy", "2025-03-06T10:00", 1)])
def test_the_user_says_which_is_the_month(saved, order, utc, days):
    path = saved("time,x_m,y_m,v\n6/3/25 10:00,1,1,1\n7/3/25 10:00,2,2,2\n")
    samples = read_logs([path], columns=Columns(date_order=order)).samples
    assert samples.times_s.tolist() == [0, days * 86_400]
    assert np.datetime64(int(samples.utc_s[0]), "s") == np.datetime64(utc)


def test_a_long_table_with_decimal_commas_and_whole_numbers(saved):
    log = read_log(saved("t\tx_m\ty_m\tv\tuse\n" + "".join(f"{row}\t{row},5\t2\t3,25\t1\n" for row in range(300))))
    assert table(log)[-1].tolist() == [299, 299.5, 2, 3.25] and log.samples.use.all()


@pytest.mark.parametrize(("cell", "value"), [("1,234", 1.234), ("48 000,5", 48000.5), ("48'000.5", 48000.5)])
def test_grouped_digits_and_dotted_dates_do_not_hide_the_decimal_mark(saved, cell, value):
    assert read_log(saved(f"date;x_m;y_m;v\n03.06.2025;1;2;{cell}\n")).samples.values.tolist() == [value]


def test_a_column_with_clear_times_spares_the_question(saved):
    log = read_log(saved("time,epoch,x_m,y_m,v\n6/3/25 10:00,1748944800,1,1,1\n6/4/25 10:00,1749031200,2,2,2\n"))
    assert log.samples.times_s.tolist() == [1748944800, 1749031200]


@pytest.mark.parametrize(
    ("heading", "unit", "step_s"), [("time", "ms", 1), ("time", "s", 1000), ("millis", None, 1), ("time_s", None, 1000)]
)
def test_a_count_since_switch_on_takes_its_unit_from_the_heading_or_the_user(saved, heading, unit, step_s):
    path = saved(f"{heading},x_m,y_m,v\n" + "".join(f"{5000 + 1000 * row},{row},1,1\n" for row in range(60)))
    assert table(read_log(path, columns=Columns(time_unit=unit)))[-1, 0] == pytest.approx(59 * step_s)


@pytest.mark.parametrize("spelt", [str, lambda header: header.replace("Position", "Position ").replace("ms", "MS")])
def test_a_lowrance_export_is_placed_by_its_own_mercator_and_its_invalid_rows_are_left_out(saved, spelt):
    x, y = Transformer.from_crs(4326, "+proj=merc +R=6356752.3142", always_xy=True).transform(9, 47)
    rows = "".join(f"{a},6.5,{b},{x},{y},{500 * row}\n" for row, (a, b) in enumerate(["TT", "FT", "TF", "TT"]))
    log = read_log(saved(spelt("DepthValid,Depth[ft],PositionValid,PositionX,PositionY,TimeOffset[ms]\n") + rows))
    np.testing.assert_allclose(table(log), [[0, 9, 47, 6.5], [1.5, 9, 47, 6.5]])
    assert log.geographic and [row.line for row in log.left_out] == [3, 4]


@pytest.mark.parametrize("name", ["points.shp", "points.gpkg", "points.geojson"])
def test_the_points_of_a_gis_file_are_a_log(tmp_path, name):
    import pyogrio.raw

    x, y = Transformer.from_crs(4326, 32632, always_xy=True).transform([9, 9.001, 9.002], [47, 47.001, 47])
    fields = {"depth_m": [1.5, 2.5, np.nan], "use": [0, np.nan, 1], "lat": [1.0, 1, 1]}
    columns = list(map(np.array, fields.values()))
    shapes = shapely.to_wkb(shapely.points(x, y))
    pyogrio.raw.write(tmp_path / name, shapes, columns, list(fields), geometry_type="Point", crs="EPSG:32632")
    log = read_log(tmp_path / name)
    np.testing.assert_allclose(table(log)[:, 1:], [[9, 47, 1.5], [9.001, 47.001, 2.5]])
    np.testing.assert_array_equal(log.samples.use, [0, np.nan])
    assert log.sensor.unit == "m" and [row[1:] for row in log.left_out] == [(3, "no value")]


def test_an_outline_given_as_a_log_is_refused(saved):
    with pytest.raises(InputError, match="holds no points"):
        read_log(saved(shapely.to_geojson(shapely.box(9, 47, 10, 48)), "lake.geojson"))


def test_depths_that_are_negative_downwards_are_turned_before_the_level_is_taken_off(saved):
    path = saved("x_m,y_m,depth,z\n1,1,-5,-5\n2,2,0,0\n3,2,-4,-4\n")
    with pytest.warns(InputWarning, match="log.csv are negative downwards"):
        samples = read_logs([path], values=["depth"], level=Level("0.5")).samples
        earlier = read_earlier(path, Area.rectangle(7, 5), [SensorTable(name="z", quantity="depth", period_s=1)])
    assert samples.values.tolist() == [4.5, -0.5, 3.5] and samples.levels.tolist() == [0.5] * 3
    assert earlier.values.tolist() == [5, 0, 4]
    assert read_logs([path], values=["z"]).samples.values.tolist() == [-5, 0, -4]
    assert read_logs([path], values=["depth"], quantities=["other"]).samples.values.tolist() == [-5, 0, -4]


def test_the_files_that_users_reported(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("fieldswarm.desktop.report.report.render_report", lambda *_: "")
    monkeypatch.setattr("fieldswarm.desktop.formats.extent._CELLS", 70)  # only the samples are checked
    folder = shared / "data/reported"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if "area_m2" in expected:
            assert Area.load(folder / name).free_m2 == pytest.approx(expected["area_m2"], rel=0.025), name
            continue
        assert main(["map", str(folder / name), *expected["options"], "--out", str(tmp_path / name)]) == 0, name
        rows = np.genfromtxt(tmp_path / name / "samples.csv", delimiter=",", names=True)
        used = rows["value"][rows["rejected"] == 0]
        found = {
            "samples_used": len(used),
            "least": used.min(),
            "most": used.max(),
            "duration_s": np.ptp(rows["time_s"]),
        }
        found |= {"first_latitude": rows["latitude"][0], "first_longitude": rows["longitude"][0]}
        for key in found.keys() & expected.keys():
            assert found[key] == pytest.approx(expected[key], abs=1e-6 if "first" in key else 0.011), (name, key)
