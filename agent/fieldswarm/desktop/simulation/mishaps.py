"""Checks a rehearsal's true tracks: whether anything touched, ran aground or left the area."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import FleetTable
from fieldswarm.desktop.simulation.body import Body
from fieldswarm.navigation._native import nearest_true

AGROUND = 0.5  # of `min_depth_m`
_RIM = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)
_GRAZE = 0.01  # of the radius: a robot that just fits may come this much too near


class Track:
    def __init__(self, name: str, body: Body, end_s: float) -> None:
        rows = np.array(body.track)
        rows = rows[rows[:, 0] <= max(0.0, end_s) + 1e-6]
        self.name = name
        self.times_s: Floats = rows[:, 0]
        self.places: Floats = rows[:, 1:3]
        self._powerless_s = min(body.lost_at_s, body.off_since_s)

    def at(self, times_s: Floats) -> Floats:
        return np.column_stack([np.interp(times_s, self.times_s, along) for along in self.places.T])

    def who(self, time_s: float) -> str:
        return f"{self.name}, with no power," if time_s > self._powerless_s else self.name

    def tell(self, what: str, time_s: float) -> str:
        x_m, y_m = self.at(np.array([time_s]))[0]
        return f"{self.who(time_s)} {what} at {time_s:.0f} s, near ({x_m:.1f}, {y_m:.1f})."


def find_mishaps(
    bodies: Mapping[str, Body], end_s: float, fleet: FleetTable, area: Area, bed: Grid | None
) -> tuple[str, ...]:
    """A sentence for the first of each kind, for each robot or pair."""
    tracks = [Track(name, body, end_s) for name, body in bodies.items()]
    found = [told for one, other in combinations(tracks, 2) for told in _contact(one, other, fleet.radius_m)]
    for track, body in zip(tracks, bodies.values(), strict=True):
        if bed and fleet.min_depth_m:
            found += _grounding(track, bed, AGROUND * fleet.min_depth_m)
        found += _leaving(track, area, (1 - _GRAZE) * fleet.radius_m)
        if body.first_bump and body.first_bump.time_s <= end_s:
            found.append(track.tell("touched an obstacle", body.first_bump.time_s))
    return tuple(found)


def _contact(one: Track, other: Track, radius_m: float) -> Iterator[str]:
    times_s = np.union1d(one.times_s, other.times_s)
    apart = (one.at(times_s) - other.at(times_s)) @ [1, 1j]
    # Between two points both move straight, and may be nearest on the way.
    closing = apart[:-1] - apart[1:]
    shares = (apart[:-1] * closing.conj()).real / np.maximum(np.abs(closing) ** 2, 1e-18)
    nearest_m = np.abs(apart[:-1] - np.clip(shares, 0, 1) * closing)
    for time_s in times_s[1:][nearest_m < 2 * radius_m][:1]:
        yield one.tell(f"touched {other.who(time_s)}", time_s)


def _grounding(track: Track, bed: Grid, draught_m: float) -> Iterator[str]:
    """The bed at the launch may be shallower, since the boat was put there."""
    depths_m = bed.at(track.places)
    aground = depths_m < min(draught_m, AGROUND * depths_m[0]) if depths_m[0] < draught_m else depths_m < draught_m
    for time_s in track.times_s[aground][:1]:
        yield track.tell(f"ran aground, in as little as {depths_m[aground].min():.2f} m of water,", time_s)


def _leaving(track: Track, area: Area, radius_m: float) -> Iterator[str]:
    """A robot that is launched over the edge may be as far over it again."""
    rims = track.places[:, None] + radius_m * _RIM
    outside = np.flatnonzero(~area.contains(rims).all(1))
    if not len(outside):
        return
    cells = np.clip(area.cells(rims[outside]), 0, np.array(area.free.shape) - 1)
    nearest = nearest_true(area.free)[cells[..., 0], cells[..., 1]]
    centres = area.centres(np.stack(np.unravel_index(nearest, area.free.shape), -1))
    beyond_m = np.linalg.norm(np.maximum(np.abs(rims[outside] - centres) - area.cell_m / 2, 0), axis=2).max(1)
    left = beyond_m > (beyond_m[0] + radius_m / 2 if outside[0] == 0 else 0.0)
    for time_s in track.times_s[outside[left]][:1]:
        yield track.tell(f"left the area, by up to {beyond_m.max():.2g} m,", time_s)
