import sqlite3

import pytest

from fieldswarm import InputError
from fieldswarm.core.events import Batch, Checkpoint
from fieldswarm.daemon.store import Store
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import Chunk
from fieldswarm.swarm.records import RECORD_LAYOUT


def batch(mission, numbers, forget_before_s=None):
    chunks = [Chunk(mission, "ada", 1, n, 0, RECORD_LAYOUT.pack(n, 0, 0, n, 1, 0, 0)) for n in numbers]
    return Batch(Checkpoint(mission, "boot", 0.0, (), False, False, (1.0, 2.0), ()), b"start", chunks, forget_before_s)


def test_every_mission_stays_readable(tmp_path):
    store = Store(tmp_path)
    assert store.write(batch("first", range(3))) == store.write(batch("second", range(12))) == ""
    again = Store(tmp_path, create=False)
    assert again.read() == store.read() and again.read().missions_run == ("first", "second")
    assert again.read().chunks == tuple(batch("second", range(12)).chunks)
    assert len(again.read("first").chunks) == 3


def test_forgetting_keeps_the_numbering(tmp_path):
    store = Store(tmp_path)
    store.write(batch("m", range(10), forget_before_s=100))
    assert Log.restore("m", store.read().chunks).digest().logs == (("ada", 1, 10),)
    assert len(store.read().chunks) == 1


def test_a_full_disk_is_reported_and_damages_nothing(tmp_path):
    store = Store(tmp_path)
    store.write(batch("m", range(5)))
    store._database.execute("PRAGMA max_page_count = 1")
    assert "full" in store.write(batch("m", range(5, 5000)))
    assert len(store.read().chunks) == 5


def test_a_later_format_or_a_foreign_file_is_refused_untouched(tmp_path):
    Store(tmp_path).close()
    database = sqlite3.connect(tmp_path / "log.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(InputError, match="later release"):
        Store(tmp_path)
    (tmp_path / "log.sqlite").write_text("not a database, but somebody's notes")
    with pytest.raises(InputError, match="cannot be read"):
        Store(tmp_path)
    assert (tmp_path / "log.sqlite").read_text().endswith("notes")
