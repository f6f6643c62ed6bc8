"""The endurance that a robot expects, across restarts and changes of battery."""

import pytest

from fieldswarm.navigation.battery import BATTERY_RESERVE, Battery


def drained(battery, start_s, end_s, share, per_s):
    for time_s in range(start_s, end_s + 1):
        endurance_s = battery.endurance_s(time_s, share - per_s * (time_s - start_s))[1]
    return endurance_s


def test_a_restarted_robot_remembers_how_fast_its_battery_drains():
    before = Battery()
    drained(before, 0, 100, 1.0, 0.002)
    after = Battery()
    after.drain = before.drain
    assert drained(after, 110, 120, 0.8, 0.002) == pytest.approx((0.78 - BATTERY_RESERVE) / 0.002, rel=0.1)


def test_a_long_wait_for_a_fresh_battery_does_not_make_that_seem_to_last_longer():
    battery = Battery()
    drained(battery, 0, 300, 1.0, 0.002)
    drained(battery, 301, 3000, 0.4, 0.0)
    assert drained(battery, 3001, 3101, 1.0, 0.002) == pytest.approx((0.8 - BATTERY_RESERVE) / 0.002, rel=0.1)
