from dataclasses import replace

import numpy as np
import pytest

from bump_fields import ROOM_BASES, BumpField, gap
from fieldswarm.mapping.paper import ADMM_SOE, ADMM_SOF, DRARD_SOE, DRARD_SOF, Bases, Measurements
from fieldswarm.papers.exploration.estimators import Agent
from lossy_network import LossyNetwork

each_estimator = pytest.mark.parametrize(
    "estimator", [DRARD_SOE, DRARD_SOF, ADMM_SOE, ADMM_SOF], ids=["drard-soe", "drard-sof", "admm-soe", "admm-sof"]
)
COARSE = Bases.over_box((0, 0), (7, 5), 140)


@each_estimator
@pytest.mark.parametrize(("robots", "topology"), [(2, "full"), (4, "full"), (4, "ring")])
def test_every_robot_reaches_the_central_map_with_a_fifth_of_the_messages_lost(estimator, robots, topology):
    taken = BumpField(robots).measure(200)

    def steps_of(number, count):
        known = taken if estimator.splits_features else taken.select(slice(number, None, count))
        return estimator.as_agent(ROOM_BASES, known, Agent(number, count), (), 5000)

    central = estimator.centrally(ROOM_BASES, taken, robots)
    for estimate in LossyNetwork(robots, topology, loss=0.2).run(steps_of):
        assert estimate.converged and gap(estimate, central) < 0.03


@each_estimator
def test_textbook_admm_reaches_the_same_map_in_more_rounds(estimator):
    taken = BumpField(0).measure(100)
    fast, plain = (replace(estimator, preconditioned=flag).as_team(COARSE, taken, 2)[0] for flag in (True, False))
    assert gap(plain, estimator.centrally(COARSE, taken, 2)) < 0.03
    assert fast.rounds < plain.rounds


@each_estimator
def test_capped_estimates_carry_on_to_the_same_map(estimator):
    taken = BumpField(1).measure(150)
    team = estimator.as_team(COARSE, taken, 3, max_rounds=12)
    assert team[0].rounds == 12 and not team[0].converged
    for _ in range(40):
        team = estimator.as_team(COARSE, taken, 3, earlier=team, max_rounds=12)
    assert gap(team[0], estimator.centrally(COARSE, taken, 3)) < 0.01


@each_estimator
def test_three_dimensions(estimator):
    size = np.array([3.0, 2.0, 1.5])
    field = BumpField(2, Bases.over_box((0, 0, 0), size, 200), size)
    taken = field.measure(400)
    estimate = estimator.as_team(field.bases, taken, 2, owners=(taken.points[:, 1] > 1).astype(int))[1]
    assert gap(estimate, estimator.centrally(field.bases, taken, 2)) < 0.03
    assert field.error(estimate) < 0.2


@each_estimator
@pytest.mark.parametrize("values", [[], [50.0], [50.0, 50.0]])
def test_a_team_with_next_to_nothing_to_go_on(estimator, values):
    taken = Measurements.of(np.ones((len(values), 2)), values, 0.0)
    estimate = estimator.as_team(COARSE, taken, 3)[2]
    assert estimate.converged and np.allclose(estimate.predict(COARSE.centres), 50.0 if values else 0.0)
