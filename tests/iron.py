"""Fields of buried iron."""

import numpy as np

from fieldswarm.area.grid import Grid


def buried_iron(seed, size_m=(60, 40), count=14, inclination_deg=None):
    """The total field on a regional slope, and the targets' places. Peaks are from 40 to 600 nT."""
    random = np.random.default_rng(seed)
    targets = []
    while len(targets) < count:
        place = random.uniform(2, np.subtract(size_m, 2))
        targets += [place] * all(np.hypot(*(place - other)) > 5 for other in targets)
    y, x = (np.mgrid[: 4 * size_m[1], : 4 * size_m[0]] + 0.5) / 4
    values = 49_000 + random.normal(0, 0.3) * x + random.normal(0, 0.3) * y + 4 * np.sin(x / 11 + y / 17)
    dip = np.radians(random.uniform(20, 80) if inclination_deg is None else inclination_deg)
    earth = np.array([0, np.cos(dip), -np.sin(dip)])
    for east, north in targets:
        offsets = np.stack([x - east, y - north, np.full_like(x, random.uniform(0.8, 1.6))], -1)
        distances = np.linalg.norm(offsets, axis=-1)
        moment = earth + random.normal(0, 0.3, 3)
        field = 3 * (offsets @ moment) * (offsets @ earth) / distances**5 - (moment @ earth) / distances**3
        values += field / np.abs(field).max() * 40 * 15 ** random.random()
    return Grid(values, (0.0, 0.0), 0.25), np.array(targets)
