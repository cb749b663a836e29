"""Opening `fleet.db`, and the transactions in which everything is read and written.

Each thread keeps one connection. A `writing` or `reading` block inside a `writing` block joins it, so any work
functions can be combined into one atomic step. Whatever SQLite raises leaves a block as a FleetError with a fix.
"""

import os
import sqlite3
from _thread import _local
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from reconciler.core.reasons import FleetError, Reason
from reconciler.host import state as files
from reconciler.host.locks import locked
from reconciler.host.state import StateDir
from reconciler.store import doorbell

MIGRATIONS: tuple[tuple[str, ...], ...] = ()
"""The statements that lead from version 1 to 2, from 2 to 3, and so on. `schema/` stays at version 1."""
VERSION = 1 + len(MIGRATIONS)
PATIENCE = 15.0
"""Seconds to wait for another writer."""

_open = _local()


class Database(sqlite3.Connection):
    identity: tuple[str, int] | None = None
    """The path and inode that it was opened on. None for the empty stand-in that readers get when there is no file."""
    bells: set[str] | None = None
    """Set during a write."""

    def ring(self, stream: str) -> None:
        """Wake the stream's waiters once this transaction has been committed."""
        assert self.bells is not None, "only a write can ring"
        self.bells.add(stream)


def path(state: StateDir) -> str:
    return state.file("fleet.db")


def exists(state: StateDir) -> bool:
    return os.path.exists(path(state))


@contextmanager
def reading(state: StateDir) -> Iterator[Database]:
    """One consistent view. With no database it is a view of empty tables, and nothing is created."""
    with _explained(state):
        db = _connection(state, create=False)
        if db.in_transaction:
            yield db
            return
        db.execute("BEGIN")
        try:
            yield db
        finally:
            db.rollback()


@contextmanager
def writing(state: StateDir, patience: float = PATIENCE) -> Iterator[Database]:
    """All of the block is stored, durably, or none of it. Other writers wait, so run no program inside it."""
    with _explained(state):
        db = _connection(state, create=True)
        with _savepoint(db) if db.bells is not None else _transaction(state, db, patience):
            yield db


def check(state: StateDir) -> list[str]:
    """What SQLite finds wrong with the file. It reads all of it."""
    with reading(state) as db:
        return [finding for (finding,) in db.execute("PRAGMA quick_check(10)") if finding != "ok"]


def release() -> None:
    """Close this thread's connection. The next block opens a new one."""
    if db := vars(_open).pop("db", None):
        db.close()


