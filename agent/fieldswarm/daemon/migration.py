"""Brings a `log.sqlite` of an earlier release up to date, whole or not at all."""

import base64
import math
import sqlite3
import struct
from contextlib import suppress
from typing import Any

import msgspec

from fieldswarm.core.events import Checkpoint
from fieldswarm.swarm.messages import Beat, Holding, Order, RelayedHeartbeat
from fieldswarm.swarm.records import RECORD_LAYOUT

_RECORD_1 = struct.Struct("<4dB")


def from_format_1(database: sqlite3.Connection) -> None:
    """Records gain a channel and a confidence, and the table `memos` becomes `checkpoints`."""
    for name, function in (("new_records", _records), ("new_start", _start), ("new_checkpoint", _checkpoint)):
        database.create_function(name, 1, function)
    database.executescript("""
        BEGIN;
        UPDATE chunks SET records = new_records(records);
        UPDATE missions SET start = new_start(start);
        ALTER TABLE memos RENAME TO checkpoints;
        ALTER TABLE checkpoints RENAME COLUMN memo TO checkpoint;
        UPDATE checkpoints SET checkpoint = new_checkpoint(checkpoint);
        PRAGMA user_version = 2;
        COMMIT;
    """)


def _records(raw: bytes) -> bytes:
    return b"".join(RECORD_LAYOUT.pack(*numbers, math.nan, 0, kind) for *numbers, kind in _RECORD_1.iter_unpack(raw))


def _start(payload: bytes) -> bytes:
    with suppress(ValueError, struct.error):  # one damaged start must not shut the other missions in
        start = msgspec.json.decode(payload)
        earlier = {name: _records(base64.b64decode(raw)) for name, raw in start.get("earlier", {}).items()}
        return msgspec.json.encode(start | {"earlier": earlier})
    return payload


def _checkpoint(text: bytes) -> bytes:
    memo = msgspec.json.decode(text)
    paused, at_s, homing, stopped = memo["orders"]
    orders = [Order("home", "", 0.0)] * homing + [Order("pause", "", at_s + 1e-3)] * paused
    orders += [Order("stop", "", at_s + 1e-3)] * stopped
    silent = tuple(_relayed(*witness[1:]) for witness in memo["silent_peers"])
    head = memo["mission"], memo["machine_boot"], memo["clock_offset_s"], tuple(orders)
    standing = memo["awaits_resume"], memo["finished"], memo["home"]
    return msgspec.json.encode(Checkpoint(*head, *standing, silent, tuple(memo.get("placed_peers", ()))))


def _relayed(mission: str, robot: str, beat: list[Any]) -> RelayedHeartbeat:
    _, its_mission, boot, number, linked, time_s, _, stance = beat[:8]
    claim, _, token, _, reach_m, heading_rad, home = stance[:7]
    holding = Holding(token=token, path=claim, reach_m=reach_m, heading_rad=heading_rad, home=home)
    return RelayedHeartbeat(mission, robot, Beat(its_mission, boot, number, linked, holding, time_s=time_s))
