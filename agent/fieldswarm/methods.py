"""Finds a method by name: `mapping/methods/drard_soe.py` is `drard-soe`, and names its class `METHOD`."""

import pkgutil
from importlib import import_module

from fieldswarm.errors import InputError
from fieldswarm.method import Method
from fieldswarm.settings import suggest

_PACKAGES = {"map": "fieldswarm.mapping.methods", "patrol": "fieldswarm.patrol.methods"}


def method_names(kind: str) -> list[str]:
    modules = pkgutil.iter_modules(import_module(_PACKAGES[kind]).__path__)
    return [module.name.replace("_", "-") for module in modules]


def find_method(kind: str, name: str) -> type[Method]:
    name = name.lower()
    if name not in method_names(kind):
        raise InputError(f"a {kind} mission has no method `{name}`; {suggest(name, method_names(kind))}")
    method: type[Method] = import_module(f"{_PACKAGES[kind]}.{name.replace('-', '_')}").METHOD
    return method
