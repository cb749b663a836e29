"""What is stored of the items that workers do, and of the edges between items."""

import json
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from reconciler.core.reasons import Problem, Reason
from reconciler.store.database import Database
from reconciler.store.inbox import ITEM_COLUMNS, Item, Status, item_from
lazy from reconciler.core.graph import in_order


class Hold(StrEnum):
    """Why no worker may run. A hold on a task that has one asks the dispatcher to stop it."""

    CANCELLED = "cancelled"
    PARKED = "parked"
    STUCK = "stuck"
    """On something that another attempt would not cure, such as a conflict."""
    EXHAUSTED = "exhausted"
    PLANNED = "planned"
    """A plan that waits for approval."""
    PROPOSED = "proposed"
    """A task of such a plan."""
    FANNED_OUT = "fanned-out"


class Stage(StrEnum):
    """Where it stands in `on_exhaust: research`."""

    WORK = "work"
    DIAGNOSIS = "diagnosis"
    LAST_TRY = "last-try"


class Task(NamedTuple):
    item: Item
    writes: tuple[str, ...]
    hold: Hold | None
    stage: Stage
    brief: str
    family: int | None
    """The item of which this is one attempt among several."""
    unmet: int
    spent: int
    """Attempts."""
    slot: int | None
    """Its worker's entry in the ledger, from the decision to start one until that one has reported."""
    run: str | None
    """The run that took the slot. Only that run may report."""
    deadline: float | None
    """Of that run, on the monotonic clock."""
    conversation: str | None
    """JSON, for the next worker to resume."""
    report: str | None
    """The agent's report, while only `verify` is left to do."""
    heard: int
    """The last event of the thread that an agent was given."""
    head: str | None
    """The commit at which its last worker ended."""
    verified: str | None
    """The last commit that passed `verify`."""

    @property
    def id(self) -> int:
        return self.item.id

    @property
    def live(self) -> bool:
        return self.slot is not None

    @property
    def parked(self) -> bool:
        return self.hold is Hold.PARKED

    @property
    def called_off(self) -> bool:
        """No worker may start, and one that runs must stop."""
        return self.hold is not None or self.item.closed


_SELECT = f"SELECT {', '.join(Task._fields[1:])}, {ITEM_COLUMNS} FROM"
_QUEUED = (
    "items INDEXED BY items_queued CROSS JOIN tasks ON item = id WHERE assignee = 'dispatcher' AND status = 'open'"
)
# A dependency that someone closed under its worker is not whole until that worker has committed what it left.
_READY = """unmet = 0 AND hold IS NULL AND slot IS NULL AND NOT EXISTS (
    SELECT 1 FROM edges JOIN tasks AS earlier ON earlier.item = dependency
    WHERE edges.item = id AND earlier.slot IS NOT NULL)"""


def _tasks(rows: Iterable[Sequence[Any]]) -> Iterator[Task]:
    own = len(Task._fields) - 1
    for row in rows:
        yield Task(item_from(row[own:]), tuple(json.loads(row[0])), row[1] and Hold(row[1]), Stage(row[2]), *row[3:own])


def _select(db: Database, where: str, *values: object) -> list[Task]:
    return list(
        _tasks(db.execute(f"{_SELECT} tasks CROSS JOIN items ON id = item WHERE {where} ORDER BY item", values))
    )


def get(db: Database, item: int) -> Task | None:
    return next(iter(_select(db, "item = ?", item)), None)


def live(db: Database) -> list[Task]:
    return _select(db, "slot IS NOT NULL")


def stuck(db: Database) -> list[tuple[int, str, str]]:
    """The id, project and status line of each."""
    query = (
        "SELECT id, project, status_line FROM tasks CROSS JOIN items ON id = item WHERE hold = 'stuck' ORDER BY item"
    )
    return db.execute(query).fetchall()


def family(db: Database, item: int) -> list[Task]:
    return _select(db, "family = ?", item)


def proposed_by(db: Database, plan: int) -> list[Task]:
    return _select(db, "item IN (SELECT id FROM items WHERE parent = ?) AND hold = ?", plan, Hold.PROPOSED)


def update(db: Database, item: int, **columns: object) -> None:
    """It makes the row if there is none."""
    db.execute("INSERT OR IGNORE INTO tasks (item) VALUES (?)", [item])
    if columns:
        values = [json.dumps(value) if isinstance(value, tuple) else value for value in columns.values()]
        db.execute(f"UPDATE tasks SET {', '.join(f'{name} = ?' for name in columns)} WHERE item = ?", [*values, item])


def details(db: Database, item: int) -> dict[str, Any]:
    """What `show` adds to any item."""
    task = get(db, item)
    return {
        "after": dependencies(db, item),
        "writes": list(task.writes) if task else [],
        "attempts": task.spent if task else 0,
        "hold": task and task.hold,
        "commit": task and task.head,
        "verified": bool(task and task.verified and task.verified == task.head),
    }


