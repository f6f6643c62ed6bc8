"""A mission file with everything that it points to, read and checked."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import Mission
from fieldswarm.config.settings import Positive, Table, read_settings, suggest
from fieldswarm.config.world import WorldTable
from fieldswarm.core.methods import find_method
from fieldswarm.desktop.formats.areas import read_area, read_grid
from fieldswarm.errors import InputError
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


@dataclass(frozen=True)
class Scenario:
    path: Path
    mission: Mission
    area: Area
    world: WorldTable
    field: Grid | None  # the world's truth
    earlier: Samples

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
            find_method(mission.mission.kind, mission.mission.method).check(mission)
        area = _read_area(file, path.parent)
        truth = read_grid(path.parent / file.world.field, area.frame) if rehearsal and file.world.field else None
        earlier = Samples()
        if mission.mission.earlier_samples is not None:
            from fieldswarm.desktop.formats.logs import read_earlier

            earlier = read_earlier(path.parent / mission.mission.earlier_samples, area, mission.channels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    # A path on the operator's laptop is no business of the robots.
    mission = replace(mission, mission=replace(mission.mission, earlier_samples=None))
    return Scenario(path, mission, area, file.world, truth, earlier)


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
