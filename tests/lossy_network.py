"""Consensus among robots that do nothing else, over a virtual radio."""

import heapq
from itertools import count
from types import SimpleNamespace

import numpy as np

from fieldswarm.papers.exploration.consensus import Consensus

LATENCY_S = 0.02
TICK_S = 0.1


class LossyNetwork:
    def __init__(self, robots, topology="full", loss=0.0, jitter_s=0.0, repeats=0.0, seed=0):
        self.names = [f"robot{number:02}" for number in range(robots)]
        self.topology = topology
        self.loss = loss
        self.jitter_s = jitter_s
        self.repeats = repeats
        self.random = np.random.default_rng(seed)
        self.now_s = 0.0
        self.events = []
        self.order = count()
        self.robots = {}
        self.results = {}
        self.sent = []
        for name in self.names:
            self.boot(name)

    def boot(self, name):
        host = SimpleNamespace(
            send=lambda payload: self._broadcast(name, payload),
            run_job=lambda work, then: self._later(0.2, lambda: then(work())),
        )
        self.robots[name] = Consensus(name, self.topology, host)

    def _later(self, delay_s, action):
        heapq.heappush(self.events, (self.now_s + delay_s, next(self.order), action))

    def _broadcast(self, sender, payload):
        self.sent.append(payload)
        for name in self.robots:
            if name != sender and self.random.random() >= self.loss:
                for _ in range(1 + (self.random.random() < self.repeats)):
                    delay_s = LATENCY_S + self.jitter_s * self.random.random()
                    self._later(delay_s, lambda name=name: self._deliver(name, sender, payload))

    def _deliver(self, name, sender, payload):
        if name in self.robots:
            self.robots[name].receive(self.now_s, sender, payload)

    def run(self, steps_of, until_s=1000.0):
        """Until every robot has a result. `steps_of(number, robots)` gives one robot's computation."""
        while self.now_s < until_s and len(self.results) < len(self.robots):
            team = sorted(self.robots)
            for number, name in enumerate(team):
                robot = self.robots[name]
                if name not in self.results and (not robot.is_running or robot.team != team):
                    steps = steps_of(number, len(team))
                    robot.begin(self.now_s, team, steps, lambda result, name=name: self.results.update({name: result}))
                robot.tick(self.now_s)
            next_tick_s = self.now_s + TICK_S
            while self.events and self.events[0][0] <= next_tick_s:
                self.now_s, _, action = heapq.heappop(self.events)
                action()
            self.now_s = next_tick_s
        return [self.results.get(name) for name in sorted(self.robots)]
