"""ArduPilot Rover, on wheels or afloat.

The driver never arms the vehicle or changes its mode. The pilot hands it over by choosing GUIDED, and takes it
back with any other mode.
"""

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from fieldswarm_bridge.devices.mavlink import MavlinkDriver
from fieldswarm_bridge.protocols import Velocity

_GUIDED = 15
_SPEED_AND_TURN_RATE = 1511  # without the turn rate, a speed of zero would also turn it to face north
_VEHICLES = (mavlink.MAV_TYPE_GROUND_ROVER, mavlink.MAV_TYPE_SURFACE_BOAT)


class ArduPilotRover(MavlinkDriver):
    run_on_s = 3.0  # the autopilot's own timeout
    holonomic = False
    battery_share: float | None = None
    fault = MavlinkDriver.SILENT
    _guided = False

    def poll(self, now_s: float) -> None:
        for _, message in self.feed.take(self, now_s):
            if message.get_type() == "SYS_STATUS":
                self.battery_share = message.battery_remaining / 100 if message.battery_remaining >= 0 else None
        self.feed.ask_for(now_s, "SYS_STATUS", 1.0)
        heartbeat = self.feed.heartbeat(now_s)
        if heartbeat is None:
            self.fault = self.feed.ambiguity or self.SILENT
            self._guided &= not self.feed.ambiguity
            return
        is_rover = heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA and heartbeat.type in _VEHICLES
        self._guided = is_rover and heartbeat.custom_mode == _GUIDED
        if not is_rover:
            self.fault = "the autopilot does not run ArduPilot Rover; check `port`"
        elif not self._guided:
            self.fault = "the pilot has control; switch to GUIDED to hand over"
        else:
            self.fault = "" if heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED else "disarmed; arm the vehicle"

    def command(self, now_s: float, velocity: Velocity) -> None:
        self.poll(now_s)
        # An autopilot that has fallen silent may still hear, so it is told to stop.
        self._steer(Velocity() if self.fault else velocity)

    def close(self) -> None:
        try:
            self._steer(Velocity())
        finally:
            super().close()

    def _steer(self, velocity: Velocity) -> None:
        if self._guided:
            self.feed.link.set_position_target_local_ned_send(
                0, *self.feed.target, mavlink.MAV_FRAME_BODY_OFFSET_NED, _SPEED_AND_TURN_RATE,
                0, 0, 0, velocity.forward_m_s, 0, 0, 0, 0, 0, 0, -velocity.turn_rad_s,
            )  # fmt: skip
