"""Methods that send each robot round fixed places, for tests of driving that no planner should disturb."""

from typing import ClassVar

from fieldswarm import MappingMethod


class Rooms(MappingMethod):
    """The first stays in the near room, and the others go through the passage."""

    ROUNDS: ClassVar = [[(4.5, 1.0), (4.5, 7.0)], [(16.5, 1.5), (13.5, 1.5)], [(16.5, 6.5), (13.5, 6.5)]]

    def steer(self, situation):
        if not situation.me.plan:
            self.host.drive(self.ROUNDS[int(self.context.name[-1]) - 1])


class River(Rooms):
    """The boat whose home is deepest in the river's head stays nearest to it."""

    ROUNDS: ClassVar = [[(80, 6), (60, 6)], [(100, 18), (115, 6)], [(150, 12), (125, 18)]]


class Abreast(Rooms):
    """Three boats shuttle along lines that are far apart."""

    ROUNDS: ClassVar = [[(10, 92), (45, 92), (10, 20)], [(60, 50), (40, 25)], [(130, 30), (60, 10)]]
