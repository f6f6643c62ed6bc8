"""Finds a method by its name, and loads it only then."""

import pkgutil

from fieldswarm.config.settings import suggest
from fieldswarm.core.method import Method
from fieldswarm.errors import InputError

BUILT_IN = {
    "map": {
        "adaptive": "mapping.adaptive:Adaptive",
        "lawnmower": "mapping.lawnmower:Lawnmower",
        "random": "mapping.base:RandomMapping",
        "admm-soe": "papers.exploration.explorer:AdmmSoe",
        "admm-sof": "papers.exploration.explorer:AdmmSof",
        "drard-soe": "papers.exploration.explorer:DrardSoe",
        "drard-sof": "papers.exploration.explorer:DrardSof",
    },
    "patrol": {
        "adaptive": "patrol.adaptive:AdaptivePatrol",
        "lawnmower": "patrol.lawnmower:Lawnmower",
        "random": "patrol.base:RandomPatrol",
        "klms": "papers.kernel_learning:KlmsCoverage",
        "krls": "papers.kernel_learning:KrlsCoverage",
    },
}


def method_names(kind: str) -> list[str]:
    return list(BUILT_IN[kind])


def find_method(kind: str, name: str) -> type[Method]:
    if name.lower() not in BUILT_IN[kind]:
        raise InputError(f"a {kind} mission has no method `{name}`; {suggest(name, BUILT_IN[kind])}")
    method: type[Method] = pkgutil.resolve_name(f"fieldswarm.{BUILT_IN[kind][name.lower()]}")
    return method
