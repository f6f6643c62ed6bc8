import pytest

from emulated.chips import Ads1115, Mmc5983ma, Rm3100

FIELD_UT = (18.3, -4.7, -44.9)


def values(rig, start_s=0.0, polls=5):
    return [reading.value for poll in range(polls) for reading in rig.sense(start_s + poll / 10).readings]


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("driver", "address", "chip"), [("rm3100", 0x20, Rm3100), ("mmc5983ma", 0x30, Mmc5983ma)])
def test_magnetometers_read_microtesla(chips, rig_of, driver, address, chip, axis):
    chips[address] = chip(lambda: FIELD_UT)
    read = values(rig_of({"driver": driver, "component": "xyz"[axis]}))
    assert len(read) >= 2
    assert read == pytest.approx([FIELD_UT[axis]] * len(read), rel=1.5e-3, abs=0.01)


def test_a_reading_has_the_time_at_which_it_was_measured(chips, rig_of):
    now_s = 0.0
    chips[0x20] = Rm3100(lambda: (now_s, 0, 0))
    rig = rig_of({"driver": "rm3100"})
    readings = []
    for now_s in (1.0, 2.0, 3.0):
        readings += rig.sense(now_s).readings
    assert [(reading.time_s, round(reading.value)) for reading in readings] == [(1, 1), (2, 2)]


def test_the_wrong_chip_is_named(chips, rig_of):
    chips[0x30] = Rm3100(lambda: FIELD_UT)
    assert "is no MMC5983MA" in rig_of({"driver": "mmc5983ma"}).sense(0).sensor_fault


def test_an_unplugged_chip_comes_back(chips, rig_of):
    rig = rig_of({"driver": "rm3100"})
    assert "wiring" in rig.sense(0).sensor_fault
    chips[0x20] = Rm3100(lambda: FIELD_UT)
    assert values(rig, start_s=1.0)
    assert not rig.sense(1.5).sensor_fault


def test_the_converter_reads_its_channel_and_refuses_a_clipped_input(chips, rig_of):
    chips[0x48] = Ads1115([0.1, 0.2, 1.234, 0.4])
    rig = rig_of({"driver": "ads1115", "channel": 2, "range_v": 2})
    assert values(rig) == pytest.approx([1.234] * 4, abs=1e-4)
    chips[0x48].volts[2] = 3.0
    rig.sense(0.5)
    assert values(rig, start_s=0.6) == []
    assert "range_v" in rig.sense(1.1).sensor_fault


def test_several_probes_take_turns_on_one_converter(chips, rig_of):
    chips[0x48] = Ads1115([0.5, 1.0, 1.5, 2.0])
    rig = rig_of([{"driver": "ads1115", "channel": channel, "name": name} for channel, name in enumerate("abcd")])
    readings = [(reading.channel, reading.value) for tenth in range(30) for reading in rig.sense(tenth / 10).readings]
    assert set(readings) == {("a", 0.5), ("b", 1.0), ("c", 1.5), ("d", 2.0)} and len(readings) >= 20


def test_an_input_at_the_supply_is_clipped_in_any_range(chips, rig_of):
    chips[0x48] = Ads1115([3.6] * 4)
    rig = rig_of({"driver": "ads1115"})
    assert values(rig) == [] and "supply_v" in rig.sense(0.5).sensor_fault
    rig.close()
    assert values(rig_of({"driver": "ads1115", "supply_v": 5.0}))


def test_a_converter_that_lost_power_gives_no_false_zero(chips, rig_of):
    chips[0x48] = Ads1115([1.0] * 4)
    rig = rig_of({"driver": "ads1115"})
    rig.sense(0)
    chips[0x48].power_on()
    assert set(values(rig, start_s=0.1, polls=40)) == {1.0}
