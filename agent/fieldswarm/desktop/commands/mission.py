import argparse
import math
import secrets
import time
from collections.abc import Collection
from pathlib import Path

from fieldswarm.config.settings import suggest
from fieldswarm.desktop.commands.terminal import ProgressBar, add_broker_arguments, broker_table
from fieldswarm.desktop.operator.commander import Commander
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import ACTIVE, Command, Reply, Status
from fieldswarm.swarm.messages import MAX_RING_POINTS, MAX_ZONES
from fieldswarm.swarm.orders import HALTS

_ACTIONS = {
    "start": "send a mission to every robot that answers",
    "pause": "halt the robots; the mission's clock runs on",
    "resume": "go on after a pause, a power cycle, a fresh battery or a late join",
    "home": "drive back to the start; for the whole fleet, this ends the mission",
    "stop": "halt the robots where they are, and end the mission",
    "keep-out": "close the ground inside a file's polygons to driving",
    "extend": "give the running mission more time",
    "remove": "say that a robot drives no more, which frees all its ground but the place where it lies",
    "status": "say what each robot is doing",
    "export": "write the survey so far as a run folder",
}
_NOTHING_TO_DO = {
    "pause": "no mission is running",
    "resume": "no robot was paused or waiting for it. After `home` for the whole fleet, `start` a new mission",
    "home": "the robots are home, and their mission is over",
    "remove": "that robot had been removed already",
    "keep-out": "that zone had been lifted already",
}
_PREPARATION_S = 3.0
_BRIEF_S = 120.0


def configure(parser: argparse.ArgumentParser) -> None:
    add_broker_arguments(parser)
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        add_broker_arguments(action)
        if name == "start":
            action.add_argument("mission", metavar="MISSION")
            action.add_argument(
                "--removed",
                action="append",
                default=[],
                metavar="ROBOT",
                help="a robot that has been taken away from where it was last heard; may be repeated",
            )
            action.add_argument(
                "--home-here",
                action="store_true",
                default=False,
                help="make each robot's home the place where it stands, in place of its last launch",
            )
        if name in ("pause", "resume", "home"):
            action.add_argument("--robot", action="append", dest="robots", metavar="NAME", help="only this robot")
        if name == "remove":
            action.add_argument("robots", nargs=1, metavar="ROBOT")
            action.add_argument("--wait", action="store_true", default=False, help="until a robot is in range")
        if name == "extend":
            action.add_argument("seconds", type=float, metavar="SECONDS")
        if name == "keep-out":
            action.add_argument("file", type=Path, metavar="FILE", help="it replaces an earlier file of that name")
            action.add_argument("--lift", action="store_true", default=False, help="open this file's zones again")
        if name == "export":
            action.add_argument("--out", type=Path, default=None, metavar="RUN")
            action.add_argument("--data", type=Path, default=None, help="read a robot's data folder, with no broker")
            action.add_argument("--id", default=None, help="with --data, an earlier mission than the last")
            action.add_argument("--method", default=None, metavar="MODULE:CLASS", help="yours, if it draws its own map")


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "export":
        from fieldswarm.desktop.commands.export import export

        return export(arguments)
    if arguments.action == "start":
        return _start(arguments)
    if arguments.action == "keep-out" and not arguments.lift:
        return _keep_out(arguments)
    keys = {"zone": arguments.file.name[:80]} if arguments.action == "keep-out" else {}
    if arguments.action == "extend" and not 0 < keys.setdefault("seconds", arguments.seconds) <= 1e9:
        raise InputError(f"cannot extend by {arguments.seconds:g} s; give a number above 0")
    with Commander(broker_table(arguments)) as commander:
        robots = getattr(arguments, "robots", [])
        if robots and arguments.action != "pause":  # a halt is sent first, and the name checked after
            commander.command("status")
            _check_names(commander, robots)
        # No order that moves a robot may wait, since it would undo a halt that was given meanwhile.
        while arguments.action == "remove" and arguments.wait and not commander.command("status"):
            pass
        failed = _order(commander, commander.compose(arguments.action, robots, **keys))
        _check_names(commander, robots)
        return failed


