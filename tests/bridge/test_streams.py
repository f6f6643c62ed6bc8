import json
import struct
import subprocess

import numpy as np
import pytest

from emulated.wires import free_udp_port, nmea, send_udp, vicon_packet
from fieldswarm_bridge.feeds import open_port
from fieldswarm_bridge.protocols import DeviceError, Fix
from fieldswarm_bridge.sentences import Clock, Depth, Heading, Position, parse

GGA = "GNGGA,120000.00,3351.5000,S,15112.6000,W,4,12,0.8,5.0,M,,M,,"


@pytest.fixture
def boat(rig_of, line):
    table = {"driver": "nmea", "port": str(line.path)}
    rig = rig_of(table, table)
    rig.sense(0)
    return rig


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (GGA.replace(",4,", ",0,"), Position(43200, None)),
        (GGA.replace(",4,", ",6,"), Position(43200, None)),
        ("GPGGA,,,,,,0,00,,,M,,M,,", Position(None, None)),
        ("GPRMC,000001,A,0000.000,N,00000.000,E,0,0,010126,,,A", Position(1, None)),
        ("GPRMC,000001,V,5000.000,N,00100.000,E,0,0,010126,,", Position(1, None)),
        ("GPGLL,5030.000,N,00115.000,W", Position(None, (-1.25, 50.5))),
        ("SDDPT,3.0,0.5,", Depth("DPT", 3.5)),
        ("SDDPT,3.0,-1.5,", Depth("DPT", 3.0)),
        ("SDDBT,10.0,f,,M,,F", Depth("DBT", 3.048)),
        ("SDDBT,0.0,f,0.0,M,0.0,F", Depth("DBT", None)),
        ("HCHDG,100.0,1.0,E,3.0,W", Heading("HDG", 98.0, False)),
        ("HCHDG,100.0,,,,", Heading("HDG", 100.0, True)),
        ("HCHDM,100.0,M", Heading("HDM", 100.0, True)),
        ("GPZDA,000002,02,01,1970,,", Clock(2, 86400)),
        ("GNTHS,10.0,V", None),
    ],
)
def test_sentences(body, expected):
    assert parse(nmea(body)) == expected


def test_no_cut_sentence_gives_a_pose(boat, line):
    sentence = nmea(GGA).strip()
    line.send(nmea("GPHDT,90.0,T") + "".join(f"{sentence[:end]}\r\n" for end in range(len(sentence))))
    boat.sense(0.1)
    assert boat.located is None


def test_a_pose_and_a_depth_share_a_port_and_each_echo_counts_once(boat, line):
    for byte in nmea(GGA, "GPHDT,90.0,T"):
        line.send(byte)
        boat.sense(0.1)
    line.send(nmea("SDDBT,,f,3.0,M,,F", "SDDPT,3.0,0.5,") * 2)
    assert [reading.value for reading in boat.sense(0.2).readings] == [3.5, 3.5]
    assert boat.located == pytest.approx(Fix(0.1, -151.21, -33.858333333, 90))
    line.send(nmea(GGA.replace(",4,", ",0,")))
    assert boat.sense(0.3).readings == ()
    assert boat.located is None and "no fix" in boat.pose.fault


def test_the_best_depth_and_heading_are_used_alone_whatever_their_rates(rig_of, line):
    table = {"driver": "nmea", "port": str(line.path)}
    rig = rig_of(table, table | {"declination_deg": 2.0})
    depths = set()
    bearings = []
    rig.sense(0)
    for tenth in range(1, 70):
        slow = ["SDDPT,3.0,0.5,"] * (tenth % 20 == 0) + ["GPHDT,90.0,T"] * (tenth in (1, 11, 21))
        line.send(nmea(GGA, *slow, "SDDBT,,f,3.0,M,,F", "HCHDM,80.0,M"))
        depths |= {reading.value for reading in rig.sense(tenth / 10).readings}
        bearings.append(rig.located.bearing_deg)
    assert depths == {3.5} and set(bearings[:34]) == {90} and set(bearings[37:]) == {82}


@pytest.mark.parametrize(
    ("wanted", "first"), [(["Tiefe"], ""), (["temperature"], "depth"), (["temperature", "depth"], "depth")]
)
def test_a_sounder_gives_depth_and_temperature(rig_of, line, wanted, first):
    rig = rig_of({"driver": "nmea", "port": str(line.path), "calibration": {"bias": 0.25}})
    rig.set_channels(wanted)
    rig.sense(0)
    line.send(nmea("SDDPT,3.0,,", "YXMTW,11.5,C"))
    assert [(r.channel, r.value) for r in rig.sense(0.1).readings] == [(first, 3.25), ("temperature", 11.5)]


def test_the_error_follows_the_fix_and_the_receiver_tells_the_date(rig_of, line):
    rig = rig_of(pose={"driver": "nmea", "port": str(line.path), "error_m": 0.1})
    errors_m = []
    rig.sense(0)
    for tenth, quality in enumerate("451", 1):
        line.send(nmea(GGA.replace(",4,", f",{quality},"), "GPRMC,120000,A,3351.5,S,15112.6,W,0,0,020170,,,A"))
        errors_m.append((sensed := rig.sense(tenth / 10)).pose_error_m)
    assert errors_m == [0.1, 1.0, 2.5] and sensed.utc_s == pytest.approx(86400 + 43200, abs=0.1)


