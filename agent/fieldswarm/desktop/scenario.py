"""A mission file with everything that it points to, read and checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import field
from msgspec.structs import replace

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.settings import Positive, Table, import_from, read_settings, suggest
from fieldswarm.config.world import WorldTable, by_channel
from fieldswarm.core.method import Method, find_method
from fieldswarm.desktop.formats.areas import read_area, read_field
from fieldswarm.errors import InputError
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.coverage import check_spacing
from fieldswarm.swarm.records import Samples

EXAMPLES = Path(__file__).parent / "examples"


class AreaTable(Table, frozen=True, kw_only=True):
    size_m: tuple[Positive, Positive] | None = None
    raster: str | None = None
    occupancy: str | None = None
    boundary: str | None = None
    keep_out: str | tuple[str, ...] = ()  # vector files or Nav2 masks

    def __post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in ("size_m", "raster", "occupancy", "boundary")) != 1:
            raise ValueError("give exactly one of `size_m`, `raster`, `occupancy` and `boundary`")


class MissionFile(Mission, frozen=True, kw_only=True):
    area: AreaTable
    world: WorldTable = field(default_factory=WorldTable)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_depth_channel()


@dataclass(frozen=True)
class Scenario:
    path: Path
    mission: Mission
    area: Area
    world: WorldTable
    fields: tuple[Grid | None, ...]  # the world's truth, for each channel
    earlier: Samples
    warnings: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return self.path.parent


def load_scenario(source: str | Path, *, rehearsal: bool = True) -> Scenario:
    """`source` is a file or a built-in example's name. A real run does not open the world's files."""
    path = _find(Path(source))
    file = read_settings(path, MissionFile)
    mission = Mission(**{key: getattr(file, key) for key in Mission.__struct_fields__})
    try:
        if not rehearsal:  # which may choose another
            load_method(mission, path.parent).check(mission)
        area = _read_area(file, path.parent)
        if spacing_m := mission.mission.line_spacing_m:
            check_spacing(area, spacing_m)
        names = by_channel(file.world.field or "", mission, "") if rehearsal else []
        truth = tuple(
            read_field(path.parent / name, area.frame, sensor) if name else None
            for name, sensor in zip(names, mission.channels, strict=False)
        )
        earlier = Samples()
        if mission.mission.earlier_samples is not None:
            from fieldswarm.desktop.formats.logs import read_earlier

            earlier = read_earlier(path.parent / mission.mission.earlier_samples, area, mission.channels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    # A path on the operator's laptop is no business of the robots.
    mission = replace(mission, mission=replace(mission.mission, earlier_samples=None))
    return Scenario(path, mission, area, file.world, truth, earlier)


def load_method(mission: Mission, folder: Path) -> type[Method]:
    """A user's own may lie beside the mission file, or in the working folder."""
    if ":" in mission.mission.method:
        import_from(folder, Path())
    return find_method(mission.mission.kind, mission.mission.method)


def _find(path: Path) -> Path:
    examples = sorted(example.stem for example in EXAMPLES.glob("*.toml"))
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    if path.name not in examples:
        raise InputError(f"{path}: neither a file nor a built-in example; {suggest(path.name, examples)}")
    return EXAMPLES / f"{path.name}.toml"


def _read_area(file: MissionFile, folder: Path) -> Area:
    table = file.area
    if table.size_m is not None:
        area = Area.rectangle(*table.size_m)
    else:
        area = read_area(folder / (table.raster or table.occupancy or table.boundary or ""), file.fleet.radius_m)
    for name in [table.keep_out] if isinstance(table.keep_out, str) else table.keep_out:
        from fieldswarm.desktop.formats.boundary import read_keep_out, without

        area = without(area, read_keep_out(folder / name, area))
    return area


def check_site(mission: Mission, grid: InflatedGrid, starts: Sequence[Point]) -> tuple[str, ...]:
    """Refuses a mission that cannot survey at all, and warns of what it will leave out. Starts may be unknown."""
    passable = grid.passable
    table = mission.mission
    needs = f"a robot keeps {grid.clearance_m:.2g} m from the edge"
    if not passable.free.any():
        raise InputError(
            f"no robot fits in the area, since {needs}; check `radius_m` and `position_error_m` in [fleet]"
        )
    warnings = []
    vehicle = Vehicle(mission.fleet)
    if table.return_home and table.end_s < 2 * vehicle.parking_s:
        raise InputError(
            f"`duration_s` leaves no time to survey, since parking takes {vehicle.parking_s:.0f} s; lengthen it"
        )
    cells = np.flatnonzero(passable.free)
    anywhere = passable.centres(np.column_stack(np.unravel_index(cells[:: len(cells) // 5 + 1], passable.free.shape)))
    reached = [grid.reachable((x, y)).free for x, y in list(starts) or anywhere.tolist()]
    share = np.count_nonzero(np.any(reached, 0) if starts else max(reached, key=np.count_nonzero)) / len(cells)
    if share < 0.97:
        warnings.append(f"Robots cannot reach {1 - share:.0%} of the area: its way in is too narrow, since {needs}.")
    crowded = sum(any(math.dist(a, b) < 2 * grid.clearance_m for b in starts[:i]) for i, a in enumerate(starts))
    if crowded and table.return_home:
        warnings.append(
            f"Starts less than {2 * grid.clearance_m:.2g} m apart: {crowded} of the robots will end beside the launch."
        )
    return tuple(warnings)
