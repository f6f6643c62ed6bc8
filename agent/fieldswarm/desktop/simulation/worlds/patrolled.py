"""What the patrol paper's three worlds share: cells, footprints, a field that may change, and a record of scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Bools, Floats, Ints, Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.runs.run import Curve
from fieldswarm.desktop.simulation.worlds.fields import fill_gaps
from fieldswarm.desktop.simulation.worlds.world import World
from fieldswarm.errors import InputError
from fieldswarm.patrol.cells import Cells
from fieldswarm_bridge.protocols import Reading

MAX_CELLS = 250_000
_MAX_SCORES = 1000


class PatrolledWorld(World):
    """Its cells are those of the field's file, or else the patrol's own. A step is one sensor period."""

    def __init__(
        self, table: WorldTable, mission: Mission, area: Area, fields: Sequence[Grid | None], folder: Path, seed: int
    ) -> None:
        super().__init__(table, mission, area, fields, folder, seed)
        field = fields[0]
        self.cells = Cells.of(mission, area) if field is None else self._cells_of(field)
        self.values = self.default_field() if field is None else self._read(field)
        self._changes = [
            (change.at_s, self._read(read_grid(folder / change.field, area.frame)) if change.field else None)
            for change in sorted(table.changes, key=lambda change: change.at_s)
        ]
        self.counts = np.zeros(len(self.cells))
        self.steps = 0
        self._scores: list[tuple[float, ...]] = []
        self._steps_a_score = 1
        self.begin()

    def default_field(self) -> Floats:
        raise NotImplementedError

    def begin(self) -> None:
        raise NotImplementedError

    def advance(self, watchers: Floats) -> tuple[Floats, Bools]:
        """Take a step with this many robots watching each cell. Returns each cell's reading, and which have one."""
        raise NotImplementedError

    def scores(self) -> tuple[float, ...]:
        raise NotImplementedError

    def take_note(self, cells: Ints, readings: Floats) -> None:
        """What the robots were told in this step, noise included."""

    def sense(self, time_s: float, positions: dict[int, Point]) -> dict[int, list[Reading]]:
        while self._changes and self._changes[0][0] <= time_s:
            replacement = self._changes.pop(0)[1]
            own = self.values[self.cells.free]
            self.values = own.min() + own.max() - self.values if replacement is None else replacement
        footprints = np.zeros((len(positions), len(self.cells)))
        for footprint, position in zip(footprints, positions.values(), strict=True):
            self.cells.watch(self.cells.at(position), footprint)
        watchers = footprints.sum(0)
        self.counts += watchers
        self.steps += 1
        truth, is_readable = self.advance(watchers)
        readings = {}
        for footprint, (robot, position) in zip(footprints, positions.items(), strict=True):
            cells = np.flatnonzero((footprint > 0) & is_readable)
            values = truth[cells] + self.random.normal(0, self.noises[0], len(cells))
            self.take_note(cells, values)
            offsets = (self.cells.centres[cells] - position).tolist()
            readings[robot] = [
                Reading(time_s, value, (x, y)) for value, (x, y) in zip(values.tolist(), offsets, strict=True)
            ]
        if self.steps % self._steps_a_score == 0:
            self._scores.append((time_s, *self.scores()))
            if len(self._scores) == _MAX_SCORES:
                self._scores = self._scores[1::2]
                self._steps_a_score = 2 * self._steps_a_score
        return readings

    def waves(self) -> Floats:
        """The paper's sin(x) sin(y), one period each way."""
        east, north = ((self.cells.centres - self.cells.area.origin) / self.cells.area.size_m).T
        return np.asarray(np.sin(2 * np.pi * east) * np.sin(2 * np.pi * north))

    def curve(self, title: str, *names: str) -> Curve:
        times_s, *lines = np.reshape(self._scores, (-1, len(names) + 1)).T
        return Curve(title, times_s, dict(zip(names, lines, strict=True)))

    def later_half(self) -> Floats:
        """Each score's mean over the second half of the time, when the robots have had time to learn."""
        return np.asarray(np.mean(self._scores[len(self._scores) // 2 :] or [(0, *self.scores())], axis=0)[1:])

    def _cells_of(self, field: Grid) -> Cells:
        if field.values.size > MAX_CELLS:
            raise InputError(f"{self.table.field}: a patrol world has at most {MAX_CELLS:,} cells; use larger ones")
        free = np.isfinite(field.values)
        inside = self.area.contains(Area(free, field.origin, field.cell_m).centres(np.argwhere(free)))
        if not inside.any():
            raise InputError(f"{self.table.field}: none of its cells lies in the area; give both in one frame")
        free[free] = inside
        return Cells(Area(free, field.origin, field.cell_m), self.mission)

    def _read(self, field: Grid) -> Floats:
        values = fill_gaps(field).at(self.cells.centres)
        if values.min() < 0:
            raise InputError(f"the field of a `{self.table.kind}` world has values below zero; shift or clip them")
        return values