def test_a_receiver_that_says_how_bad_it_is_is_believed_while_it_says_so(rig_of, line):
    rig = rig_of(pose={"driver": "nmea", "port": str(line.path), "error_m": 0.1})
    errors_m = []
    rig.sense(0)
    for step in range(1, 10):
        line.send(nmea(GGA, *["GPGST,120000,9.0,4.2,1.0,80.0,1.5,4.0,7.0"] * (step == 1), "GPGST,120000,,,,,,,"))
        errors_m.append(rig.sense(0.45 * step).pose_error_m)
    assert (errors_m[0], errors_m[-1]) == (8, 0.1)


def test_a_serial_peer_that_stops_reading_is_an_error_and_not_a_wait(line):
    port = open_port(str(line.path), 115200)
    with pytest.raises(DeviceError, match="takes no data"):
        for _ in range(10_000):
            port.write(bytes(64))
    port.close()


def test_what_piled_up_during_a_freeze_is_not_taken_as_fresh(boat, line):
    line.send(nmea(GGA, "GPHDT,90.0,T", "SDDPT,3.0,,"))
    assert boat.sense(3.0).readings == ()
    assert boat.located is None


def test_a_port_is_opened_again_after_it_was_unplugged(boat, line):
    line.unplug()
    assert boat.sense(0.1).sensor_fault and boat.pose.fault
    line.plug_in()
    boat.sense(1.2)
    line.send(nmea(GGA, "GPHDT,90.0,T", "SDDPT,3.0,,"))
    assert not boat.sense(1.3).sensor_fault and boat.located


@pytest.mark.parametrize("name", ["sailing_gll_dbt.nmea", "moored_gga_rmc_dpt.nmea"])
def test_real_logs_agree_with_gpsd(shared, program, name):
    data = (shared / "data/user-files" / name).read_bytes()
    decoded = subprocess.run([program("gpsdecode")], input=data, capture_output=True, check=True).stdout
    reports = [json.loads(line) for line in decoded.splitlines() if b'"TPV"' in line]
    sentences = [parse(line) for line in data.decode().splitlines()]

    def changes(rows):
        rows = np.array(rows).reshape(len(rows), -1)
        return rows[np.append(True, np.diff(rows, axis=0).any(1))]

    ours = changes([sentence.degrees for sentence in sentences if isinstance(sentence, Position)])
    assert ours == pytest.approx(changes([(fix["lon"], fix["lat"]) for fix in reports if "lat" in fix]), abs=1e-8)
    ours = changes([s.depth_m for s in sentences if isinstance(s, Depth) and s.sentence == "DBT"])
    theirs = changes([fix["depth"] for fix in reports if "depth" in fix])
    assert len(ours) - len(theirs) in (0, 1)  # gpsd drops a depth that comes before the first fix
    assert ours[-len(theirs) :] == pytest.approx(theirs, abs=1e-3)


def mtdata2(items):
    body = b"\xff\x36" + (bytes([len(items)]) if len(items) < 255 else b"\xff" + len(items).to_bytes(2)) + items
    return b"\xfa" + body + bytes([-sum(body) % 256])


@pytest.mark.parametrize("padding", [0, 250])
@pytest.mark.parametrize(
    ("precision", "data"),
    [
        (0, struct.pack(">3f", 0.5, -1.25, 0)),
        (1, bytes.fromhex("00080000 ffec0000 00000000")),
        (2, bytes.fromhex("80000000 0000  c0000000 fffe  00000000 0000")),
        (3, struct.pack(">3d", 0.5, -1.25, 0)),
    ],
)
def test_xsens_in_every_precision_among_noise(rig_of, line, precision, data, padding):
    rig = rig_of({"driver": "xsens", "port": str(line.path), "component": "y"})
    rig.sense(0)
    good = mtdata2(b"\x10\x20" + bytes([padding]) + bytes(padding) + bytes([0xC0, 0x20 | precision, len(data)]) + data)
    stream = b"\xfa\xff\x36\x02junk" + good[:-1] + bytes([good[-1] ^ 1]) + good + good
    values = []
    for at in range(0, len(stream), 41):
        line.send(stream[at : at + 41])
        values += [reading.value for reading in rig.sense(0.1).readings]
    assert values == [-1.25, -1.25]


def test_vicon_gives_the_newest_pose_of_its_own_object(rig_of):
    port = free_udp_port()
    rig = rig_of(pose={"driver": "vicon", "subject": "ours", "port": f"udp:127.0.0.1:{port}"})
    rig.sense(0)
    send_udp(port, vicon_packet(1, theirs=(9, 9, 0)))
    assert rig.sense(0.1).pose is None and "it sends theirs" in rig.pose.fault
    for packet in (vicon_packet(2, ours=(1, 1, 0)), vicon_packet(3, theirs=(9, 9, 0), ours=(1.5, -2, 0.3)), b"?"):
        send_udp(port, packet)
    assert rig.sense(0.2).pose == pytest.approx((0.15, 1.5, -2, 0.3))
    send_udp(port, vicon_packet(4, ours=(0, 0, 0)))
    assert rig.sense(0.3).pose == pytest.approx((0.15, 1.5, -2, 0.3))
