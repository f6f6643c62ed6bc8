"""Against ArduPilot Rover's own simulator. These skip unless ARDUPILOT names a tree in which it has been built."""

import time

import pytest

from emulated.autopilot import GEOD
from emulated.sitl import SimulatedBoat
from fieldswarm_bridge.protocols import OFF, Velocity

SPEEDUP = 5
HOME = 12.001, 60.0005
STAY = Velocity()


def furthest_m(wake):
    return max(GEOD.inv(*wake[0], *place)[2] for place in wake)


@pytest.mark.parametrize("skid", [False, True], ids=["rudder", "skid"])
def test_what_the_driver_makes_of_the_autopilot(rig_of, tmp_path, skid):
    def drive(velocity, duration_s, until=lambda sensed: False):
        end_s = time.monotonic() * SPEEDUP + duration_s
        del boat.wake[:-1]
        while (now_s := time.monotonic() * SPEEDUP) < end_s and not until(sensed := rig.sense(now_s)):
            rig.command(now_s, velocity)
            time.sleep(0.1 / SPEEDUP)
        return sensed

    with SimulatedBoat(tmp_path, 0, HOME, skid, SPEEDUP, SIM_TIDE_SPEED=0.3, SIM_TIDE_DIR=90) as boat:
        table = {"driver": "mavlink", "port": f"udp:127.0.0.1:{boat.port}"}
        rig = rig_of(table, table, table | {"driver": "ardupilot"})
        rig.set_frame(lambda *_: (0.0, 0.0, 0.0))
        boat.hand_over()
        sensed = drive(Velocity(1.0), 15)
        assert (sensed.top_speed_m_s, sensed.loiter_radius_m) == (3 if skid else 5, 2) and furthest_m(boat.wake) > 10
        assert not (sensed.drive_fault or sensed.sensor_fault) and sensed.utc_s > 1.7e9
        assert "FS_ACTION" in "".join(rig.drive.state.advice)

        drive(STAY, 60)
        print(f"told to stay, it went {furthest_m(boat.wake):.1f} m at most")
        assert furthest_m(boat.wake) < 5
        drive(OFF, 30)
        assert boat.heard["VFR_HUD"].throttle == 0

        drive(STAY, 10)
        boat.throttle_us = 1700
        assert "stick" in drive(STAY, 15).drive_fault and furthest_m(boat.wake) < 3
        if not skid:  # the simulated skid boat cannot pivot back to a place that it has overshot
            boat.throttle_us = 1500
            drive(Velocity(1.0), 6)
            boat.throttle_us = 1700
            assert "stick" in drive(Velocity(1.0), 30).drive_fault
            print(f"with the stick pushed under way, it went {furthest_m(boat.wake):.1f} m at most")
            assert furthest_m(boat.wake) < 10
        boat.throttle_us = 1500

        for name, value in {"FENCE_RADIUS": 60, "FENCE_TYPE": 2, "FENCE_ENABLE": 1, "FENCE_ACTION": 0}.items():
            boat.set(name, value)
        sensed = drive(Velocity(1.5), 120, until=lambda sensed: sensed.obstacles)
        assert sensed.obstacles and "fence" in sensed.warnings[0]

        boat.throttle_us = None
        boat.set("SIM_RC_FAIL", 1)
        assert "HOLD by itself (Radio Failsafe)" in drive(STAY, 15).drive_fault
