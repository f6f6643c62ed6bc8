"""The keys of a device's table that the rig reads. The other keys go to the driver."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec

from fieldswarm_bridge.calibration import Calibration, Component

_Lag = Annotated[float, msgspec.Meta(ge=0, le=30)]
_Lever = Annotated[float, msgspec.Meta(ge=-100, le=100)]


class Mount(msgspec.Struct, frozen=True, kw_only=True):
    driver: str

    @classmethod
    def split(cls, table: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        options = {key: value for key, value in table.items() if key not in cls.__struct_fields__}
        return msgspec.convert(dict(table), cls, from_attributes=True), options


class _InputMount(Mount, frozen=True, kw_only=True):
    lag_s: _Lag = 0.0  # how old a measurement is when it arrives
    offset_m: tuple[_Lever, _Lever] = (0.0, 0.0)  # forward and left of the robot's centre
    timeout_s: Annotated[float, msgspec.Meta(gt=0)] | None = None  # the driver's own if left out


class SensorMount(_InputMount, frozen=True, kw_only=True):
    component: Component = "magnitude"
    calibration: Calibration = msgspec.field(default_factory=Calibration)


class PoseMount(_InputMount, frozen=True, kw_only=True):
    error_m: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None  # the driver's own if left out


class DriveMount(Mount, frozen=True, kw_only=True):
    run_on_s: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0.0  # counts only where it exceeds the driver's own


MOUNTS: dict[str, type[Mount]] = {"sensor": SensorMount, "pose": PoseMount, "drive": DriveMount}
