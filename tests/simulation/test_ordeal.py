"""A quick share of the fault simulation, and proof that its checks can fail. bench_faults.py runs 5,000 seeds."""

import pytest

import ordeal
from fieldswarm.core.method import Wandering
from fieldswarm.core.returning import Returning
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.membership import Membership
from fieldswarm.swarm.replica import CatchUp
from missions import area_of, scenario
from ordeal import broken_promises, draw_scenario, draw_unkind_scenario, endure, mishaps, not_home

ONCE_FAILED = 403, 452, 489, 566, 687, 926
SLOW_UNKIND = (
    *(20030, 20287, 20415, 20489, 20557, 20601, 20704, 20962, 21291, 21366, 21590, 22024, 22083),
    *(22986, 23000, 23068, 23072, 25004, 26050, 26989, 27091, 40074, 40220),
    *(21231, 26672, 50096, 50166, 100387, 300097),
    *(310156, 310169, 310170, 310454, 310494, 310529, 310620),
    *(20071, 20216, 300200, 310126, 310296, 330223, 400047, 410025, 420275, 420304, 422529),
    *(402071, 600031, 602052, 604700, 605087, 607355, 607794, 611133, 620166),
    *(21846, 21975, 330136, 330188, 612334, 701119, 703342, 704941, 705153, 713315),
    *(704363, 706644, 709248, 904582, 904808, 1000344, 1000614, 422780, 1021039, 1040582, 1041813, 1050225, 1062226),
    *(702213, 1000116, 1020209),
)
ONCE_FAILED_UNKIND = (
    *(104, 117, 145, 162, 177, 180, 197, 226, 229, 278, 290, 331, 444, 452, 453, 500, 530),
    *(1002, 1042, 1074, 1086, 1103, 2100, 2184, 2214, 2264, 2346, 2377, 2856, 2986, 10269),
    *(2578, 10067, 10116, 10134, 10199, 10210, 10212, 10252, 10273, 10316),
    *(20276, 20295, 20847, 22448, 23250, 24734),
    *SLOW_UNKIND,
)
# These were unsafe, and run only until then.
UNSAFE_BY_S = {1022: 100, 1104: 60, 2027: 80, 2652: 210, 2814: 125, 2826: 150, 3189: 45, 3531: 60, 3549: 190, 3687: 10}
SLOW = 177, 197, 403, 452, 566, 1042, *SLOW_UNKIND


def marked(seeds):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed in SLOW)) for seed in seeds]


@pytest.mark.parametrize("seed", marked(ONCE_FAILED))
def test_every_promise_holds(seed):
    assert broken_promises(*endure(draw_scenario(seed), seed)) == [], f"seed {seed}"


OPEN = pytest.mark.slow, pytest.mark.xfail(strict=True, reason="docs/safety.md lists the failures that are not mended")
UNMENDED = (
    23238,
    40103,
    51169,
    310272,
    310330,
    310448,
    420096,
    609635,
    614668,
    704222,
    707848,
    712153,
    905143,
    1010336,
    1010667,
    1010762,
    1020406,
    1021070,
    1021161,
    1040112,
    1040992,
    1051402,
    1060210,
    1062535,
    1100005,
    1100157,
    1100255,
    1102503,
    1102598,
    1102673,
)


@pytest.mark.parametrize("seed", [*marked(ONCE_FAILED_UNKIND), *(pytest.param(seed, marks=OPEN) for seed in UNMENDED)])
def test_every_promise_holds_in_an_unkind_world(seed):
    assert broken_promises(*endure(draw_unkind_scenario(seed), seed)) == [], f"seed {seed}"


def test_a_rover_that_its_own_guess_has_shut_in_goes_back_along_its_track():
    assert set(ordeal.endings(*endure(draw_unkind_scenario(1000416), 1000416)).values()) == {"home in time"}


@pytest.mark.parametrize("seed", UNSAFE_BY_S)
def test_it_is_safe_where_it_once_was_not_in_an_unkind_world(seed):
    simulator, run = endure(draw_unkind_scenario(seed), seed, UNSAFE_BY_S[seed])
    assert mishaps(simulator, run)[0] + simulator.overlaps == [], f"seed {seed}"


def broken():
    area = area_of(*["." * 12] * 3, *["....####...."] * 2, *["." * 12] * 5)
    zone = {"at_s": 5, "action": "keep-out", "at": (9, 8), "radius_m": 1.0}
    simulator, run = endure(scenario(area, faults=[{"kind": "packet-loss", "share": 0.2}], commands=[zone]), 0)
    return {promise.split(":")[0] for promise in broken_promises(simulator, run) + ["late"] * len(not_home(run))}


def test_nothing_is_broken_without_sabotage():
    assert broken() == set()


def test_ignoring_peers_shows_as_overlap_and_contact(monkeypatch):
    monkeypatch.setattr(Membership, "placed", lambda _: iter(()))
    assert {"overlap", "contact"} <= broken()


def test_ignoring_walls_shows_as_outside(monkeypatch):
    monkeypatch.setattr(InflatedGrid, "route", lambda self, start, goal, *_: [start, goal])
    assert "outside" in broken()


def test_ignoring_zones_shows(monkeypatch):
    monkeypatch.setattr(InflatedGrid, "without_zones", lambda self, _: self)
    assert "zone" in broken()


def test_never_filling_gaps_shows_as_lost_samples_and_unequal_maps(monkeypatch):
    monkeypatch.setattr(CatchUp, "next_ask", lambda *_: None)
    assert {"lost samples", "unequal maps"} <= broken()


def test_leaving_too_late_shows_as_late(monkeypatch):
    review = Returning.review
    monkeypatch.setattr(Returning, "review", lambda self, time_s, end_s, *rest: review(self, time_s, end_s + 30, *rest))
    assert "late" in broken()


def test_never_turning_back_shows_as_not_home(monkeypatch):
    monkeypatch.setattr(Returning, "steer", lambda *_: None)
    monkeypatch.setattr(ordeal, "LATEST_S", 30)
    assert "not home" in broken()


def test_standing_still_shows_as_idle(monkeypatch):
    monkeypatch.setattr(Wandering, "steer", lambda *_: None)
    assert broken() == {"idle"}
