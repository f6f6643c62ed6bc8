"""ArduPilot Rover, on wheels or afloat.

The driver never arms the vehicle or changes its mode or parameters. The pilot hands it over by choosing GUIDED, and
takes it back with any other mode.
"""

import math
from collections.abc import Iterator
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from fieldswarm_bridge.calibration import BatteryGauge
from fieldswarm_bridge.devices.mavlink import BAUD, MavlinkDriver, SystemId
from fieldswarm_bridge.protocols import DeviceError, Obstacle, Velocity

_GUIDED = 15
_FAILSAFE_MODES = {4: "HOLD", 5: "LOITER", 11: "RTL", 12: "SMART_RTL"}
_SPEED_AND_TURN_RATE = 1511  # without the turn rate, a speed of zero would also turn it to face north
_POSITION = 3580  # the throttle stick overrides any speed, but not a position
_STOP_AHEAD_M = 1.0  # with no bearing to its target, a boat would try to pivot
_TWO_PADDLES = 1  # the PILOT_STEER_TYPE whose throttle is the mean of two sticks
_STICK_FAULT = "the throttle stick of a transmitter or a gamepad would override the speed; centre it"
_STOPS = 3  # in case one is lost
_VEHICLES = (mavlink.MAV_TYPE_GROUND_ROVER, mavlink.MAV_TYPE_SURFACE_BOAT)
_BRAKE_S = 2.0  # that a hull takes to stop
_LOITER_SLIP_M = 1.5  # that a current carries it beyond LOIT_RADIUS, during the timeout and while it turns
_MAX_AGE_S = 3.0  # of a stick's position, or of the words that explain a change of mode
_FULL_OVER_LOW = 1.2  # a lithium pack's full voltage, over the usual BATT_LOW_VOLT
_FENCE_RADIUS_M = 3.0  # of the obstacle that stands for a piece of fence
_HOLD_ACTION = 2  # values of FS_ACTION
_LOITER_ACTION = 6
_LOITER_ACTION_SINCE = 4, 7  # before which that value does nothing
_PARAMETERS = (
    "WP_SPEED", "LOIT_RADIUS", "RCMAP_THROTTLE", "BATT_LOW_VOLT", "GUID_TIMEOUT", "FENCE_ENABLE", "FENCE_MARGIN",
    "FS_THR_ENABLE", "FS_GCS_ENABLE", "FS_ACTION", "PILOT_STEER_TYPE", "RCMAP_ROLL",
)  # fmt: skip


