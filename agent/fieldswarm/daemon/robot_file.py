"""robot.toml: one robot's name, broker and devices."""

import inspect
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from fieldswarm.config.settings import Table, anchor_files, beside, convert_settings, read_settings, suggest
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.errors import InputError
from fieldswarm.swarm.topics import Name
from fieldswarm_bridge.drivers import BUILT_IN, find_driver
from fieldswarm_bridge.mounts import MOUNTS
from fieldswarm_bridge.rig import Rig

DeviceTable = dict[str, Any]


class _Tables(Table, frozen=True, kw_only=True):
    name: Name
    data: str = "data"
    broker: BrokerTable
    sensor: DeviceTable
    pose: DeviceTable
    drive: DeviceTable


@dataclass(frozen=True)
class RobotFile:
    """Every path in it is absolute."""

    path: Path
    name: str
    data: Path
    broker: BrokerTable
    sensor: DeviceTable
    pose: DeviceTable
    drive: DeviceTable


def read_robot_file(path: Path) -> RobotFile:
    tables = read_settings(path, _Tables)
    devices = (anchor_files(path, _checked(path, role, getattr(tables, role))) for role in MOUNTS)
    return RobotFile(path.absolute(), tables.name, beside(path, tables.data), tables.broker.anchored(path), *devices)


def open_rig(robot_file: RobotFile) -> Rig:
    return Rig(robot_file.sensor, robot_file.pose, robot_file.drive)


def starter(name: str, boat: bool = False) -> str:
    """The commented text of `mission.toml` or `robot.toml`."""
    return (files("fieldswarm") / "starters" / f"{'boat' if boat else 'rover'}-{name}").read_text(encoding="utf-8")


def robot_starter(name: str, broker: dict[str, Any], boat: bool = False) -> str:
    """The starter robot.toml, with this name and [broker] table."""
    text, quoted = starter("robot.toml", boat), msgspec.json.encode(name).decode()
    table = "".join(f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in broker.items() if value)
    parts = text[: text.index("[broker]")], text[text.index("[sensor]") :]
    return f"[broker]\n{table}\n".join(part.replace('"boat-1"' if boat else '"rover-1"', quoted) for part in parts)


def _checked(path: Path, role: str, table: DeviceTable) -> DeviceTable:
    """The table, checked against its driver's parameters, so that a typing error shows before any device opens."""
    name = table.get("driver")
    if not isinstance(name, str) or (name.lower() not in BUILT_IN[role] and ":" not in name):
        advice = f"{suggest(str(name or ''), BUILT_IN[role])} (or your own class, as `package.module:Class`)"
        raise InputError(f"{path}: `driver` in [{role}] is {f'`{name}`' if name else 'missing'}; {advice}")
    if ":" in name and (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # a service has neither the shell's PYTHONPATH nor its working folder
    try:
        driver = find_driver(role, name)
        parameters = inspect.signature(driver).parameters.values()
    except Exception as error:  # a user's module may raise anything
        cure = (
            f"check its name, and put its module beside {path.name}"
            if ":" in name
            else "install the extra: pip install '.[mavlink]'"
        )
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
    return {key: getattr(checked, key, value) for key, value in table.items()}