def _order(commander: Commander, command: Command) -> int:
    """Send it, and say what became of it. Returns 1 unless it was obeyed by all, and did something."""
    replies = commander.deliver(command)
    failed = _report(commander, replies, () if command.action == "remove" else command.robots)
    if command.action in HALTS and command.id not in commander.kept_halts:
        print(f"The broker did not keep this {command.action} for robots that are out of reach; check its access rules")
    elif command.action in HALTS and failed:
        print(f"The broker keeps this {command.action}. A robot that did not answer works on until it next connects")
    elif command.action == "remove" and not replies:
        print("No robot heard it. With `--wait`, it is sent as soon as one is in range")
    elif failed and replies and any(name not in replies for name in list(commander.statuses)):
        print("A robot that is cut off works on, on its own ground, and learns of this only when it is heard again")
    if replies and all(reply.ok and not reply.changed for reply in replies.values()):
        print(f"Nothing changed: {_NOTHING_TO_DO.get(command.action, 'the robots had obeyed it already')}")
        return 1
    return failed


def _check_names(commander: Commander, robots: list[str]) -> None:
    with commander.lock:
        known = {*commander.statuses, *(name for status in commander.statuses.values() for name in status.silent_peers)}
    for name in set(robots) - known:
        raise InputError(f"no robot is named `{name}`; {suggest(name, sorted(known))}")


def _keep_out(arguments: argparse.Namespace) -> int:
    import numpy as np
    import shapely

    from fieldswarm.desktop.formats.boundary import read_keep_out
    from fieldswarm.desktop.operator.console import Console

    with Console(broker_table(arguments)) as console:
        if not any(reply.status.mission for reply in console.command("status").values()):
            raise InputError("no robot with a mission answered; before a start, give the file as `keep_out` in [area]")
        with console.lock:  # the file is read in the area's frame, which the robots have
            if not console.lock.wait_for(lambda: console.fleet.area, _BRIEF_S) or (area := console.fleet.area) is None:
                raise InputError("the robots did not send their mission; check the link, and try again")
        # A long message would hold up heartbeats and a stop, so fine detail gives way to a margin of its size.
        drawn = read_keep_out(arguments.file, area)
        margin_m = area.cell_m / 2
        rings = [np.round(shapely.LinearRing(ring).simplify(margin_m).coords[:-1], 3).tolist() for ring in drawn]
        margin_m *= sum(map(len, rings)) < sum(map(len, drawn))
        if (corners := sum(map(len, rings))) > MAX_RING_POINTS or len(rings) > MAX_ZONES:
            limits = f"{MAX_ZONES:,} and {MAX_RING_POINTS:,} fit; simplify them"
            raise InputError(f"{arguments.file}: it has {len(rings):,} zones with {corners:,} corners, where {limits}")
        command = console.compose("keep-out", zone=arguments.file.name[:80], rings=rings, radius_m=margin_m)
        return _order(console, command)


