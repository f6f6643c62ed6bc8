"""Types the manual's commands, in a scratch folder and against a broker on loopback."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

from brokers import wait_for
from fieldswarm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# These install software, flash a board, or are the tests and benchmarks themselves.
LEFT_OUT = re.compile(r"sudo apt |python3 -m venv |source |\S*pip install |make .* flash |uv run (?!fieldswarm )")
# Added so that a command is quick, opens no window and changes nothing outside the folder.
ADDED = {
    "calibrate": ["--seconds", "2"],
    "emulate": ["--no-browser", "--speedup", "10"],
    "install": ["--print", "--user", "nobody"],
    "view": ["--no-browser"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("&&", "\n").splitlines()
    spelt = (" ".join(filter(None, shlex.split(line, comments=True, posix=False))) for line in lines)
    return [
        re.sub(r"^(uv run |sudo \S+/)(?=fieldswarm )", "", line) for line in spelt if line and not LEFT_OUT.match(line)
    ]


def type_in(command, broker=None):
    if broker:
        command = re.sub(r"mqtt://(BROKER|127.0.0.1:1883)", broker, command)
    program, *words = map(os.path.expanduser, shlex.split(command))
    if program == "cd":
        os.chdir(*words)
    elif program.startswith("mosquitto_"):
        once = ["-C", "1", "-W", "10"] if program == "mosquitto_sub" else []
        subprocess.run([program, *words, "-h", "127.0.0.1", "-p", broker.rpartition(":")[2], *once], check=True)
    elif (program, words[0]) == ("fieldswarm", "view"):
        _view([*words, *ADDED["view"]])
    else:
        assert program == "fieldswarm", f"the test cannot run `{command}`"
        assert main([*words, *ADDED.get(words[0], [])]) == 0, command


def _view(words):
    with subprocess.Popen([sys.executable, "-m", "fieldswarm", *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http\S+", process.stdout.readline())[0]
            wait_for(lambda: json.load(urlopen(url + "scene", timeout=30))["robots"])
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
