"""Which ready items get a worker now, and what each of the others waits for. No I/O and no clock.

Higher priority goes first. Between projects at one priority, the one with the fewest workers goes first, then the
one that has waited longest for a turn. Queues are read lazily, so a full fleet decides at once however long they are.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from reconciler.core.model import Limits
from reconciler.core.reasons import Reason, State


class Job(NamedTuple):
    """An item, as far as scheduling cares."""

    item: int
    project: str
    priority: int = 0
    writes: tuple[str, ...] = ()
    family: int | None = None
    """The attempts of one fan-out share this. Only one of them will land, so they may write the same paths."""
    paused: Wait | None = None
    """What keeps it from starting though its lane is open."""


class Wait(NamedTuple):
    """Why an item has no worker yet."""

    message: str
    fix: str = ""
    reason: Reason | None = None
    refused: bool = False
    """Only the owner can end it."""
    state: State = State.QUEUED
    until: float | None = None
    """The wall-clock time at which it ends by itself."""
    unannounced: bool = False
    """Nothing will say when it has ended."""


class Lane(NamedTuple):
    """The ready items of one type in one project, by falling priority and then by age."""

    project: str
    jobs: Iterable[Job]
    served: int = 0
    """Grows each time that the project gets a worker."""
    closed: Wait | None = None
    """What keeps all of them from starting, such as a rate limit."""
    explained: bool = True
    """Whether anyone wants to know why its jobs wait."""


def schedule(
    lanes: Sequence[Lane], running: Sequence[Job], limits: Limits, free_memory: int | None, explain: int = 0
) -> Iterator[tuple[Job, Wait | None]]:
    """Yield each job to start with None, and up to `explain` waiting jobs of each lane with the reason."""
    floor = _Floor(running, limits, free_memory)
    served = {lane.project: lane.served for lane in lanes}
    clock = count(max(served.values(), default=0) + 1)
    queues = [iter(lane.jobs) for lane in lanes]
    to_explain = [explain * lane.explained for lane in lanes]
    heads: list[tuple[tuple[int, int, int, int], int, Job]] = []

    def rank(job: Job) -> tuple[int, int, int, int]:
        return -job.priority, floor.workers[job.project], served[job.project], job.item

    def advance(index: int) -> None:
        lane = lanes[index]
        worth_reading = to_explain[index] or not (lane.closed or floor.limit(lane.project))
        if worth_reading and (job := next(queues[index], None)):
            heapq.heappush(heads, (rank(job), index, job))

    for index in range(len(lanes)):
        advance(index)
    while heads:
        ranked, index, job = heapq.heappop(heads)
        if ranked != rank(job):  # Its project got a worker since, through another lane.
            heapq.heappush(heads, (rank(job), index, job))
            continue
        wait = lanes[index].closed or job.paused or floor.limit(job.project) or floor.overlap(job)
        if wait is None:
            floor.add(job)
            served[job.project] = next(clock)
            yield job, None
        elif to_explain[index]:
            to_explain[index] -= 1
            yield job, wait
        advance(index)


def for_limit(name: str, value: int) -> Wait:
    return Wait(f"waits for limits.{name} ({value})")


def overlaps(one: str, other: str) -> bool:
    """Whether two declared paths may name the same file. A glob counts as all of the folder that it starts in."""
    return all(a == b for a, b in zip(_fixed_part(one), _fixed_part(other), strict=False))


@lru_cache(4096)
def _fixed_part(path: str) -> list[str]:
    head, *glob = re.split(r"[*?\[{]", path, maxsplit=1)
    parts = head.split("/")[:-1] if glob else head.split("/")
    return [part for part in parts if part not in ("", ".")]


class _Floor:
    """The workers that run, and those that have been chosen to."""

    def __init__(self, running: Sequence[Job], limits: Limits, free_memory: int | None) -> None:
        self._limits, self._free_memory = limits, free_memory
        self._writers: dict[str, list[Job]] = {}
        self._next: dict[str, dict[str, Job]] = {}
        """By project, the first job that waits to write each path."""
        self._total = 0
        self.workers: Counter[str] = Counter()
        for job in running:
            self.add(job)

    def add(self, job: Job) -> None:
        self._total += 1
        self.workers[job.project] += 1
        if job.writes:
            self._writers.setdefault(job.project, []).append(job)

    def limit(self, project: str) -> Wait | None:
        limits = self._limits
        if self._total >= limits.workers:
            return for_limit("workers", limits.workers)
        if self.workers[project] >= limits.workers_per_project:
            return for_limit("workers_per_project", limits.workers_per_project)
        if self._free_memory is not None and self._free_memory < limits.min_free_memory:
            return Wait(
                f"waits for limits.min_free_memory ({limits.min_free_memory >> 20}M)",
                "Free some memory, or lower the limit.",
                unannounced=True,
            )
        return None

    def overlap(self, job: Job) -> Wait | None:
        """A job that waits keeps its paths from those of lower priority, or a stream of them would starve it."""
        waiting = self._next.setdefault(job.project, {})
        for other in self._writers.get(job.project, ()):
            for path in other.writes:
                if _clash(job, other, path):
                    for own in job.writes:
                        waiting.setdefault(own, job)
                    return Wait(f"waits for #{other.item}, which writes {path}")
        for path, other in waiting.items():
            if other.priority > job.priority and _clash(job, other, path):
                return Wait(f"waits for #{other.item}, which has a higher priority and writes {path}")
        return None


def _clash(job: Job, other: Job, path: str) -> bool:
    return (job.family is None or job.family != other.family) and any(overlaps(path, own) for own in job.writes)
