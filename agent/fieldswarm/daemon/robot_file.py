"""robot.toml: one robot's name, broker and devices."""

import inspect
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import msgspec

from fieldswarm.config.mission import MAX_CHANNELS
from fieldswarm.config.settings import (
    Table,
    anchor_files,
    beside,
    convert_settings,
    import_from,
    read_settings,
    suggest,
)
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.errors import InputError
from fieldswarm.swarm.topics import Name
from fieldswarm_bridge.drivers import BUILT_IN, find_driver
from fieldswarm_bridge.rig import MOUNTS, Rig

DeviceTable = dict[str, Any]
_INSTALL = dict.fromkeys(("mavlink", "ardupilot"), "install the extra: pip install '.[mavlink]'") | {
    "ros2": "source ROS's setup.bash, and use a venv of its Python that was made with --system-site-packages"
}


class RobotFile(Table, frozen=True, kw_only=True):
    name: Name
    data: str = "data"
    methods: tuple[str, ...] = ()  # the user's modules from which a mission may take its method
    broker: BrokerTable
    sensor: DeviceTable | Annotated[list[DeviceTable], msgspec.Meta(min_length=1, max_length=MAX_CHANNELS)]
    pose: DeviceTable
    drive: DeviceTable

    @property
    def folder(self) -> Path:
        return Path(self.data)


def read_robot_keys(path: Path) -> RobotFile:
    """Without loading a driver, so the devices' tables are unchecked."""
    robot = read_settings(path, RobotFile)
    return msgspec.structs.replace(
        robot, data=str(beside(path, robot.data).resolve()), broker=robot.broker.anchored(path)
    )


def read_robot_file(path: Path) -> RobotFile:
    """Every path in the result is absolute."""
    robot = read_robot_keys(path)
    if robot.methods:
        import_from(path.parent)
    sensors = robot.sensor if isinstance(robot.sensor, list) else [robot.sensor]
    sensors = [_checked(path, "sensor", table) for table in sensors]
    names = [table.get("name", "").casefold() for table in sensors]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: two sensors would feed one map; give each [[sensor]] the `name` of its channel")
    return msgspec.structs.replace(
        robot,
        sensor=sensors,
        pose=_checked(path, "pose", robot.pose),
        drive=_checked(path, "drive", robot.drive),
    )


def open_rig(robot: RobotFile) -> Rig:
    return Rig(robot.sensor, robot.pose, robot.drive, robot.name)


def starter(name: str, boat: bool = False) -> str:
    """The commented text of `mission.toml` or `robot.toml`."""
    return (files("fieldswarm") / "starters" / f"{'boat' if boat else 'rover'}-{name}").read_text(encoding="utf-8")


def robot_starter(name: str, broker: dict[str, Any], boat: bool = False) -> str:
    """The starter robot.toml, with this name and [broker] table."""
    text = starter("robot.toml", boat)
    quoted = msgspec.json.encode(name).decode()
    table = "".join(f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in broker.items() if value)
    before, _, rest = text.partition("[broker]")
    parts = before, rest.partition("\n\n")[2]
    return f"[broker]\n{table}\n".join(part.replace('"boat-1"' if boat else '"rover-1"', quoted) for part in parts)


def _checked(path: Path, role: str, table: DeviceTable) -> DeviceTable:
    """The table, checked against its driver's parameters, so that a typing error shows before any device opens."""
    name = table.get("driver")
    if not isinstance(name, str) or (name.lower() not in BUILT_IN[role] and ":" not in name):
        advice = f"{suggest(str(name or ''), BUILT_IN[role])} (or your own class, as `package.module:Class`)"
        raise InputError(f"{path}: `driver` in [{role}] is {f'`{name}`' if name else 'missing'}; {advice}")
    if ":" in name:
        import_from(path.parent)
    try:
        driver = find_driver(role, name)
        parameters = inspect.signature(driver).parameters.values()
    except Exception as error:  # a user's module may raise anything
        cure = _INSTALL.get(name.lower(), f"check its name, and put its module beside {path.name}")
        raise InputError(f"{path}: cannot load the {role} driver `{name}` ({error}); {cure}") from error
    mount = MOUNTS[role]
    hints = {} if ":" in name else get_type_hints(driver.__init__, include_extras=True)
    keys: list[Any] = [
        (key.name, hints.get(key.name, Any), *([] if key.default is key.empty else [None]))
        for key in parameters
        if key.kind not in (key.VAR_KEYWORD, key.VAR_POSITIONAL) and key.name not in mount.__struct_fields__
    ]
    closed = all(key.kind is not key.VAR_KEYWORD for key in parameters)
    kind = msgspec.defstruct(role, keys, bases=(mount,), kw_only=True, frozen=True, forbid_unknown_fields=closed)
    checked = getattr(convert_settings({role: table}, msgspec.defstruct("file", [(role, kind)]), str(path)), role)
    return anchor_files(path, {key: getattr(checked, key, value) for key, value in table.items()})
