import argparse
import getpass
import os
import re
from importlib.resources import files
from pathlib import Path
from string import Template

import tomli_w

from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.config.settings import convert_settings
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.robot_file import robot_starter
from fieldswarm.desktop.operator.credentials import new_certificates, new_password, password_line
from fieldswarm.errors import InputError
from fieldswarm.swarm.topics import DEFAULT_ROOT, account, is_name

_OPERATOR = "operator"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robots", nargs="+", metavar="ROBOT", help="the robots' names")
    parser.add_argument("--host", action="append", required=True, help="the broker's address; repeat it for several")
    parser.add_argument("--port", type=int, default=8883)
    parser.add_argument("--root", default=DEFAULT_ROOT, help="the topic root")
    parser.add_argument("--out", type=Path, default=Path("fleet"), help="a new folder (default: fleet)")
    parser.add_argument("--boat", action="store_true", help="start each robot's file from the ArduPilot boat's")
    parser.add_argument("--broker-folder", type=Path, help="where broker/ will be, if it is copied to another machine")
    parser.add_argument("--plugins", type=Path, metavar="FOLDER", help="of Mosquitto's plugins, which version 3 needs")
    parser.add_argument("--broker-user", default=getpass.getuser(), help="who will own it there (default: you)")


def run(arguments: argparse.Namespace) -> None:
    out: Path = arguments.out
    _check(arguments)
    urls = [f"mqtts://{f'[{host}]' if ':' in host else host}:{arguments.port}" for host in arguments.host]
    convert_settings({"urls": urls, "root": arguments.root}, BrokerTable, "--host, --port or --root")
    authority, certificate, key = new_certificates(arguments.host)
    passwords = {name: new_password() for name in (_OPERATOR, *arguments.robots)}
    folder = (arguments.broker_folder or out / "broker").absolute()
    blanks = {"folder": folder, "port": arguments.port, "root": arguments.root, "user": arguments.broker_user}
    plugin = arguments.plugins and f"plugin {arguments.plugins.absolute()}/mosquitto_{{0}}.so\nplugin_opt_{{0}}"
    blanks |= {key: plugin.replace("{0}", key) if plugin else key for key in ("password_file", "acl_file")}
    texts = {
        f"broker/{name}": Template((files("fieldswarm") / "broker_config" / name).read_text()).substitute(blanks)
        for name in ("mosquitto.conf", "acl")
    }
    texts["broker/passwords"] = "".join(password_line(account(name), word) for name, word in passwords.items())
    texts |= {"broker/server.crt": certificate, "broker/server.key": key}
    for name, password in passwords.items():
        home = _OPERATOR if name == _OPERATOR else f"robots/{account(name)}"
        table = {"urls": urls, "root": arguments.root, "username": account(name)}
        table |= {"password_file": "password", "ca_file": "ca.crt"}
        texts |= {f"{home}/password": password + "\n", f"{home}/ca.crt": authority}
        if name == _OPERATOR:
            texts[f"{home}/operator.toml"] = tomli_w.dumps({"broker": table})
        else:
            texts[f"{home}/robot.toml"] = robot_starter(name, table, arguments.boat)
    _write_privately(out, texts)
    print(f"Start the broker:  mosquitto -c {folder / 'mosquitto.conf'}")
    print(f"Copy each folder in {out / 'robots'} to its robot, and name its devices in robot.toml")
    print(f"Command the fleet: fieldswarm mission status --broker {out / _OPERATOR / 'operator.toml'}")


def _check(arguments: argparse.Namespace) -> None:
    names: list[str] = arguments.robots
    if arguments.out.exists() and any(arguments.out.iterdir()):
        raise InputError(f"{arguments.out}: it is not empty, and credentials are never overwritten; name a new --out")
    if len(names) > MAX_ROBOTS:
        raise InputError(f"{len(names)} robots, and a fleet has at most {MAX_ROBOTS}")
    for name in names:
        if not is_name(name) or name in (_OPERATOR, ".", ".."):
            raise InputError(f"{name!r} cannot name a robot; use 1 to 40 printable characters, other than `operator`")
        if names.count(name) > 1:
            raise InputError(f"{name} is listed twice; give each robot its own name")
    for word in (*arguments.host, arguments.broker_user):
        if not re.fullmatch(r"[\w.:-]+", word, re.ASCII):
            raise InputError(f"{word!r} is not a plain host or user name; write it like 192.168.1.10 or base.local")
    if not f"{arguments.out}{arguments.broker_folder}{arguments.plugins}".isprintable():
        raise InputError("a folder's name holds a control character; choose another")


def _write_privately(folder: Path, texts: dict[str, str]) -> None:
    previous = os.umask(0o077)
    try:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    finally:
        os.umask(previous)
