"""A robot's data folder: every mission's start, checkpoint and records, in one SQLite file."""

import secrets
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec

from fieldswarm.core.events import Batch, Checkpoint, Saved
from fieldswarm.errors import InputError
from fieldswarm.swarm.messages import Chunk
from fieldswarm.swarm.records import last_time_s

FORMAT = 3
FILE_NAME = "log.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE identity (log INTEGER NOT NULL);
CREATE TABLE missions (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, start BLOB NOT NULL);
CREATE TABLE checkpoints (mission TEXT PRIMARY KEY, checkpoint TEXT NOT NULL);
CREATE TABLE chunks (
    mission TEXT, robot TEXT, log INTEGER, start INTEGER, last_s REAL NOT NULL, records BLOB NOT NULL,
    PRIMARY KEY (mission, robot, log, start)
) WITHOUT ROWID;
INSERT INTO identity VALUES ({{log}});
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Each stream's last chunk stays, since it says where the numbering goes on.
_FORGET = """
DELETE FROM chunks AS old WHERE mission = ? AND last_s < ?
AND start < (SELECT max(start) FROM chunks WHERE mission = old.mission AND robot = old.robot AND log = old.log)
"""


def _copy_of(path: Path) -> sqlite3.Connection:
    """In memory. SQLite cannot read its write-ahead log in a folder that it may not write to."""
    with tempfile.TemporaryDirectory() as folder:
        for part in (path, *path.parent.glob(f"{path.name}-wal")):
            shutil.copyfile(part, Path(folder, part.name))
        with closing(sqlite3.connect(Path(folder, path.name))) as source:
            source.backup(copy := sqlite3.connect(":memory:"))
    return copy


class Store:
    def __init__(self, folder: Path, *, create: bool = True) -> None:
        """Unless it may `create`, it leaves the folder as it is, and reads a copy."""
        self.path = folder / FILE_NAME
        self._checkpoint: Checkpoint | None = None  # the last that was written
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        elif not self.path.is_file():
            raise InputError(f"{folder}: it has no {FILE_NAME}; give a robot's data folder")
        try:
            self._database = sqlite3.connect(self.path, check_same_thread=False) if create else _copy_of(self.path)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(f"{self.path}: format {version} is from a later release; upgrade fieldswarm")
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if version == 0:
                self._database.executescript(_SCHEMA.format(log=secrets.randbits(32)))
            elif version < FORMAT:
                from fieldswarm.daemon.migration import upgrade

                upgrade(self._database, version)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise self._damaged(error) from error

    def close(self) -> None:
        self._database.close()

    def write(self, batch: Batch) -> str:
        """Returns once the batch is on the disk, or with the reason why it is not."""
        mission = batch.checkpoint.mission
        rows = [(c.mission, c.robot, c.log, c.start, last_time_s(c.records), c.records) for c in batch.chunks]
        try:
            with self._database as database:
                if batch.start is not None:
                    database.execute("INSERT OR IGNORE INTO missions (id, start) VALUES (?, ?)", (mission, batch.start))
                if batch.checkpoint != self._checkpoint:
                    checkpoint = msgspec.json.encode(batch.checkpoint)
                    database.execute("REPLACE INTO checkpoints VALUES (?, ?)", (mission, checkpoint))
                database.executemany("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?)", rows)
                if batch.forget_before_s is not None:
                    database.execute(_FORGET, (mission, batch.forget_before_s))
        except sqlite3.Error as error:
            return str(error)
        self._checkpoint = batch.checkpoint
        return ""

    def read(self, mission: str | None = None) -> Saved:
        """One mission; or by default the last, with the records of the one before."""
        query = self._database.execute
        try:
            with self._database:
                query("BEGIN")
                (log,) = query("SELECT log FROM identity").fetchone()
                missions = tuple(row[0] for row in query("SELECT id FROM missions ORDER BY number"))
                if mission is not None and mission not in missions:
                    raise InputError(f"{self.path}: it has no mission {mission}; use one of {', '.join(missions)}")
                if not missions:
                    return Saved(log)
                key = (mission or missions[-1],)
                start, checkpoint = query(
                    "SELECT start, checkpoint FROM missions, checkpoints WHERE id = ?1 AND mission = ?1", key
                ).fetchone()
                chunks = self._chunks(*key)
                last_chunks = self._chunks(missions[-2]) if mission is None and len(missions) > 1 else ()
            return Saved(log, missions, msgspec.json.decode(checkpoint, type=Checkpoint), start, chunks, last_chunks)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise self._damaged(error) from error

    def _chunks(self, mission: str) -> tuple[Chunk, ...]:
        query = "SELECT robot, log, start, 0, records FROM chunks WHERE mission = ? ORDER BY 1, 2, 3"
        return tuple(Chunk(mission, *row) for row in self._database.execute(query, (mission,)))

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.path}: cannot be read ({error}); check the disk, or move the file aside")
