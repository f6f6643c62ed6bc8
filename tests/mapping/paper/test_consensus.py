import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldswarm.papers.exploration.consensus import gather, job, team_sum
from lossy_network import LossyNetwork


def counting(number, robots):
    """Each sum feeds the next, so one wrong or skipped round shows in the result."""
    facts = yield from gather(bytes([number]))
    value = yield from job(lambda: np.array([number + 1.0]))
    for _ in range(30):
        value = (yield from team_sum(value + number)) / robots
    return sorted(facts.values()), value[0]


def check(results):
    robots = len(results)
    for facts, value in results:
        assert facts == [bytes([number]) for number in range(robots)]
        assert value == pytest.approx(1 + 31 * (robots - 1) / 2, rel=1e-9)


@pytest.mark.parametrize("topology", ["full", "ring", "line"])
@pytest.mark.parametrize("robots", [1, 2, 5, 12])
def test_sums_are_exact_despite_lost_repeated_and_overtaken_messages(topology, robots):
    check(LossyNetwork(robots, topology, loss=0.2, jitter_s=0.05, repeats=0.1).run(counting))


def test_a_sum_is_exact_along_the_longest_line():
    totals = LossyNetwork(32, "line").run(lambda number, _: team_sum(np.array([number**2.0])))
    assert np.allclose(totals, sum(number**2 for number in range(32)), rtol=1e-9)


def test_a_robot_on_a_ring_needs_only_its_neighbours():
    network = LossyNetwork(6, "ring")
    deliver = network._deliver
    network._deliver = lambda to, by, payload: (int(to[-2:]) - int(by[-2:])) % 6 in (1, 5) and deliver(to, by, payload)
    check(network.run(counting))


def test_a_round_costs_one_latency():
    network = LossyNetwork(3)
    network.run(counting)
    assert network.now_s == pytest.approx(31 * 0.02 + 0.2, abs=0.1)


@pytest.mark.parametrize("topology", ["full", "ring"])
@pytest.mark.parametrize("mishap", ["loss", "crash"])
def test_the_team_starts_again_when_a_robot_drops_out(topology, mishap):
    network = LossyNetwork(5, topology, loss=0.1)
    for _ in range(2):  # a crash then also loses the epoch
        network.run(counting)
        network.results.clear()
    assert network.run(counting, until_s=network.now_s + 1.0) == [None] * 5
    del network.robots["robot02"]
    if mishap == "crash":
        network.boot("robot02")
    check(network.run(counting))


def test_a_crash_in_the_first_epoch_starts_everybody_again():
    network = LossyNetwork(3)
    network.run(counting, until_s=0.5)
    network.boot("robot01")
    check(network.run(counting, until_s=10))


@given(st.integers(0, 19), st.binary(max_size=40))
def test_a_malformed_message_is_refused_or_ignored(kept, tail):
    network = LossyNetwork(2)
    network.run(counting, until_s=0.35)
    with contextlib.suppress(ValueError):
        network.robots["robot00"].receive(network.now_s, "robot01", network.sent[-1][:kept] + tail)
    assert all(len(kept) <= 3 for kept in network.robots["robot00"]._inbox.values())


def test_an_iterate_that_is_not_a_number_is_refused():
    network = LossyNetwork(2)
    with pytest.raises(ValueError, match="not finite"):
        network.run(lambda number, _: team_sum(np.array([np.nan])))
    assert not network.results
