"""`mission export`: a run folder from the fleet, or from one robot's data folder."""

import argparse
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.store import Store
from fieldswarm.desktop.commands.terminal import announce, broker_table
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.operator.gaps import with_gaps
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.folder import new_run_folder
from fieldswarm.desktop.runs.run import Run, run_from_log
from fieldswarm.desktop.scenario import load_method
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import parse_json
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import MalformedError
from fieldswarm.swarm.orders import extension_s
from fieldswarm.swarm.start import Start

_STALL_S = 20.0


def export(arguments: argparse.Namespace) -> int:
    if arguments.id and not arguments.data:
        raise InputError("robots serve only their last mission; for --id, copy a data folder and give --data")
    if arguments.out is not None:
        new_run_folder(arguments.out, "")
    run = _from_disk(arguments.data, arguments.id) if arguments.data else _from_fleet(broker_table(arguments))
    if (table := run.mission.mission).method == arguments.method:
        load_method(run.mission, Path())
    elif arguments.method:
        raise InputError(
            f"the mission ran `{table.method}`, not `{arguments.method}`; correct --method, or leave it out"
        )
    folder = new_run_folder(arguments.out, "export")
    announce(write_run(run, folder), folder)
    return 0


def _from_disk(data: Path, mission: str | None) -> Run:
    with closing(Store(data, create=False)) as store:
        saved = store.read(mission)
    if saved.checkpoint is None:
        raise InputError(f"{data}: this robot has run no mission; try another robot's folder")
    try:
        start = parse_json(saved.start, Start)
        log = Log.restore(saved.checkpoint.mission, saved.chunks)
        run = run_from_log(start, start.area.unpack(), log, {}, extension_s(saved.checkpoint.orders))
    except MalformedError as error:
        raise InputError(
            f"{data}: the stored mission is damaged ({error}); export from another robot, which has the same samples"
        ) from error
    run = with_gaps(run, start, log, [name for name, log_id in log.streams if log_id == saved.log])
    if saved.checkpoint.finished:
        return run
    return replace(run, warnings=(*run.warnings, "This robot had not seen the mission end, so others may hold more."))


def _from_fleet(table: BrokerTable) -> Run:
    with Console(table) as console:
        replies = console.command("status")
        if not any(reply.status.mission for reply in replies.values()):
            raise InputError("no robot with a mission answered; check --broker, or copy a data folder and use --data")
        progress = -1
        progress_at_s = time.monotonic()
        with console.lock:
            while True:
                fleet = console.fleet
                crew = {name for name, reply in replies.items() if reply.status.mission == fleet.mission_id}
                stalled = time.monotonic() - progress_at_s > _STALL_S
                if fleet.complete and (stalled or crew <= fleet.first_digests.keys()):
                    break
                if stalled:
                    raise InputError("the robots stopped sending before the survey was whole; run the export again")
                if fleet.log.records_held > progress and not fleet.complete:
                    progress = fleet.log.records_held
                    progress_at_s = time.monotonic()
                console.lock.wait(0.2)
        run = console.run_so_far()
    assert run is not None and fleet.start is not None
    return with_gaps(run, fleet.start, fleet.log, fleet.first_digests)
