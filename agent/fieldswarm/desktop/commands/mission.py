import argparse
import secrets
import time
from pathlib import Path

from fieldswarm.desktop.commands.brokers import add_broker_arguments, broker_table
from fieldswarm.desktop.operator.commander import Commander
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import ACTIVE, Reply, Status

_ACTIONS = {
    "start": "send a mission to every robot that answers",
    "pause": "halt the robots; the mission's clock runs on",
    "resume": "go on after a pause, a power cycle or a late join",
    "home": "end the mission by driving back",
    "stop": "halt the robots where they are, and end the mission",
    "status": "say what each robot is doing",
    "export": "write the survey so far as a run folder",
}
_PREPARATION_S = 3.0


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
        if name == "export":
            action.add_argument("--out", type=Path, default=None, metavar="RUN")
            action.add_argument("--data", type=Path, default=None, help="read a robot's data folder, with no broker")
            action.add_argument("--id", default=None, help="with --data, an earlier mission than the last")


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "export":
        from fieldswarm.desktop.commands.export import export

        return export(arguments)
    if arguments.action == "start":
        return _start(arguments)
    with Commander(broker_table(arguments)) as commander:
        return _report(commander, commander.command(arguments.action))


def _start(arguments: argparse.Namespace) -> int:
    from fieldswarm.desktop.scenario import load_scenario
    from fieldswarm.swarm.log import check_log_size
    from fieldswarm.swarm.start import start_command

    scenario = load_scenario(arguments.mission, rehearsal=False)
    with Commander(broker_table(arguments)) as commander:
        present = commander.command("status")
        if not present:
            return _report(commander, present)
        if busy := [name for name, status in list(commander.statuses.items()) if status.state in ACTIVE]:
            raise InputError(f"{', '.join(sorted(busy))}: a mission is still running; `resume` it, or `stop` it first")
        check_log_size(scenario.mission, len(present))
        mission_id, tickets = secrets.token_hex(6), {name: reply.status.ticket for name, reply in present.items()}
        removed = tuple(arguments.removed)
        payload = start_command(scenario.mission, scenario.area, scenario.earlier, mission_id, tickets, removed=removed)
        replies = commander.send(mission_id, payload, tickets)
        # Whether a robot can really set out shows only once it has unpacked the area and has a pose in it.
        deadline_s = time.monotonic() + _PREPARATION_S
        while time.monotonic() < deadline_s and any(commander.statuses[name].state != "working" for name in replies):
            time.sleep(0.05)
        print(f"mission {mission_id}")
        return _report(commander, replies) or any(commander.statuses[name].reason for name in replies)


def _report(commander: Commander, replies: dict[str, Reply]) -> int:
    """Returns 1 unless every robot that may be running has answered and obeyed."""
    with commander.lock:
        statuses = dict(sorted(commander.statuses.items()))
    for name, status in statuses.items():
        reply = replies.get(name)
        if reply is None:
            print(f"{name}: NO ANSWER, last known to be {status.state}")
        else:
            print(f"{name}: {_describe(status)}" + (f"; REFUSED: {reply.error}" if reply.error else ""))
    if replies and len(replies) < len(statuses):
        print("A robot that is cut off may still drive home when its time is up; only its peers keep off its way")
    print(f"{len(replies)} of {len(statuses)} robots answered")
    return int(not replies or len(replies) < len(statuses) or not all(reply.ok for reply in replies.values()))


def _describe(status: Status) -> str:
    parts = [f"{status.state} ({status.reason})" if status.reason else status.state]
    if status.mission:
        parts.append(f"{status.time_s:.0f} s, {status.samples_held} samples")
    if status.battery_share is not None:
        parts.append(f"battery {status.battery_share:.0%}")
    if status.messages_dropped:
        parts.append(f"{status.messages_dropped} messages dropped")
    return "".join(filter(str.isprintable, ", ".join([*parts, *status.problems])))
