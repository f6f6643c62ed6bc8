import struct

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from fieldswarm.desktop.formats.logs import read_log

AUTOPILOT = mavlink.MAVLink(None, 1, 1)
BLUE_OS = mavlink.MAVLink(None, 1, 194)


def ping(sender, distance_cm, quality=0, sounder=0):
    message = sender.distance_sensor_encode(0, 20, 5000, distance_cm, 1, sounder, 25, 0, signal_quality=quality)
    return message.pack(sender)


def water_depth(depth_m):
    return AUTOPILOT.water_depth_encode(0, 0, 1, 505000000, 100000000, 0, 0, 0, 0, depth_m, 0).pack(AUTOPILOT)


def telemetry(folder, *packets):
    """Ten messages a second, between two fixes."""
    fix = AUTOPILOT.global_position_int_encode(0, 505000000, 100000000, 0, 0, 0, 0, 0, 0).pack(AUTOPILOT)
    stamped = (struct.pack(">Q", 1748959170 * 10**6 + at * 10**5) + one for at, one in enumerate([fix, *packets, fix]))
    (folder / "boat.tlog").write_bytes(b"".join(stamped))
    return read_log(folder / "boat.tlog").samples


def test_telemetry_with_both_kinds_of_depth_keeps_the_quality(tmp_path):
    echoes = [(300, 90), (1140, 1), (900, 10)]
    samples = telemetry(tmp_path, *(ping(AUTOPILOT, cm, quality) for cm, quality in echoes), water_depth(11.4))
    assert samples.values.tolist() == [3, 9] and samples.confidence.tolist() == [0.9, 0.1]


def test_a_ping_that_the_autopilot_repeats_counts_once(tmp_path):
    senders = [(BLUE_OS, 300), (BLUE_OS, 305), (AUTOPILOT, 300), (BLUE_OS, 310), (AUTOPILOT, 310)]
    samples = telemetry(tmp_path, *(ping(sender, cm) for sender, cm in senders))
    assert samples.values.tolist() == [3, 3.05, 3.1] and len(samples.names) == 1


@pytest.mark.parametrize(("sender", "sounder"), [(AUTOPILOT, 1), (BLUE_OS, 0)])
def test_two_sounders_are_two_sources(tmp_path, sender, sounder):
    samples = telemetry(tmp_path, *[ping(AUTOPILOT, 300), ping(sender, 340, sounder=sounder)] * 2)
    assert [samples.values[samples.robots == source].tolist() for source in (0, 1)] == [[3, 3], [3.4, 3.4]]


def test_an_onboard_log_gives_each_echo_once_with_the_rangefinders_verdict(tmp_path):
    def record(kind, layout, *fields):
        return struct.pack(f"<3B{layout}", 0xA3, 0x95, kind, *fields)

    def declaration(kind, length, *texts):
        return record(128, "BB4s16s64s", kind, length, *(text.encode() for text in texts))

    content = declaration(128, 89, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")
    content += declaration(1, 19, "RFND", "QBfBBb", "TimeUS,Instance,Dist,Stat,Orient,Quality")
    content += declaration(2, 28, "DPTH", "QBLLff", "TimeUS,Inst,Lat,Lng,Depth,Temp")
    echoes = [(3, 4, 90), (11.5, 4, 0), (60, 3, -1), (9, 4, 10), (3.5, 4, -1)]  # depth, status and quality
    for second, (depth_m, status, quality) in enumerate(echoes, 1):
        content += record(1, "QBfBBb", second * 10**6, 0, depth_m, status, 25, quality)
        content += record(2, "QBiiff", second * 10**6 + 50, 0, 505000000, 100000000, depth_m, 0)
        content += record(1, "QBfBBb", second * 10**6 + 20_000, 0, depth_m, status, 25, quality)
    (tmp_path / "boat.BIN").write_bytes(content)
    log = read_log(tmp_path / "boat.BIN")
    assert log.samples.values.tolist() == [3, 9, 3.5] and [row.line for row in log.left_out] == [2, 3]
    np.testing.assert_array_equal(log.samples.confidence, [0.9, 0.1, np.nan])


@pytest.mark.parametrize(("name", "count"), [("ardupilot_sitl.BIN", 941), ("ardupilot_sitl.tlog", 988)])
def test_rovers_own_logs_show_the_bed_that_it_sailed_over(shared, name, count):
    samples = read_log(shared / "data/tracks" / name).samples
    x, y = ((samples.points - (12, 60)) * (55_800, 111_400)).T
    bed = 4 + x / 60 + 4 * np.exp(-((x - 80) ** 2 + (y - 55) ** 2) / 450)
    assert len(samples) == count and np.median(np.abs(samples.values - bed)) < 0.05
