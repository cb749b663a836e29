"""Which processes belong to a unit, and signalling them with no risk of hitting a stranger."""

import os

from reconciler.keeper import system
from reconciler.keeper.system import Stat

TITLE = "fleet-keeper"


def snapshot() -> dict[int, Stat]:
    return {pid: found for pid in system.pids() if (found := system.stat(pid))}


def by_parent(processes: dict[int, Stat]) -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid, found in processes.items():
        children.setdefault(found[0], []).append(pid)
    return children


def entitle(home: str, *words: str) -> bytes:
    """The argv by which `title` knows a keeper."""
    return os.fsencode("\0".join((TITLE, home, *words)))


def title(pid: int, found: Stat, home: str) -> list[str] | None:
    """For a keeper of the fleet at `home`, the words of its title that follow that path."""
    if not system.is_keeper_name(found[2]):
        return None
    words = system.argv(pid)
    if TITLE not in words:
        return None
    rest = words[words.index(TITLE) + 1 :]
    return rest[1:] if rest[:1] == [home] else None


def below(root: int, processes: dict[int, Stat], children: dict[int, list[int]], home: str) -> dict[int, int]:
    """Pid to start time for each descendant. A tree ends at another keeper of the same fleet."""
    found: dict[int, int] = {}
    parents = [root]
    while parents:
        for pid in children.get(parents.pop(), ()):
            if pid not in found and title(pid, processes[pid], home) is None:
                found[pid] = processes[pid][1]
                parents.append(pid)
    return found


def descendants(root: int, home: str) -> dict[int, int]:
    """`below`, from a fresh look at every process."""
    processes = snapshot()
    return below(root, processes, by_parent(processes), home)


def is_alive(pid: int, born: int) -> bool:
    found = system.stat(pid) if pid > 1 else None
    return found is not None and found[1] == born


def send(pid: int, born: int, *numbers: int) -> bool:
    """Signal the process only if it is still the one that started at `born`. The pidfd pins it while we check."""
    pinned = system.open_pidfd(pid)
    try:
        if alive := is_alive(pid, born):
            for number in numbers:
                if pinned is None:
                    os.kill(pid, number)
                elif not system.signal_pidfd(pinned, number):
                    return False
        return alive
    except ProcessLookupError, PermissionError:
        return False
    finally:
        if pinned is not None:
            os.close(pinned)
