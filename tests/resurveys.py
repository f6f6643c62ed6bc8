"""Pairs of surveys that are cut from real logs."""

from dataclasses import replace
from pathlib import Path

from fieldswarm.config.mission import FleetTable, Mission, MissionTable
from fieldswarm.desktop.formats.logs import read_logs
from fieldswarm.desktop.runs.run import Run
from fieldswarm.mapping.model import Known

SURVEYS = Path(__file__).resolve().parents[2] / "shared/data/surveys"
CAPUTH = SURVEYS / "lake_caputh.csv"


def logged(path):
    found = read_logs([path], None, [])
    mission = Mission(
        mission=MissionTable(duration_s=found.samples.times_s.max(), return_home=False),
        fleet=FleetTable(speed_m_s=1, radius_m=1),
        sensor_tables=found.channels[0],
    )
    return Run(mission, found.area, found.samples, found.samples, {}, from_logs=True, known=Known())


def part(run, rows):
    return replace(run, samples=run.samples.select(rows).by_time())


def lowered(run, by):
    return replace(run, samples=replace(run.samples, values=run.samples.values - by))


def caputh():
    """The whole log, January and March."""
    whole = logged(CAPUTH)
    early = whole.samples.times_s < 40 * 86_400
    return whole, part(whole, early), part(whole, ~early)
