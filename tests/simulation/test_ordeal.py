"""A quick share of the fault simulation, and proof that its checks can fail. bench_faults.py runs 1,000 seeds."""

import math

import pytest

from fieldswarm.desktop.simulation.simulator import Simulator
from fieldswarm.navigation import claim, navigator
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.homing import Homing
from fieldswarm.swarm.replica import CatchUp
from missions import area_of, scenario
from ordeal import broken_promises, draw_scenario, endure


@pytest.mark.parametrize("seed", range(18))
def test_every_promise_holds(seed):
    assert broken_promises(*endure(draw_scenario(seed), seed)) == [], f"seed {seed}"


def broken():
    area = area_of(*["." * 12] * 3, *["....####...."] * 2, *["." * 12] * 5)
    simulator = Simulator(scenario(area, faults=[{"kind": "packet-loss", "share": 0.2}]))
    return {promise.split(":")[0] for promise in broken_promises(simulator, simulator.run())}


def test_nothing_is_broken_without_sabotage():
    assert broken() == set()


def test_ignoring_claims_shows_as_contact(monkeypatch):
    for module in (claim, navigator):
        monkeypatch.setattr(module, "clear_length", lambda *_: math.inf)
    assert "contact" in broken()


def test_ignoring_walls_shows_as_outside(monkeypatch):
    monkeypatch.setattr(InflatedGrid, "route", lambda self, start, goal, around=(): [start, goal])
    assert "outside" in broken()


def test_never_filling_gaps_shows_as_lost_samples_and_unequal_maps(monkeypatch):
    monkeypatch.setattr(CatchUp, "next_ask", lambda *_: None)
    assert broken() == {"lost samples", "unequal maps"}


def test_leaving_too_late_shows_as_late(monkeypatch):
    monkeypatch.setattr(Homing, "must_leave", lambda self, time_s, *_: time_s > 120)
    assert "late" in broken()
