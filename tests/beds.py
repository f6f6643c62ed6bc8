"""Lake beds, silt on them, and surveys of them."""

import numpy as np

from fieldswarm import Area
from fieldswarm.area.grid import Grid, free_centres
from fieldswarm.config.mission import FleetTable, Mission, MissionTable, SensorTable
from fieldswarm.desktop.runs.result import read_map
from fieldswarm.desktop.runs.run import Run
from fieldswarm.swarm.records import Samples
from surveys import half_rough, mesh, waves


def bowl(seed):
    """A pond with a winding shore, about 100 m wide and 6 m deep."""
    points = mesh(100)
    inward = 1 - np.hypot(*(points - 50).T) / 42 + 0.07 * waves(seed + 7, 40)(points)
    relief = (waves(seed, 8 + seed % 20) if seed % 2 else half_rough(seed))(points)
    depths = 0.3 + 5 * np.tanh((2 + seed % 3) * inward) * np.exp(0.15 * relief)
    return Grid(np.where(inward > 0, depths, np.nan).reshape(100, 100), (0.0, 0.0), 1.0)


def silt(grid, seed):
    """The bed under a mound in its deeper half, a tenth of the site wide and a sixth of the mean depth high."""
    rows, columns = np.indices(grid.values.shape)
    row, column = np.random.default_rng(seed).choice(np.argwhere(grid.values > np.nanmedian(grid.values)))
    width = 0.1 * np.sqrt(np.isfinite(grid.values).sum())
    mound = np.nanmean(grid.values) / 6 * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * width**2))
    return Grid(grid.values - np.minimum(mound, 0.8 * grid.values), grid.origin, grid.cell_m)


class Bed:
    def __init__(self, grid):
        self.grid = grid
        self.area = Area(np.isfinite(grid.values), grid.origin, grid.cell_m)

    def volume_m3(self, level=0):
        return np.nansum(np.maximum(self.grid.values - level, 0)) * self.grid.cell_m**2

    def area_m2(self, level):
        return np.sum(self.grid.values > level) * self.grid.cell_m**2

    def survey(self, seed, lanes, level=0.0):
        """Lanes on a random bearing and two lines across them, with a noise of 2 % of the bed's spread."""
        random = np.random.default_rng(seed)
        centres = free_centres(self.area)
        spacing_m = np.sqrt(self.area.free_m2) / lanes
        reach_m = np.hypot(*np.ptp(centres, axis=0)) / 2
        along = np.arange(-reach_m, reach_m, np.sqrt(self.area.free_m2) / 80)
        offsets = np.arange(-reach_m, reach_m, spacing_m) + random.uniform(0, spacing_m)
        lines = [along[:: (-1) ** lane] + 1j * offset for lane, offset in enumerate(offsets)]
        track = np.concatenate([*lines, *(side * reach_m / 4 + 1j * side * along for side in (-1, 1))])
        track = track * np.exp(1j * random.uniform(0, np.pi))
        points = np.c_[track.real, track.imag] + (centres.min(0) + centres.max(0)) / 2
        points = points[self.area.contains(points)]
        values = read_map(self.grid, points) + level + random.normal(0, 0.02 * np.nanstd(self.grid.values), len(points))
        samples = Samples(np.arange(len(points), dtype=float), np.zeros(len(points), int), points, values, ("boat",))
        mission = Mission(
            mission=MissionTable(duration_s=len(points), return_home=False),
            fleet=FleetTable(speed_m_s=1, radius_m=0.5),
            sensor_tables=SensorTable(name="depth", unit="m", period_s=1),
        )
        return Run(mission, self.area, samples, samples, {"boat": {}})
