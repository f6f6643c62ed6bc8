"""What a rehearsal came to, whether it was simulated or emulated."""

from collections.abc import Callable, Collection, Sequence

from fieldswarm.desktop.runs.run import Curve, Run, robot_figures
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.desktop.simulation.plant import Plant
from fieldswarm.swarm.log import Log


def outcome(
    scenario: Scenario,
    plant: Plant,
    ended_s: float,
    alive: Collection[int],
    log_of: Callable[[int], Log],
    bytes_sent: Sequence[int],
    traffic: Curve | None = None,
) -> Run:
    """The true tracks, and the samples that the living robots hold; with none left, all disks are read."""
    logs = {index: log_of(index) for index in sorted(alive) or range(len(plant.names))}
    merged = Log(next(iter(logs.values())).mission)
    for log in logs.values():
        merged.absorb(log)
    tracks = plant.tracks(min(ended_s, max(scenario.mission.mission.end_s, plant.moving_until_s)))
    robots = {
        name: robot_figures(
            tracks, name, logs[index].samples_held if index in alive else 0, bytes_sent[index], index not in alive
        )
        for index, name in enumerate(plant.names)
    }
    review = plant.world.review()
    return Run(
        scenario.mission,
        scenario.area,
        merged.samples(),
        tracks,
        robots,
        review,
        scenario.earlier,
        traffic,
        rehearsal=True,
    )
