"""Imports run one way, and a robot loads nothing of the desktop's."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "agent/fieldswarm"
ROBOT = ("core", "swarm", "navigation", "area", "config", "mapping", "survey", "patrol", "papers")
PUBLIC_NAME = PACKAGE / "mapping/paper.py"  # only the manual's name for the exploration paper


def imports_of(path, nodes=ast.walk):
    for node in nodes(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def at_load_time(path):
    return imports_of(path, ast.iter_child_nodes)


def sources(*folders):
    return [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]


def test_no_imports_form_a_cycle():
    graph = {
        path.relative_to(PACKAGE.parent).with_suffix("").parts: {tuple(name[:-1]) for name in at_load_time(path)}
        for path in sources("")
    }
    assert len(list(TopologicalSorter(graph).static_order())) > len(graph)


def folder_of(parts):
    """A module that lies beside folders, such as `desktop/scenario.py`, counts as one."""
    return "/".join(parts[: 2 if parts[0] == "desktop" else 1])


def test_no_folders_form_a_circle_even_inside_functions():
    graph = defaultdict(set)
    for path in set(sources("")) - {PUBLIC_NAME}:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for package, *name in imports_of(path):
            if package == "fieldswarm" and name:
                assert name[:2] != ["mapping", "paper"]
                graph[folder_of(parts)] |= {folder_of(name)} - {folder_of(parts)}
    assert "desktop/report" in TopologicalSorter(graph).static_order()


def test_the_robot_imports_neither_its_hosts_nor_the_desktop():
    for folders, barred in ((ROBOT, ("daemon", "desktop")), (("daemon",), ("desktop",))):
        paths = sources(*folders)
        assert not [(path.name, name) for path in paths for name in imports_of(path) if set(name[1:2]) & set(barred)]


def test_a_mapping_daemon_loads_no_desktop_code_and_neither_paper():
    program = "import sys, fieldswarm.daemon.commands.agent, fieldswarm.survey.adaptive; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "fieldswarm.core.robot" in loaded
    assert not [name for name in loaded if name.startswith(("fieldswarm.desktop", "fieldswarm.pa", "scipy"))]


def test_the_bridge_imports_nothing_from_fieldswarm():
    paths = list((ROOT / "firmware_bridge").rglob("*.py"))
    assert paths and not [path for path in paths for name in imports_of(path) if name[0] == "fieldswarm"]


def test_the_robot_does_no_io():
    forbidden = {"socket", "sqlite3", "time", "threading", "paho", "os", "secrets", "pickle"}
    paths = [path for path in sources(*ROBOT) if path.name != "settings.py"]  # which reads files, for the hosts
    assert not [(path.name, name) for path in paths for name in imports_of(path) if name[0] in forbidden]