def queues(db: Database) -> dict[tuple[str, str], int]:
    """How many items wait for a worker, by project and type."""
    rows = db.execute(
        "SELECT project, type, count(*) FROM items INDEXED BY items_queued"
        " WHERE assignee = 'dispatcher' AND status = 'open' GROUP BY project, type"
    )
    return {(project, type): count for project, type, count in rows}


def queued(db: Database, project: str, type: str, ready: bool = True) -> Iterator[Task]:
    """The tasks that nothing of their own holds back, or else the others, best first. Rows are read as needed."""
    where = f"project = ? AND type = ? AND {'' if ready else 'NOT '}({_READY})"
    query = f"{_SELECT} {_QUEUED} AND {where} ORDER BY priority DESC, id"
    # Of most queues only the head is wanted, and a statement that is left open must be compiled anew for the next.
    if head := db.execute(f"{query} LIMIT 1", [project, type]).fetchall():
        yield from _tasks(head)
        yield from _tasks(db.execute(f"{query} LIMIT -1 OFFSET 1", [project, type]))


def add_edge(db: Database, item: int, dependency: int) -> bool:
    """Whether it is new."""
    update(db, item)
    return bool(db.execute("INSERT OR IGNORE INTO edges VALUES (?, ?)", [item, dependency]).rowcount)


def remove_edge(db: Database, item: int, dependency: int) -> bool:
    """Whether it was there."""
    return bool(db.execute("DELETE FROM edges WHERE item = ? AND dependency = ?", [item, dependency]).rowcount)


def dependencies(db: Database, item: int) -> list[int]:
    return [number for (number,) in db.execute("SELECT dependency FROM edges WHERE item = ? ORDER BY 1", [item])]


def dependents(db: Database, item: int) -> list[int]:
    return [number for (number,) in db.execute("SELECT item FROM edges WHERE dependency = ? ORDER BY 1", [item])]


def unmet(db: Database, item: int) -> dict[int, Status]:
    query = "SELECT id, status FROM edges JOIN items ON id = dependency WHERE item = ? AND status != 'done' ORDER BY id"
    return {number: Status(status) for number, status in db.execute(query, [item])}


def ancestors(db: Database, item: int) -> list[int]:
    """All that it depends on, each behind its own dependencies."""
    after = {item: dependencies(db, item)}
    queue = list(after[item])
    for number in queue:
        if number not in after:
            after[number] = dependencies(db, number)
            queue += after[number]
    return in_order(after)[:-1]


def in_graphs(db: Database, projects: Sequence[str], closed: bool, limit: int = -1) -> list[int]:
    """The items that are a worker's or have an edge: all, newest first, or the unfinished, those under way first."""
    order = "id DESC" if closed else "status = 'open', id"
    wanted = "1" if closed else "status IN ('open', 'working', 'blocked')"
    query = f"""SELECT id FROM items WHERE {wanted} AND (? OR project IN (SELECT value FROM json_each(?)))
        AND (EXISTS (SELECT 1 FROM tasks WHERE item = id) OR EXISTS (SELECT 1 FROM edges WHERE dependency = id))
        ORDER BY {order} LIMIT ?"""
    return [number for (number,) in db.execute(query, [not projects, json.dumps(list(projects)), limit])]


def connected(db: Database, items: Sequence[int], limit: int = -1) -> dict[int, list[int]]:
    """These items and all that edges join them to, each with its dependencies, in the order of their ids.

    With a `limit`, the nearest are kept, and their dependencies may be missing.
    """
    query = """WITH RECURSIVE joined (id) AS (
            SELECT value FROM json_each(?)
            UNION SELECT dependency FROM edges JOIN joined ON item = id
            UNION SELECT item FROM edges JOIN joined ON dependency = id LIMIT ?)
        SELECT id, dependency FROM joined LEFT JOIN edges ON item = id ORDER BY id, dependency"""
    after: dict[int, list[int]] = {}
    for number, dependency in db.execute(query, [json.dumps(list(items)), limit]):
        after.setdefault(number, []).extend([dependency] if dependency else [])
    return after


def rota(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT project, served FROM rota"))


def serve(db: Database, project: str) -> None:
    db.execute("REPLACE INTO rota SELECT ?, coalesce(max(served), 0) + 1 FROM rota", [project])


def pause(db: Database, account: str, until: float, why: Problem) -> None:
    db.execute("REPLACE INTO pauses VALUES (?, ?, ?, ?, ?)", [account, until, why.reason, why.message, why.fix])


def pauses(db: Database, now: float) -> dict[str, tuple[float, Problem]]:
    rows = db.execute("SELECT account, until, reason, message, fix FROM pauses WHERE until > ?", [now])
    return {account: (until, Problem(Reason(reason), message, fix)) for account, until, reason, message, fix in rows}


def end_pauses(db: Database) -> None:
    db.execute("DELETE FROM pauses")
