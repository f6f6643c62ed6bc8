import numpy as np
import pytest

from emulated.wires import nmea
from fieldswarm import Area, InputError
from fieldswarm.desktop.formats.log import Columns
from fieldswarm.desktop.formats.logs import count_reasons, read_earlier, read_log, read_survey

CLEAN = "time,lat,lon,depth_m\n0,50.5,-10.25,1234.5\n2,50.75,-10.5,-2.25\n"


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
        "\ufeffLake survey, day 1\r\n\r\n" + CLEAN.replace("\n", ",,\r\n,,,\r\n"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", "\t").replace("-", "−").replace("1234", "1,234"),
        CLEAN.replace("depth_m\n", "DEPTH\ns,degrees_north,degrees_east,[M]\n# calibrated\n"),
        "# " + CLEAN.replace(",", "   "),
        'Timestamp,GPS Latitude (deg),GPS Longitude (deg),Depth (m),Heading\n2026-01-02T23:59:59Z,"50,5","-10,25",'
        '"1234,5",3\n2026-01-03T00:00:01Z,"50,75","-10,5","-2,25",4\n',
        "Time,Lat,Long,Depth [m]\n1/2/26 11:59:59 PM,50°30′N,10°15'00\"W,1234.5 m\n"
        "2/2/26 12:00:01 AM,N50 45,10.5 W,-2.25 m",
        "time_usec,lat,lon,depth_m\n1700000000000000,505000000,-102500000,1234.5\n"
        "1700000002000000,507500000,-105000000,-2.25\n",
        "t,lat,ns,lon,ew,depth_m\n0,50.5,N,10.25,W,1234.5\n2,50.75,N,10.5,W,-2.25\n",
    ],
    ids=range(10),
)
def test_every_spelling_reads_the_same(saved, text):
    log = read_log(saved(text), Columns())
    assert (log.name.lower(), log.unit, log.geographic, log.left_out) == ("depth", "m", True, [])
    np.testing.assert_allclose(
        np.c_[log.times_s, log.places, log.values], [[0, -10.25, 50.5, 1234.5], [2, -10.5, 50.75, -2.25]]
    )


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("x,y,depth,temp\n1,2,3,4\n5,9,3,4\n", "value: depth, temp.*--value"),
        ("X,Y,depth\n10.001,50.001,3\n10.002,50.002,4\n", "degrees or metres"),
        ('x,y,gas\n1,2,"1,234"\n9,9,5\n', "line 2.*`1,234`"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("lat,gps_lat,lon,v\n1,1,2,3\n", "latitude: lat, gps_lat"),
        ("lat,lon,v\n5030.5,01015.2,3\n", "line 2: a position off the Earth"),
        ("x,y,v\n", "no rows"),
        (nmea("SDDPT,3.0,,"), "no position"),
    ],
    ids=range(8),
)
def test_doubt_is_a_question(saved, text, question):
    with pytest.raises(InputError, match=f"log.csv: .*{question}"):
        read_survey([saved(text)], None, Columns())


def test_the_answer_settles_it(saved):
    log = read_log(saved("A,B,depth,temp\n10.001,50.001,3,7\n"), Columns(value="TEMP", longitude="a", latitude="b"))
    assert (log.places.tolist(), log.values.tolist(), log.geographic) == ([[10.001, 50.001]], [7], True)


def test_a_temperature_named_t_is_not_also_the_time(saved):
    log = read_log(saved("x,y,T\n1,2,21.5\n8,9,19\n"), Columns(value="T"))
    assert (log.values.tolist(), log.timed) == ([21.5, 19], False)


def test_each_row_left_out_has_its_line_and_reason_and_strays_do_not_stretch_the_area(saved):
    good = "".join(f"{50 + row / 1e5},{10 + row % 7 / 1e4},5\n" for row in range(60))
    bad = "50,10,\n#VALUE!,,5\n0,0,5\n50,10,-9999\n50,10,5,5\n50.04,10,5\n50.04,10.0001,5\n-20,-170,5\n"
    survey = read_survey([saved("lat,lon,v\n" + bad + good)], None, Columns())
    reasons = ["no value", "no position", "no position", "no value", "more cells", "a stray", "a stray", "a stray"]
    assert [row.line for row in survey.left_out] == list(range(2, 10))
    assert all(row.reason.startswith(reason) for row, reason in zip(survey.left_out, reasons, strict=True))
    assert len(survey.samples) == 60 and max(survey.area.size_m) < 80
    assert survey.area.contains(survey.samples.points).all()


