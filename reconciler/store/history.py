"""The table of what was done to which unit."""

from collections.abc import Iterable, Sequence

from reconciler.core.frozen import asdict
from reconciler.core.history import Deed
from reconciler.store.database import Database

KEPT = 20_000


def add(db: Database, deeds: Iterable[Deed]) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO history (at, unit, action, reason, message, revision, pid)"
        " VALUES (:at, :unit, :action, :reason, :message, :revision, :pid)",
        map(asdict, deeds),
    )
    db.execute("DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (KEPT,))


def latest(db: Database, unit: str | None, projects: Sequence[str], limit: int) -> list[Deed]:
    """Oldest first."""
    conditions, values = ["1"], list[object]()
    if unit:
        conditions.append("unit = ?")
        values.append(unit)
    if projects:
        conditions.append(f"substr(unit, 1, instr(unit, '/') - 1) IN ({', '.join('?' * len(projects))})")
        values += projects
    rows = db.execute(
        "SELECT at, unit, action, reason, message, revision, pid FROM history"
        f" WHERE {' AND '.join(conditions)} ORDER BY id DESC LIMIT ?",
        (*values, min(limit, KEPT)),
    )
    return [Deed(*row) for row in rows][::-1]
