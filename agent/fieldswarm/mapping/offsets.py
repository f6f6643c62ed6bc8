"""Each robot's constant error, learnt from where its track runs near another's."""

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Kernel
from fieldswarm.mapping.readings import Readings

SIGNIFICANT = 3.0  # standard errors
PRIOR_ODDS = 0.1  # that a robot has an offset
USUAL_OFFSET = 0.2  # of the field's spread
MOST_ROBOTS = 256
MOST_ENTRIES = 2_000_000


def learn_offsets(kernel: Kernel, bases: Readings, groups: Ints, present: Floats) -> tuple[Floats, Floats]:
    """New offsets and their expected squared errors, given bases from which the `present` ones have been taken.

    Only differences between robots can be seen. Most sensors are right, so a robot gets an offset only when
    the evidence is clear, and the median robot gets none.
    """
    robots = len(present)
    if not 1 < robots <= MOST_ROBOTS:
        return present, np.zeros(robots)
    groups = groups[:: len(groups) * robots // MOST_ENTRIES + 1]
    weights, variance = _native.regress(kernel.reading_sites(bases), groups)
    whitening = np.column_stack([-weights, np.ones(len(groups))]) / np.sqrt(variance)[:, None]
    places = np.arange(len(groups))[:, None] * robots + bases.robots[groups]
    design = np.bincount(places.ravel(), whitening.ravel(), len(groups) * robots).reshape(-1, robots)
    surprise = np.clip(np.einsum("ij,ij->i", whitening, bases.values[groups]), -4, 4)
    information = design.T @ design + np.eye(robots)  # an offset is seldom larger than the field's spread
    pull = design.T @ (surprise + design @ present)
    chosen: list[int] = []
    left_information, left_pull = information.copy(), pull.copy()
    while len(chosen) < robots - 1:
        evidence = left_pull**2 / np.maximum(left_information.diagonal(), 1)
        if evidence.max() < SIGNIFICANT**2:
            break
        chosen.append(best := int(evidence.argmax()))
        share = left_information[best] / left_information[best, best]
        left_pull -= share * left_pull[best]
        left_information -= np.outer(share, left_information[best])
    offsets = np.zeros(robots)
    offsets[chosen] = np.linalg.solve(information[np.ix_(chosen, chosen)], pull[chosen])
    sampled = np.bincount(bases.robots, minlength=robots) > 0
    doubts = _risk_of_ignoring(left_pull, np.maximum(left_information.diagonal(), 1))
    doubts[chosen] = np.linalg.inv(information[np.ix_(chosen, chosen)]).diagonal()
    return (offsets - np.median(offsets[sampled])) * sampled, doubts * sampled


def _risk_of_ignoring(pull: Floats, information: Floats) -> Floats:
    """The expected square of an offset for which the evidence was too weak."""
    precision = information + USUAL_OFFSET**-2
    log_odds = np.log(PRIOR_ODDS / np.sqrt(precision) / USUAL_OFFSET) + pull**2 / precision / 2
    return np.asarray(((pull / precision) ** 2 + 1 / precision) / (1 + np.exp(-log_odds)))
