"""The edges between items: changing them, and seeing the graph that they make."""

from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.core import graph
from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.report import SCHEMA
from reconciler.store import database, inbox, tasks
from reconciler.store.inbox import Item
from reconciler.store.tasks import Hold
from reconciler.work import routing
from reconciler.work.caller import Caller
from reconciler.work.task_status import refresh
from reconciler.work.threads import post, require, require_live


class Graph(Frozen):
    items: Mapping[int, Item]
    after: Mapping[int, Sequence[int]]
    levels: Sequence[Sequence[int]]
    """The items of one level depend only on earlier levels."""
    critical_path: Sequence[int]
    """The longest chain of items that are not closed, first one first."""
    cut: bool = False
    """It has more items than were asked for."""

    def as_json(self) -> dict[str, Any]:
        level = {number: place for place, numbers in enumerate(self.levels) for number in numbers}
        fields = ("id", "project", "status", "title", "type", "priority")
        return {
            "schema": SCHEMA,
            "items": [
                {name: getattr(item, name) for name in fields} | {"after": self.after[number], "level": level[number]}
                for number, item in self.items.items()
            ],
            "levels": self.levels,
            "critical_path": self.critical_path,
            "cut": self.cut,
        }


def show(
    caller: Caller, numbers: Sequence[int] = (), projects: Sequence[str] = (), everything: bool = False, limit: int = 0
) -> Graph:
    """The graphs that these items are in. With none given, those that have unfinished work, or else `everything`."""
    for name in projects:
        routing.require_project(caller.desired, name)
    with database.reading(caller.state) as db:
        most = limit + 1 if limit else -1
        seeds = [require(db, number).id for number in numbers] or tasks.in_graphs(db, projects, everything, most)
        after = tasks.connected(db, seeds, most)
        if cut := len(after) == most:
            kept = set([*dict.fromkeys([*seeds, *after])][:limit])
            after = {number: [each for each in after[number] if each in kept] for number in after if number in kept}
        items = {item.id: item for item in inbox.items(db, after)}
    depth = graph.depths(after)
    levels: list[list[int]] = [[] for _ in set(depth.values())]
    for number in after:
        levels[depth[number]].append(number)
    left = {n: [d for d in after[n] if not items[d].closed] for n in after if not items[n].closed}
    return Graph(items, after, levels, graph.longest_chain(left), cut)


def link(caller: Caller, number: int, after: Sequence[int]) -> list[int]:
    """Have the item wait for these too. Returns all that it now comes after."""
    caller.require_owner("link")
    with database.writing(caller.state) as db:
        require_live(db, number)
        for dependency in after:
            require(db, dependency)
            if path := graph.find_path(dependency, number, lambda each: tasks.dependencies(db, each)):
                raise graph.cycle_error([f"#{each}" for each in (number, *path)])
        task = tasks.get(db, number)
        if task and ((task.live and not task.hold) or task.hold is Hold.FANNED_OUT):
            fix = f"Run `fleet park {number}` first, and `fleet unpark {number}` afterwards."
            raise FleetError(Reason.BUSY, f"#{number} has a worker, which would not see the new dependency", fix)
        added = [dependency for dependency in after if tasks.add_edge(db, number, dependency)]
        return _changed(caller, number, "link", "It now comes after", added)


def unlink(caller: Caller, number: int, after: Sequence[int]) -> list[int]:
    """Work that has already been merged into the item's branch stays there."""
    caller.require_owner("unlink")
    with database.writing(caller.state) as db:
        require_live(db, number)
        for dependency in (removed := list(dict.fromkeys(after))):
            if dependency not in tasks.dependencies(db, number):
                message = f"#{number} does not come directly after #{dependency}"
                raise FleetError(Reason.NOT_FOUND, message, f"`fleet graph {number}` shows its edges.")
            tasks.remove_edge(db, number, dependency)
        return _changed(caller, number, "unlink", "It no longer comes after", removed)


def _changed(caller: Caller, number: int, kind: str, what: str, dependencies: Sequence[int]) -> list[int]:
    with database.writing(caller.state) as db:
        if dependencies:
            post(caller, number, kind, f"{what} {', '.join(f'#{each}' for each in dependencies)}.")
            refresh(caller, number)
        return tasks.dependencies(db, number)
