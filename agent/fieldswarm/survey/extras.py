"""Chooses the lines for the time that a survey has to spare, by the fall in the map's variance that each will bring."""

from collections.abc import Sequence

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping.cells import nearest_point
from fieldswarm.mapping.surface import UpdatedSurface
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Driver, Line, dots
from fieldswarm.survey.coverage import Site


def falls(lines: Sequence[Line], site: Site, track: Floats, maps: Sequence[UpdatedSurface]) -> Floats:
    """Along a line the variance falls to that on the nearest track, and across it ever less, as far as that track.

    All channels count alike. With no map, a line is worth its length.
    """
    dotted = [dots(line, site.spacing_m / 2) for line in lines]
    places = np.concatenate(dotted)
    worth = np.full(len(places), 1e-3)
    nearest, away_m = nearest_point(site.cells, track, places)
    for surface in maps if len(track) else ():
        now, then = surface.predict(np.concatenate([places, track[nearest]]))[1].reshape(2, -1) ** 2
        fall = np.maximum(now - then, 0) * away_m
        worth += fall / (fall.mean() or 1.0)
    counts = [len(own) for own in dotted]
    return np.asarray(np.bincount(np.repeat(range(len(lines)), counts), worth) / counts * list(map(length, lines)))


def worthiest(lines: Sequence[Line], worth: Floats, drivers: Sequence[Driver], range_m: float) -> list[Line]:
    """Each robot adds the line that gives most for the way that it adds, for as long as one fits its range."""
    ends = np.array([(line[0], line[-1]) for line in lines]) @ (1, 1j)
    ends = np.concatenate([ends, ends[:, ::-1]])  # either way round
    lengths_m = np.tile([length(line) for line in lines], 2)
    free = np.ones(len(lines), bool)
    for driver in drivers:
        # The ways between its lines, as the crow flies. One that need not return ends anywhere.
        links = np.array([(complex(*driver.start), complex(*driver.home) if driver.home else np.nan)])
        left_m = range_m - np.nan_to_num(abs(links[0, 1] - links[0, 0]))
        while True:
            froms, tos = links.T[:, :, None]
            added_m = abs(ends[:, 0] - froms) + lengths_m + np.nan_to_num(abs(tos - ends[:, 1]) - abs(tos - froms))
            gains = np.tile(worth * free, 2) * (added_m < left_m) / (added_m + 1e-9)
            link, line = np.unravel_index(gains.argmax(), gains.shape)
            if gains[link, line] <= 0:
                break
            free[line % len(lines)] = False
            left_m -= added_m[link, line]
            links = np.append(links, [(ends[line, 1], links[link, 1])], 0)
            links[link, 1] = ends[line, 0]
    return [line for line, unused in zip(lines, free, strict=True) if not unused]
