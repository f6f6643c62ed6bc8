"""A robot's entry in a run's summary."""

from typing import Any

import numpy as np

from fieldswarm.swarm.records import Samples


def robot_figures(tracks: Samples, name: str, samples_held: int, bytes_sent: int, lost: bool) -> dict[str, Any]:
    own = tracks.points[tracks.robots == tracks.names.index(name)] if name in tracks.names else np.empty((0, 2))
    distance_m = float(np.linalg.norm(np.diff(own, axis=0), axis=1).sum())
    return {"samples_held": samples_held, "distance_m": round(distance_m, 2), "bytes_sent": bytes_sent, "lost": lost}
