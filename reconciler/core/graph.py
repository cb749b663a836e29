"""Ordering things that come after other things. Nothing recurses, so a chain may be of any length."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import one_line


def find_cycle[N: Hashable](after: Mapping[N, Sequence[N]]) -> list[N] | None:
    """A path on which each node comes after the next, and which ends where it began."""
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None


def cycle_error(path: list[str]) -> FleetError:
    shown = [one_line(name, 80) for name in path]
    shown = shown if len(path) <= 40 else [*shown[:20], f"({len(path) - 40} more)", *shown[-20:]]
    return FleetError(Reason.CYCLE, f"each of these would wait for the next: {' → '.join(shown)}", "Remove one edge.")


def find_path[N: Hashable](start: N, goal: N, after: Callable[[N], Iterable[N]]) -> list[N] | None:
    """A shortest path on which each node comes after the next."""
    reached_from = {start: start}
    queue = [start]
    for node in queue:
        if node == goal:
            path = [node]
            while path[-1] != start:
                path.append(reached_from[path[-1]])
            return path[::-1]
        for earlier in after(node):
            if earlier not in reached_from:
                reached_from[earlier] = node
                queue.append(earlier)
    return None


def in_order[N: Hashable](after: Mapping[N, Sequence[N]]) -> list[N]:
    """Every node, each behind all that it comes after."""
    return list(TopologicalSorter(after).static_order())


def depths[N: Hashable](after: Mapping[N, Sequence[N]]) -> dict[N, int]:
    """For each node, the length of the longest chain before it."""
    found: dict[N, int] = {}
    for node in in_order(after):
        found[node] = 1 + max((found[earlier] for earlier in after.get(node, ())), default=-1)
    return found


def longest_chain[N: Hashable](after: Mapping[N, Sequence[N]]) -> list[N]:
    """First node first. Of equally long chains, the one that the mapping lists first."""
    if not after:
        return []
    depth = depths(after)
    chain = [max(after, key=depth.__getitem__)]
    while earlier := after.get(chain[-1]):
        chain.append(max(earlier, key=depth.__getitem__))
    return chain[::-1]