def test_logs_in_different_units_are_not_mixed(saved):
    with pytest.raises(InputError, match="in ft"):
        read_survey([saved(CLEAN), saved(CLEAN.replace("_m", "_ft"), "b.csv")], None, Columns())


def test_a_sounding_lies_between_its_fixes_and_never_in_an_outage(saved):
    def fix(clock, minutes, status="A"):
        return f"GPGLL,50{minutes},N,01000.00,E,{clock},{status}"

    text = nmea(
        fix("235959", "00.00"), "SDDPT,1.0,,", fix("000001", "00.06"), "SDDPT,2.0,,", fix("000002", "00.06", "V"),
        fix("000003", "00.12"), "SDDPT,,,", "SDDPT,3.0,,", fix("000100", "00.60"),
    )  # fmt: skip
    log = read_log(saved(text + "$SDDPT,9.0,,*00\n"), Columns())
    np.testing.assert_allclose(np.c_[log.times_s, log.places, log.values], [[1, 10, 50.0005, 1]])
    assert count_reasons(log.left_out) == {"no fix at that time": 2, "no echo": 1, "a damaged sentence": 1}


def test_earlier_samples_are_those_in_the_area(saved):
    samples = read_earlier(saved("robot,x_m,y_m,value\n'=a,1,1,5\nb,2,2,6\nb,90,2,7\n"), Area.rectangle(7, 5))
    assert (samples.names, samples.values.tolist()) == (("=a", "b"), [5, 6])
    with pytest.raises(InputError, match="no place on the Earth"):
        read_earlier(saved(CLEAN), Area.rectangle(7, 5))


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
    survey = read_survey([shared / "data" / name], None, Columns())
    assert (len(survey.samples), len(survey.left_out)) == (kept, left_out)


def test_logs_of_different_quantities_are_not_merged(saved):
    table = "x_m,y_m,{}\n1,1,5\n2,2,6\n"
    depth, area = saved(table.format("depth"), "a.csv"), Area.rectangle(7, 5)
    for name in ("DEPTH (m)", "value"):
        assert len(read_survey([depth, saved(table.format(name))], area, Columns()).samples) == 4
    with pytest.raises(InputError, match=r"holds `temperature`, and .*a.csv holds `depth`"):
        read_survey([depth, saved(table.format("temperature"))], area, Columns())


def test_earlier_samples_must_be_in_the_missions_unit(saved):
    log, area = saved("x_m,y_m,depth_ft\n1,1,5\n"), Area.rectangle(7, 5)
    assert len(read_earlier(log, area, "Feet")) == 1
    with pytest.raises(InputError, match="in ft, and the mission's in m;"):
        read_earlier(log, area, "m")


def test_logs_of_one_name_in_two_folders_are_two_sources(saved, tmp_path):
    for boat in "ab":
        (tmp_path / boat).mkdir()
    logs = [saved("x_m,y_m,depth\n1,1,5\n2,2,6\n", f"{boat}/log.csv") for boat in "ab"]
    assert read_survey(logs, Area.rectangle(7, 5), Columns()).samples.names == ("log (a/log.csv)", "log (b/log.csv)")


def test_the_area_around_samples_is_their_hull_and_a_margin(saved):
    area = read_survey([saved("x_m,y_m,v\n0,0,1\n100,0,1\n0,100,1\n30,30,1\n")], None, Columns()).area
    inside, outside = [(-3, 50), (50, -3), (52, 52), (102, 0)], [(-5, 50), (54, 54), (95, 95)]
    assert area.contains(np.array(inside)).all() and not area.contains(np.array(outside)).any()
