"""Small simulated fleets, and ways to watch and disturb them."""

import numpy as np

from fieldswarm.swarm.start import start_command
from missions import place_at, scenario
from ordeal import WatchedSimulator


def fleet(*faults, seed=0, **tables):
    return WatchedSimulator(scenario(faults=faults, **tables), seed)


def states(simulator):
    return [robot.status().state for robot in simulator.survivors().values()]


def track_so_far(simulator, robot):
    tracks = simulator.plant.tracks(simulator.time_s)
    return np.column_stack([tracks.times_s, tracks.points])[tracks.robots == robot - 1]


def driven_m(simulator, robot, from_s, until_s):
    places = place_at(track_so_far(simulator, robot), np.arange(from_s, until_s, 0.25))
    return np.linalg.norm(np.diff(places, axis=0), axis=1).sum()


def tamper(simulator, robot, change):
    """Alter what one robot's devices report."""
    honest = simulator.plant.sense
    simulator.plant.sense = lambda index, time_s: (
        change(honest(index, time_s), time_s) if index == robot - 1 else honest(index, time_s)
    )


def start_again(simulator, mission_id, without=None, **keys):
    """A start of the same mission under another id, for the robots that are up."""
    case = simulator.scenario
    tickets = {name: robot.status().ticket for name, robot in simulator.survivors().items() if name != without}
    return start_command(case.mission, case.area, case.earlier, mission_id, tickets, **keys)
