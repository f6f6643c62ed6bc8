"""Imports run one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"errors", "arrays"},
    {"settings"},
    {"area"},
    {"mission"},
    {"swarm"},
    {"navigation"},
    {"method"},
    {"methods", "wandering"},
    {"mapping", "patrol"},
    {"onboard"},
    {"robot"},
    {"report"},
    {"scenario"},
    {"daemon"},
    {"laptop", "simulation"},
    {"emulation"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_each_package_imports_only_from_lower_ones():
    package, wrong = ROOT / "agent/fieldswarm", []
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for name in imports_of(path):
            if name[0] == "fieldswarm" and name[1] != own and LEVELS[name[1]] >= LEVELS[own]:
                wrong.append(f"{path.relative_to(package)} imports {'.'.join(name)}")
    assert wrong == []


def test_the_bridge_imports_nothing_from_fieldswarm():
    paths = list((ROOT / "firmware_bridge").rglob("*.py"))
    assert paths and not [path for path in paths for name in imports_of(path) if name[0] == "fieldswarm"]


def test_the_robot_does_no_io():
    forbidden = {"socket", "sqlite3", "time", "threading", "paho", "os", "secrets", "pickle"}
    folders = [ROOT / "agent/fieldswarm" / name for name in ("swarm", "navigation", "mapping", "patrol", "onboard")]
    paths = [ROOT / "agent/fieldswarm/robot.py", *(path for folder in folders for path in folder.rglob("*.py"))]
    assert not [(path.name, name) for path in paths for name in imports_of(path) if name[0] in forbidden]
