"""A small robot swarm maps or patrols a field over MQTT, with no base station."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldswarm.errors import InputError

if TYPE_CHECKING:
    from fieldswarm.area.area import Area
    from fieldswarm.desktop.simulation.simulator import simulate
    from fieldswarm.mapping.field_map import FieldMap
    from fieldswarm.navigation.grid import shortest_path
    from fieldswarm.patrol.base import PatrolMethod
    from fieldswarm.survey.base import MappingMethod

__all__ = ["Area", "FieldMap", "InputError", "MappingMethod", "PatrolMethod", "shortest_path", "simulate"]

_HOMES = {
    "Area": "area.area",
    "FieldMap": "mapping.field_map",
    "MappingMethod": "survey.base",
    "PatrolMethod": "patrol.base",
    "shortest_path": "navigation.grid",
    "simulate": "desktop.simulation.simulator",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `mission stop` does not wait for NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fieldswarm' has no attribute {name!r}")
    found = getattr(import_module(f"fieldswarm.{_HOMES[name]}"), name)
    if name == "Area":
        found.load = staticmethod(_load_area)
    return found


def _load_area(path: str | Path) -> "Area":
    """Read a raster, a ROS occupancy map or a boundary."""
    from fieldswarm.desktop.formats.areas import read_area

    return read_area(Path(path))