def _start(arguments: argparse.Namespace) -> int:
    from fieldswarm.desktop.runs.specification import too_short
    from fieldswarm.desktop.scenario import check_site, load_scenario
    from fieldswarm.navigation.grid import InflatedGrid
    from fieldswarm.navigation.vehicle import Vehicle
    from fieldswarm.swarm.log import check_log_size
    from fieldswarm.swarm.start import start_command

    scenario = load_scenario(arguments.mission, rehearsal=False)
    grid = InflatedGrid.of(scenario.area, Vehicle(scenario.mission.fleet).reach_m)
    for warning in check_site(scenario.mission, grid, ()):
        print(f"Warning: {warning}")
    with Commander(broker_table(arguments)) as commander:
        present = commander.command("status")
        if not present:
            return _report(commander, present)
        if busy := [name for name in list(commander.heard_at_s) if commander.statuses[name].state in ACTIVE]:
            raise InputError(f"{', '.join(sorted(busy))}: a mission is still running; `resume` it, or `stop` it first")
        check_log_size(scenario.mission, len(present))
        mission_id = secrets.token_hex(6)
        tickets = {name: reply.status.ticket for name, reply in present.items()}
        payload = start_command(
            scenario.mission,
            scenario.area,
            scenario.earlier,
            mission_id,
            tickets,
            removed=tuple(arguments.removed),
            utc_s=time.time(),
            home_here=arguments.home_here,
        )
        bar = ProgressBar()
        replies = commander.start(mission_id, payload, tickets, lambda share: bar(share, "of the mission sent"))
        bar.end()
        # Whether a robot can really set out shows only once it has unpacked the area and has a pose in it.
        deadline_s = time.monotonic() + _PREPARATION_S
        while time.monotonic() < deadline_s and any(commander.statuses[name].state != "working" for name in replies):
            time.sleep(0.05)
        print(f"mission {mission_id}")
        _say_what_stays({name: commander.statuses[name] for name in replies}, 2 * grid.clearance_m)
        places = [(commander.statuses[name].x_m, commander.statuses[name].y_m) for name in replies]
        starts = [(x_m, y_m) for x_m, y_m in places if x_m is not None and y_m is not None]
        for warning in too_short(scenario.mission, scenario.area, scenario.earlier, starts):
            print(f"Warning: {warning} `extend` adds time.")
        return _report(commander, replies) or any(commander.statuses[name].reason for name in replies)


def _say_what_stays(statuses: dict[str, Status], near_m: float) -> None:
    """From earlier missions, since the mission file does not show it."""
    if zones := sorted({zone for status in statuses.values() for zone in status.zones}):
        print(f"Still closed: {_printable(', '.join(zones))}. `keep-out NAME --lift` opens a zone")
    for name, status in sorted(statuses.items()):
        if status.x_m is None or status.y_m is None or status.home_x_m is None or status.home_y_m is None:
            continue
        away_m = math.hypot(status.x_m - status.home_x_m, status.y_m - status.home_y_m)
        if away_m - status.distance_m > near_m and not status.at_home:
            print(f"{name}: home is its last launch, {away_m:.0f} m away. If you moved it, start with `--home-here`")


def _report(commander: Commander, replies: dict[str, Reply], named: Collection[str] = ()) -> int:
    """Returns 1 unless every robot that may be running, or that was named, has answered and obeyed."""
    gone = {name for reply in replies.values() for name in reply.status.removed} - {*replies, *named}
    with commander.lock:
        statuses = {name: status for name, status in sorted(commander.statuses.items()) if name not in gone}
    for name, status in statuses.items():
        reply = replies.get(name)
        if reply is None:
            place = "" if status.x_m is None else f" at ({status.x_m:.1f}, {status.y_m:.1f})"
            print(f"{name}: NO ANSWER, last known to be {status.state}{place}")
        else:
            print(f"{name}: {_describe(status)}" + (f"; REFUSED: {reply.error}" if reply.error else ""))
    print(f"{len(replies)} of {len(statuses)} robots answered")
    return int(not replies or bool({*statuses, *named} - set(replies)) or not all(r.ok for r in replies.values()))


def _describe(status: Status) -> str:
    parts = [f"{status.state} ({status.reason})" if status.reason else status.state]
    if status.mission:
        parts.append(f"{status.time_s:.0f} s, {status.samples_held} samples")
    if status.at_home is False and status.state in ("done", "stopped") and status.x_m is not None:
        parts.append(f"NOT HOME, at ({status.x_m:.1f}, {status.y_m:.1f})")
    if status.battery_share is not None:
        parts.append(f"battery {status.battery_share:.0%}")
    if status.messages_dropped:
        parts.append(f"{status.messages_dropped} messages dropped")
    return _printable(", ".join([*parts, *status.problems]))


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
