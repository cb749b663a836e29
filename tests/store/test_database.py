import os
import sqlite3
import subprocess
import sys

import pytest

from reconciler.core.reasons import FleetError, Reason
from reconciler.host.locks import locked
from reconciler.host.state import StateDir
from reconciler.store import database, doorbell, inbox
from reconciler.work import items
from tests.support.inboxes import Inbox


def titles(state):
    with database.reading(state) as db:
        return [item.title for item in inbox.feed(db, inbox.Filter())]


def test_a_reader_creates_nothing(box):
    assert titles(StateDir(str(box.state))) == []
    assert not box.state_root.exists()


def test_the_file_is_private_versioned_and_in_wal_mode(box):
    fleet = Inbox(box)
    items.push(fleet.owner, "one")
    assert (box.state / "fleet.db").stat().st_mode & 0o777 == 0o600
    with database.reading(fleet.state) as db:
        assert db.execute("SELECT * FROM pragma_journal_mode, pragma_user_version").fetchone() == ("wal", 1)


def test_work_joins_the_callers_transaction(box):
    fleet = Inbox(box)
    with doorbell.Bell(fleet.state, "api/lead") as bell:
        with pytest.raises(KeyError), database.writing(fleet.state):
            items.push(fleet.owner, "api lost")
            raise KeyError
        assert not bell.wait(0)
        with database.writing(fleet.state):
            items.push(fleet.owner, "api kept")
            with pytest.raises(KeyError), database.writing(fleet.state):
                items.push(fleet.owner, "api undone")
                raise KeyError
            assert not bell.wait(0)
        assert bell.wait(0)
        assert not bell.wait(0)
    assert titles(fleet.state) == ["api kept"]


def test_a_writer_killed_before_it_rings_still_wakes_the_waiter(box):
    state = Inbox(box).state
    program = (
        "import os, sys; from reconciler.store import doorbell\n"
        "doorbell.promise(doorbell.StateDir(sys.argv[1]), ['api/lead']); os.kill(os.getpid(), 9)"
    )
    with doorbell.Bell(state, "api/lead") as bell:
        assert box.start([sys.executable, "-c", program, state.path]).wait() == -9
        assert bell.wait(0)
        assert not bell.wait(0)


def test_a_ring_reaches_every_waiter_and_clears_away_dead_ones(box):
    state = Inbox(box).state
    with doorbell.Bell(state, "router") as one, doorbell.Bell(state, "router") as two:
        os.mkfifo(box.state / "bells/router/dead")
        doorbell.ring(state, "router")
        assert one.wait(0) and two.wait(0)
    assert os.listdir(box.state / "bells/router") == []


def test_a_locked_database_is_refused_and_can_still_be_read(box):
    fleet = Inbox(box)
    items.push(fleet.owner, "one")
    other = sqlite3.connect(box.state / "fleet.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(FleetError, match="locked"), database.writing(fleet.state, patience=0.05):
        pass
    assert titles(fleet.state) == ["one"]
    other.close()
    assert items.push(fleet.owner, "two")[0].id == 2


def test_a_writer_waits_for_one_of_ours_even_outside_sqlites_lock(box):
    fleet = Inbox(box)
    refused = pytest.raises(FleetError, match="locked")
    with locked(fleet.state.file("writer.lock")), refused, database.writing(fleet.state, patience=0.05):
        pass


def test_a_full_database_stores_no_part_of_an_item(box):
    fleet = Inbox(box)
    items.push(fleet.owner, "one")
    with database.reading(fleet.state) as db:
        db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(FleetError, match="full") as refused:
        items.push(fleet.owner, "x" * 200_000)
    assert refused.value.problem.reason is Reason.STORE_UNAVAILABLE
    assert titles(fleet.state) == ["one"]


@pytest.mark.parametrize("content", [b"", b"not a database" * 500])
def test_a_damaged_file_is_left_alone_until_it_is_moved_aside(box, content):
    fleet, file = Inbox(box), box.state / "fleet.db"
    file.write_bytes(content)
    with pytest.raises(FleetError, match="is damaged"):
        items.push(fleet.owner, "one")
    assert file.read_bytes() == content
    file.rename(box.state / "aside")
    assert items.push(fleet.owner, "one")[0].id == 1


def test_an_open_connection_follows_a_replaced_file(box):
    fleet = Inbox(box)
    items.push(fleet.owner, "old")
    (box.state / "fleet.db").rename(box.state / "aside")
    items.push(fleet.owner, "new")
    assert titles(fleet.state) == ["new"]
    assert database.check(fleet.state) == []


def test_an_older_file_is_migrated_and_a_newer_one_refused(box, monkeypatch):
    fleet = Inbox(box)
    items.push(fleet.owner, "one")
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", (("UPDATE items SET title = title || '!'",),))
        later.setattr(database, "VERSION", 2)
        assert titles(fleet.state) == titles(fleet.state) == ["one!"]
    with pytest.raises(FleetError) as refused:
        titles(fleet.state)
    assert refused.value.problem.reason is Reason.NEWER_FORMAT


def test_a_write_does_not_load_inspect(tmp_path):
    script = (
        "import sys; from reconciler.store import database\n"
        "with database.writing(database.StateDir(sys.argv[1])): pass\n"
        "print('inspect' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "False\n"
