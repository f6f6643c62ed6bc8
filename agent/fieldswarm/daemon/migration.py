"""Brings a `log.sqlite` of an earlier release up to date, whole or not at all."""

import base64
import math
import sqlite3
import struct
from contextlib import suppress
from typing import Any

import msgspec

from fieldswarm.swarm.messages import Beat, Holding, RelayedHeartbeat
from fieldswarm.swarm.orders import HALTS, Orders
from fieldswarm.swarm.records import RECORD_LAYOUT

_RECORD_1 = struct.Struct("<4dB")
# Records gain a channel and a confidence, and the table `memos` becomes `checkpoints`.
_FROM_1 = """
    UPDATE chunks SET records = new_records(records);
    UPDATE missions SET start = new_start(start);
    ALTER TABLE memos RENAME TO checkpoints;
    ALTER TABLE checkpoints RENAME COLUMN memo TO checkpoint;
    UPDATE checkpoints SET checkpoint = checkpoint_2(checkpoint);
"""
# An order names those that it undoes, where it had a time.
_FROM_2 = "UPDATE checkpoints SET checkpoint = checkpoint_3(checkpoint);"
_ZONE_NAME_LENGTH = 100


def upgrade(database: sqlite3.Connection, version: int) -> None:
    database.create_function("new_records", 1, _records)
    database.create_function("new_start", 1, _start)
    database.create_function("checkpoint_2", 1, _checkpoint_2)
    database.create_function("checkpoint_3", 1, _checkpoint_3)
    steps = "".join((_FROM_1, _FROM_2)[version - 1 :])
    database.executescript(f"BEGIN; {steps} PRAGMA user_version = 3; COMMIT;")


def _records(raw: bytes) -> bytes:
    return b"".join(RECORD_LAYOUT.pack(*numbers, math.nan, 0, kind) for *numbers, kind in _RECORD_1.iter_unpack(raw))


def _start(payload: bytes) -> bytes:
    with suppress(ValueError, struct.error):  # one damaged start must not shut the other missions in
        start = msgspec.json.decode(payload)
        earlier = {name: _records(base64.b64decode(raw)) for name, raw in start.get("earlier", {}).items()}
        return msgspec.json.encode(start | {"earlier": earlier})
    return payload


def _checkpoint_2(text: bytes) -> bytes:
    memo = msgspec.json.decode(text)
    paused, at_s, homing, stopped = memo["orders"]
    orders = [("home", "", 0.0, "", 0.0)] * homing
    orders += [("pause", "", at_s + 1e-3, "", 0.0)] * paused
    orders += [("stop", "", at_s + 1e-3, "", 0.0)] * stopped
    silent = [_relayed(*witness[1:]) for witness in memo["silent_peers"]]
    changes = {"orders": orders, "silent_peers": silent, "heard_peers": memo.get("placed_peers", ())}
    return msgspec.json.encode(memo | changes)


def _checkpoint_3(text: bytes) -> bytes:
    checkpoint = msgspec.json.decode(text)
    orders = Orders("")
    # Of two orders with one time, the halt won.
    for action, robot, at_s, name, seconds in sorted(checkpoint["orders"], key=lambda old: (old[2], old[0] in HALTS)):
        orders.merge([orders.make(action, robot, name or str(at_s), seconds)])
    for *_, beat in checkpoint.get("silent_peers", ()):
        beat[1 + Beat.__struct_fields__.index("orders")] = ()  # after its tag; a silent peer's orders are never read
    for zone in checkpoint.get("zones", ()):
        zone[0] = zone[0][:_ZONE_NAME_LENGTH]  # a longer one was stored, and could not be read again
    return msgspec.json.encode(checkpoint | {"orders": orders.all})


def _relayed(mission: str, robot: str, beat: list[Any]) -> RelayedHeartbeat:
    _, its_mission, boot, number, linked, time_s, _, stance = beat[:8]
    claim, _, token, _, reach_m, heading_rad, home = stance[:7]
    holding = Holding(token=token, path=claim, reach_m=reach_m, heading_rad=heading_rad, home=home)
    return RelayedHeartbeat(mission, robot, Beat(its_mission, boot, number, linked, holding, time_s=time_s))
