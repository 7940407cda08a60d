import sqlite3
from contextlib import closing

import pytest

from device_agent.errors import PeerhailError
from device_agent.store import database as module
from device_agent.store.database import Database
from device_agent.store.shelf import Shelf


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "state.db")


def on_disk(path):
    with closing(sqlite3.connect(path)) as other:
        return [key for (key,) in other.execute("SELECT key FROM records")]


async def test_nothing_is_called_back_before_it_is_on_disk(path):
    with closing(Database(path)) as database:
        Shelf(database, "kind", int)["key"] = 1
        seen = []
        database.after_commit(lambda: seen.append(on_disk(path)))
        assert (seen, on_disk(path)) == ([], [])
        await database.durable()
        assert seen == [["key"]]


async def test_a_full_disk_is_a_clear_error_and_undoes_the_whole_step(path):
    with closing(Database(path)) as database:
        shelf = Shelf(database, "kind", str)
        shelf["kept"] = "yes"
        await database.durable()
        database.rows(f"PRAGMA max_page_count = {database.value('PRAGMA page_count')}")
        shelf["same step"] = "no"
        called = []
        database.after_commit(lambda: called.append(1))
        with pytest.raises(PeerhailError, match="disk is full"):
            shelf["large"] = "x" * 100_000
        shelf["later"] = "yes"
        await database.durable()
        assert (sorted(shelf), on_disk(path), called) == (["kept", "later"], ["kept", "later"], [])


async def test_a_migration_runs_once_and_whole_or_not_at_all(path, monkeypatch):
    with closing(Database(path)) as database:
        Shelf(database, "kind", int)["key"] = 1
    released = module._migrations()
    monkeypatch.setattr(module, "_migrations", lambda: [*released, "DELETE FROM records; SELECT nonsense()"])
    with pytest.raises(PeerhailError, match="nonsense"):
        Database(path)
    assert on_disk(path) == ["key"]
    monkeypatch.setattr(module, "_migrations", lambda: [*released, "UPDATE records SET key = key || '!'"])
    Database(path).close()
    Database(path).close()
    assert on_disk(path) == ["key!"]
    monkeypatch.undo()
    with pytest.raises(PeerhailError, match="newer peerhail"):
        Database(path)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (file := tmp_path / "state.db").write_bytes(b"not a database" * 100)
    with pytest.raises(PeerhailError, match=r"state\.db"):
        Database(str(file))
    assert file.read_bytes() == b"not a database" * 100
