"""The manual's commands parse, its links lead somewhere, and its mission runs."""

import re
import shlex
from pathlib import Path

import pytest

from fieldswarm.cli.main import main, parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links(page):
    text = page.read_text()
    for command in re.findall(
        r"^(?:uv run |sudo \S+/)?fieldswarm (.*)$", "".join(re.findall(r"```sh\n.*?```", text, re.S)), re.M
    ):
        parse(shlex.split(command.partition("&&")[0], comments=True))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_example_mission_runs(tmp_path):
    (tmp_path / "mission.toml").write_text(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/missions.md").read_text(), re.S)[1]
    )
    assert (
        main(["simulate", str(tmp_path / "mission.toml"), "--method", "lawnmower", "--out", str(tmp_path / "run")]) == 0
    )
    assert (tmp_path / "run/report.html").stat().st_size > 10_000