@contextmanager
def _transaction(state: StateDir, db: Database, patience: float) -> Iterator[None]:
    """Writers queue on a lock of our own, which also covers the checkpoint that may follow a commit.

    Before 3.51.3, SQLite can lose commits when a checkpoint begins beside another writer. And its own pauses grow to
    100 ms, so among busy writers the one that has waited longest would try least.
    """
    with ExitStack() as afterwards, locked(state.file("writer.lock"), patience, lambda: _kept_locked(state)):
        db.execute(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
        db.execute("BEGIN IMMEDIATE")
        db.bells, before = set(), db.total_changes
        try:
            yield
            if db.total_changes != before:
                db.ring(doorbell.EVERYTHING)
            # Not `enter_context`, which loads `inspect`: almost 1 MiB in each listener.
            afterwards.callback(doorbell.promise(state, db.bells))
            db.commit()
        finally:
            db.bells = None
            db.rollback()


@contextmanager
def _savepoint(db: Database) -> Iterator[None]:
    # A full disk makes SQLite roll everything back. A caller that carries on must not store half of its work.
    if not db.in_transaction:
        raise sqlite3.OperationalError("the transaction was rolled back")
    db.execute("SAVEPOINT joined")
    try:
        yield
    except BaseException:
        if db.in_transaction:
            db.execute("ROLLBACK TO joined")
        raise
    finally:
        if db.in_transaction:
            db.execute("RELEASE joined")


def _connection(state: StateDir, create: bool) -> Database:
    kept: Database | None = getattr(_open, "db", None)
    if kept is not None and (kept.in_transaction or kept.bells is not None):
        assert kept.bells is not None or not create, "a write cannot begin inside a read"
        return kept
    if create and not exists(state):
        _create(state)
    # A long-lived process must notice that a damaged file has been moved aside.
    identity = (path(state), os.stat(path(state)).st_ino) if exists(state) else None
    if kept is None or kept.identity != identity:
        release()
        kept = _open.db = _connect(path(state)) if identity else _with_schema(":memory:")
        kept.identity = identity
    _migrate(state, kept)
    return kept


def _connect(file: str) -> Database:
    db = sqlite3.connect(file, timeout=PATIENCE, isolation_level=None, factory=Database)
    db.execute("PRAGMA synchronous = FULL")
    # Every listener keeps a connection, and the kernel caches the file once for them all.
    db.execute("PRAGMA cache_size = -128")
    db.execute("PRAGMA journal_size_limit = 4194304")
    db.create_function("folded", 1, str.lower, deterministic=True)
    return db


def _with_schema(file: str) -> Database:
    folder = f"{os.path.dirname(__file__)}/schema"
    areas = []
    for name in sorted(os.listdir(folder), key=lambda name: (name != "inbox.sql", name)):
        with open(f"{folder}/{name}", encoding="utf-8") as area:
            areas.append(area.read())
    db = _connect(file)
    db.executescript("\n".join(["BEGIN;", *areas, "PRAGMA user_version = 1; COMMIT;"]))
    return db


def _create(state: StateDir) -> None:
    """Build it aside and rename it, so that nobody ever sees a database with half of its tables."""
    state.create()
    file, scratch = path(state), state.file(".fleet.db.new")
    with locked(state.file("locks/database"), PATIENCE), files.writing(file):
        if exists(state):
            return
        for leftover in (scratch, f"{scratch}-journal", f"{file}-shm"):
            with suppress(FileNotFoundError):
                os.unlink(leftover)
        # The log of a database that was moved away may hold its last commits, and must not be read as this one's.
        with suppress(FileNotFoundError):
            os.rename(f"{file}-wal", f"{file}-wal.{os.urandom(4).hex()}.old")
        os.close(os.open(scratch, os.O_WRONLY | os.O_CREAT, 0o600))
        with closing(_with_schema(scratch)) as db:
            db.execute("PRAGMA journal_mode = WAL")
        os.rename(scratch, file)


def _version(db: Database) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(state: StateDir, db: Database) -> None:
    found = _version(db)
    if found > VERSION:
        raise FleetError(Reason.NEWER_FORMAT, f"{path(state)} was written by a newer fleet", "Upgrade fleet.")
    if found < 1:
        raise _damaged(state, "it has none of our tables")
    if found < VERSION:
        with _transaction(state, db, PATIENCE):
            for statements in MIGRATIONS[_version(db) - 1 :]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {VERSION}")


@contextmanager
def _explained(state: StateDir) -> Iterator[None]:
    try:
        yield
    except sqlite3.IntegrityError, sqlite3.ProgrammingError:
        raise
    except sqlite3.DatabaseError as error:
        kept = getattr(_open, "db", None)
        if kept is not None and not kept.in_transaction and kept.bells is None:
            release()
        raise _refusal(state, error) from error


def _refusal(state: StateDir, error: sqlite3.DatabaseError) -> FleetError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return _damaged(state, str(error))
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return _kept_locked(state)
    return FleetError(
        Reason.STORE_UNAVAILABLE,
        f"cannot use {path(state)}: {error}",
        "Free some space, correct the permissions or raise the limit on open files. Nothing was changed.",
    )


def _kept_locked(state: StateDir) -> FleetError:
    return FleetError(
        Reason.STORE_UNAVAILABLE,
        f"another process keeps {path(state)} locked",
        "Let it finish, or continue it if it is suspended, and try again. Nothing was changed.",
    )


def _damaged(state: StateDir, why: str) -> FleetError:
    return FleetError(
        Reason.STORE_UNAVAILABLE,
        f"{path(state)} is damaged: {why}",
        "Restore a backup, or move the file aside to begin an empty inbox. Running units are not affected.",
    )