class ArduPilotRover(MavlinkDriver):
    run_on_s = 3.0 + _BRAKE_S  # after the autopilot's own timeout
    holonomic = False
    over_ground = True
    fault = MavlinkDriver.SILENT
    warning = ""
    battery_share: float | None = None
    loiter_radius_m: float | None = None
    top_speed_m_s: float | None = None
    obstacles: tuple[Obstacle, ...] = ()

    def __init__(
        self,
        port: str,
        baud: int = BAUD,
        system_id: SystemId | None = None,
        battery_v: tuple[float, float] | None = None,
    ) -> None:
        if battery_v and not 0 < battery_v[0] < battery_v[1]:
            raise DeviceError("`battery_v` is [empty, full]; correct [drive]")
        super().__init__(port, baud, system_id)
        self._battery_v = battery_v
        self._gauge = BatteryGauge()
        self._guided = self._armed = self._was_armed = False
        self._last_guided_s = self._stick_s = -math.inf
        self._failsafe = ""  # the autopilot's own words
        self._failsafe_s = -math.inf
        self._speed_m_s = 0.0  # over the ground
        self._velocity = Velocity()
        self._stops_left = 0
        self._version = 0, 0  # of the firmware, once it has told

    def poll(self, now_s: float) -> None:
        feed = self.feed
        parameters = self.feed.parameters
        for time_s, message in feed.take(self, now_s):
            self._note(time_s, message)
        for name, period_s in (("SYS_STATUS", 1.0), ("RC_CHANNELS", 0.5), ("FENCE_STATUS", 0.5)):
            feed.ask_for(now_s, name, period_s)
        feed.ask_for(now_s, "AUTOPILOT_VERSION", 5.0 if any(self._version) else 1.0)
        of_sticks = [f"RC{stick}_{name}" for stick in self._sticks for name in ("TRIM", "DZ")]
        feed.read_parameters(now_s, [*of_sticks, *_PARAMETERS])
        self.top_speed_m_s = parameters.get("WP_SPEED") or None
        self.run_on_s = parameters.get("GUID_TIMEOUT", 3.0) + _BRAKE_S
        heartbeat = feed.heartbeat(now_s)
        if heartbeat is None:
            self.fault = feed.ambiguity or self.SILENT
            self._guided &= not feed.ambiguity
            return
        is_rover = heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA and heartbeat.type in _VEHICLES
        is_boat = heartbeat.type == mavlink.MAV_TYPE_SURFACE_BOAT
        self.loiter_radius_m = parameters.get("LOIT_RADIUS", 2.0) + _LOITER_SLIP_M if is_boat else None
        self._armed = bool(heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        self._guided = is_rover and heartbeat.custom_mode == _GUIDED
        self.fault = self._fault(now_s, heartbeat) if is_rover else "it does not run ArduPilot Rover; check `port`"
        if self._guided:
            self._last_guided_s = now_s
        else:
            self._stops_left = 0

    def command(self, now_s: float, velocity: Velocity) -> None:
        """A stream of zero set-points would let a boat drift. Soon after the last one it has braked, and loiters."""
        self.poll(now_s)
        # An autopilot that has fallen silent may still hear, so it is told to stop.
        self._velocity = Velocity() if self.fault else velocity
        if self._armed and not self._was_armed:  # in GUIDED since before its first fix, it would drift
            self._stops_left = _STOPS
        self._was_armed = self._armed
        stick_pushed = now_s - self._stick_s <= _MAX_AGE_S
        if (any(self._velocity) or velocity.off) and not stick_pushed:
            self._stops_left = _STOPS
            self._send(_SPEED_AND_TURN_RATE, self._velocity)
        elif self._stops_left:
            self._stops_left -= 1
            self._send(_POSITION if stick_pushed else _SPEED_AND_TURN_RATE, Velocity())

    def close(self) -> None:
        try:
            if self._stops_left:
                self._send(_SPEED_AND_TURN_RATE, Velocity())
        finally:
            super().close()

    @property
    def advice(self) -> list[str]:
        return list(self._advise(self.feed.parameters))

    @property
    def _sticks(self) -> list[int]:
        """The channels that make up the pilot's throttle."""
        parameters = self.feed.parameters
        sticks = [int(parameters.get("RCMAP_THROTTLE", 3))]
        if parameters.get("PILOT_STEER_TYPE") == _TWO_PADDLES:
            sticks.append(int(parameters.get("RCMAP_ROLL", 1)))
        return sticks

    def _is_pushed(self, stick: int, channels: Any) -> bool:
        """`chancount` is no guide: it counts a receiver's channels alone, and so is 0 with only a gamepad."""
        parameters = self.feed.parameters
        pulse_us = getattr(channels, f"chan{stick}_raw", 0)
        pushed_us = abs(pulse_us - parameters.get(f"RC{stick}_TRIM", pulse_us))
        # A receiver that has lost its transmitter gives no pulse, or one under 910 µs.
        return bool(910 < pulse_us < 2200 and pushed_us > parameters.get(f"RC{stick}_DZ", 30))

    def _fault(self, now_s: float, heartbeat: Any) -> str:
        if not self._guided:
            mode = _FAILSAFE_MODES.get(heartbeat.custom_mode)
            if mode and abs(self._failsafe_s - self._last_guided_s) <= _MAX_AGE_S:
                return f"the autopilot went to {mode} by itself ({self._failsafe}); switch to GUIDED to go on"
            return (
                f"{f'the autopilot is in {mode}' if mode else 'the pilot has control'}; switch to GUIDED to hand over"
            )
        if not self._armed:
            return "disarmed; arm the vehicle"
        return _STICK_FAULT if now_s - self._stick_s <= _MAX_AGE_S else ""

    def _note(self, time_s: float, message: Any) -> None:
        parameters = self.feed.parameters
        match message.get_type():
            case "SYS_STATUS":
                self.battery_share = self._charge(time_s, message)
            case "AUTOPILOT_VERSION" if (message.get_srcSystem(), message.get_srcComponent()) == self.feed.target:
                self._version = divmod(message.flight_sw_version >> 16, 256)
            case "GLOBAL_POSITION_INT":
                self._speed_m_s = math.hypot(message.vx, message.vy) / 100
            case "STATUSTEXT" if message.severity <= mavlink.MAV_SEVERITY_WARNING:
                if time_s - self._last_guided_s <= _MAX_AGE_S and "cleared" not in message.text.lower():
                    self._failsafe = message.text
                    self._failsafe_s = time_s
            case "RC_CHANNELS":
                pushed = any(self._is_pushed(stick, message) for stick in self._sticks)
                self._stick_s = time_s if pushed else -math.inf
            case "FENCE_STATUS":
                limited = message.breach_mitigation == mavlink.FENCE_MITIGATE_VEL_LIMIT
                self.warning = "the autopilot's fence is in the way; draw it outside the area" * limited
                if limited and self._speed_m_s < self._velocity.forward_m_s / 2:
                    ahead_m = parameters.get("FENCE_MARGIN", 2.0) + _FENCE_RADIUS_M
                    self.obstacles = (Obstacle(time_s, ahead_m, 0.0, _FENCE_RADIUS_M),)

    def _charge(self, time_s: float, status: Any) -> float | None:
        """The autopilot's own share counts from boot, as if the pack had been full, so the voltage bounds it."""
        shares = [status.battery_remaining / 100] if status.battery_remaining >= 0 else []
        low_v = self.feed.parameters.get("BATT_LOW_VOLT")
        if (limits_v := self._battery_v or (low_v and (low_v, _FULL_OVER_LOW * low_v))) and (
            0 < status.voltage_battery < 65535
        ):
            shares.append(self._gauge.share(time_s, status.voltage_battery / 1000, *limits_v))
        return min(shares, default=None)

    def _advise(self, parameters: dict[str, float]) -> Iterator[str]:
        if "WP_SPEED" not in parameters:
            yield "the autopilot has not told its parameters; check that it can hear this port"
            return
        if not (self._battery_v or parameters.get("BATT_LOW_VOLT")):
            yield "a half-full pack would read 100 %; set BATT_LOW_VOLT, or `battery_v` in [drive]"
        if parameters.get("FENCE_ENABLE"):
            yield "the fence stops the vehicle; draw it more than FENCE_MARGIN outside the mission's area"
        if self.loiter_radius_m is None:
            return
        if self.loiter_radius_m > 1 + _LOITER_SLIP_M:
            yield f"a waiting boat wanders {self.loiter_radius_m:g} m, and so shuns the shore; set LOIT_RADIUS = 0.5"
        action = parameters.get("FS_ACTION") if parameters.get("FS_THR_ENABLE") else None
        can_loiter = self._version >= _LOITER_ACTION_SINCE
        if action == _HOLD_ACTION:
            cure = "FS_ACTION = 6 (loiter)" if can_loiter else "FS_ACTION = 1 (return to launch)"
            yield f"out of the transmitter's range it drifts in HOLD; set {cure} or FS_THR_ENABLE = 0"
        if action == _LOITER_ACTION and not can_loiter:
            yield "FS_ACTION = 6 does nothing before Rover 4.7; upgrade, or set it to 1 (return to launch)"
        if parameters.get("FS_GCS_ENABLE"):
            yield "out of the ground station's range it leaves GUIDED; set FS_GCS_ENABLE = 0"

    def _send(self, mask: int, velocity: Velocity) -> None:
        if self._guided:
            self.feed.link.set_position_target_local_ned_send(
                0, *self.feed.target, mavlink.MAV_FRAME_BODY_OFFSET_NED, mask,
                _STOP_AHEAD_M * (mask == _POSITION), 0, 0, velocity.forward_m_s, 0, 0, 0, 0, 0, 0, -velocity.turn_rad_s,
            )  # fmt: skip
