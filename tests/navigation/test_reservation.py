"""The reservation protocol alone, over a radio that the test controls."""

import random
from itertools import combinations

import pytest

from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.membership import BEAT_PERIOD_S, SILENT_S, Membership
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.swarm.messages import Beat

REACH_M = 0.5


class Node:
    def __init__(self, name, place, several_brokers):
        self.name = name
        self.beats = 0
        self.membership = Membership(name, 1000 * ord(name), several_brokers)
        self.membership.join("m")
        self.ground = Reservation(self.membership)
        self.ground.reach_m = REACH_M
        self.ground.stand_at(place)

    def beat(self, now_s):
        self.beats, linked = self.beats + 1, self.membership.linked(now_s)
        self.ground.set_alone(not self.membership.informed(now_s))
        self.ground.settle()
        holding = self.ground.announce(linked, 0.0)
        return Beat("m", self.membership.boot, self.beats, linked, holding, *self.membership.acknowledge())

    def hear(self, now_s, sender, beat):
        if peer := self.membership.hear(now_s, sender, beat):
            self.ground.make_way_for(peer)

    def ask(self, goal):
        self.ground.redirect(self.ground.odometer_m, [self.ground.route[0], goal])
        self.ground.extend(100.0)


class Air:
    def __init__(self, *places, several_brokers=False):
        self.nodes = [Node(name, place, several_brokers) for name, place in zip("abcd", places, strict=False)]
        self.now_s = 0.0
        self.run(3)

    def run(self, duration_s, arrives=lambda sender, receiver: True):
        for _ in range(round(duration_s / BEAT_PERIOD_S)):
            self.now_s += BEAT_PERIOD_S
            for sender, beat in [(node.name, node.beat(self.now_s)) for node in self.nodes]:
                for node in self.nodes:
                    if arrives(sender, node.name):
                        node.hear(self.now_s, sender, beat)
            for one, other in combinations(self.nodes, 2):
                assert one.ground.held.gap(other.ground.held) > -0.01 * REACH_M


def without(name):
    return lambda *ends: name not in ends


def test_nothing_is_held_until_every_peer_has_answered():
    air = Air((0, 0), (0, 5), (0, 10))
    air.nodes[0].ask((8, 0))
    air.run(2, lambda sender, receiver: (sender, receiver) != ("a", "c"))
    assert air.nodes[0].ground.held_m == 0
    air.run(2)
    assert air.nodes[0].ground.held_m == 8


def test_of_two_requests_that_cross_in_flight_the_first_name_wins():
    air = Air((0, 5), (5, 0))
    a, b = air.nodes
    a.ask((10, 5)), b.ask((5, 10))
    air.run(2)
    assert (a.ground.held_m, b.ground.held_m) == (10, pytest.approx(5 - 2 * REACH_M, abs=0.02))


@pytest.mark.parametrize(("heard", "held_m"), [(True, 10), (False, 5 - 2 * REACH_M)])
def test_spare_ground_is_given_up_on_request_but_stays_a_silent_robots_own(heard, held_m):
    air = Air((0, 5), (5, 0))
    a, b = air.nodes
    b.ground.offer(Ground([(5, 0), (5, 10)], REACH_M))
    air.run(3)
    radio = without("" if heard else "b")
    air.run(10 * SILENT_S, radio)
    a.ask((10, 5))
    air.run(3, radio)
    assert a.ground.held_m == pytest.approx(held_m, abs=0.02)


def test_a_path_over_its_own_spare_ground_waits_for_no_answer():
    air = Air((0, 0), (0, 5))
    a = air.nodes[0]
    a.ground.slack_m = REACH_M / 2
    a.ground.offer(Ground([(0, 0), (6, 0)], 2 * REACH_M))
    air.run(3)
    a.ask((6, 0.8 * REACH_M))  # which would leave it no room beside the path
    assert a.ground.held_m == 0
    a.ask((6, 0))
    assert a.ground.held_m == 6


def test_ground_that_has_lapsed_for_one_robot_is_still_passed_on_as_the_silent_one_s():
    air = Air((0, 5), (5, 0))
    a, b = air.nodes
    b.ground.offer(Ground([(5, 0), (5, 10)], REACH_M))
    air.run(3)
    air.run(2 * SILENT_S, without("b"))
    a.membership.peers["b"].lapse()
    (relayed,) = a.membership.silent_beats()
    assert Membership("c", 1).hear_relayed(relayed).claimed(True).gap(Ground([(5, 9)])) < 0


def test_after_a_cut_only_the_peers_that_it_has_heard_since_are_in_earshot():
    air = Air((0, 0), (0, 5), (0, 10))
    membership = air.nodes[0].membership
    air.run(SILENT_S, without("a"))
    air.run(1, without("c"))
    assert membership.in_earshot() == [membership.peers["b"]]


def test_a_robot_that_is_alone_drives_on_its_spare_ground_and_no_further():
    air = Air((0, 0), (0, 5))
    a = air.nodes[0]
    a.ground.offer(Ground([(0, 0), (6, 0)], REACH_M + 1e-3))
    air.run(3)
    air.run(SILENT_S, without("a"))
    a.ask((10, 0))
    assert a.ground.alone and a.ground.held_m == pytest.approx(6, abs=0.05)


def test_a_robot_that_is_alone_can_drive_back_along_the_path_that_it_held():
    air = Air((0, 0), (0, 5))
    a = air.nodes[0]
    a.ground.offer(Ground([(0, 0)], 2 * REACH_M))
    air.run(3)
    a.ask((10, 0))
    air.run(2)
    air.run(SILENT_S, without("a"))
    a.ground.advance(10)
    a.ask((0, 0))
    assert a.ground.alone and a.ground.held_m == pytest.approx(10)


@pytest.mark.parametrize("seed", range(20))
def test_no_ground_is_held_twice_whatever_is_asked_and_lost(seed):
    chance = random.Random(seed)
    air = Air((0, 0), (8, 0), (0, 8), (8, 8))
    driven_m = 0.0

    def anywhere():
        return chance.uniform(0, 8), chance.uniform(0, 8)

    for beat in range(300):
        if beat % 20 == 0:
            cut = chance.choice("abcd----")
        for node in air.nodes:
            driven_m += (step_m := min(1.0, node.ground.held_m))
            node.ground.advance(step_m)
            if not (node.ground.asking or node.ground.held_m):
                node.ask(anywhere())
            if chance.random() < 0.1:
                node.ground.offer(Ground([node.ground.route[0], anywhere(), anywhere()], 2 * REACH_M))
        air.run(BEAT_PERIOD_S, lambda *ends, cut=cut: cut not in ends and chance.random() > 0.2)
    assert driven_m > 30


@pytest.mark.parametrize(("group", "goes_on"), [("abc", "abc"), ("ad", "ad"), ("bc", "ad"), ("a", "bcd")])
def test_of_two_groups_on_two_brokers_only_one_takes_ground(group, goes_on):
    air = Air((0, 0), (8, 0), (0, 8), (8, 8), several_brokers=True)

    def same_broker(sender, receiver):
        return (sender in group) == (receiver in group)

    air.run(2 * SILENT_S, same_broker)
    for node in air.nodes:
        node.ask((4, 4))
        air.run(2, same_broker)
    assert "".join(node.name for node in air.nodes if node.ground.held_m) == goes_on
