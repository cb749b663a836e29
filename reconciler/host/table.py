"""One look at the process table. Each fact is read at most once, and only when someone asks for it."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

lazy import psutil

from reconciler.keeper import system, tree
from reconciler.keeper.system import Stat


class Table:
    """Methods raise OSError when the table cannot be read, which is never the same as "not running"."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._known: dict[int, Stat] = {}
        self._argv: dict[int, list[str]] = {}

    @cached_property
    def pids(self) -> list[int]:
        """The first use makes the scan."""
        listed = system.pids()
        if os.getpid() not in listed:
            raise OSError("the process table belongs to another pid namespace")
        return listed

    @cached_property
    def processes(self) -> dict[int, Stat]:
        """Every live process."""
        return self.processes_besides(())

    def processes_besides(self, accounted: Collection[int]) -> dict[int, Stat]:
        """In a large fleet, nearly all processes are ones that the caller knows of, and need not be read."""
        known = self._known
        others = {
            pid: found for pid in self.pids if pid not in accounted and (found := known.get(pid) or system.stat(pid))
        }
        known.update(others)
        return others

    @cached_property
    def children(self) -> dict[int, list[int]]:
        return tree.by_parent(self.processes)

    def stat(self, pid: int) -> Stat | None:
        """Also finds a process that started after the scan."""
        if (found := self._known.get(pid)) is None and pid > 1 and (found := system.stat(pid)):
            self._known[pid] = found
        return found

    def is_alive(self, pid: int, born: int) -> bool:
        found = self.stat(pid)
        return found is not None and found[1] == born

    def argv(self, pid: int) -> list[str]:
        if pid not in self._argv:
            self._argv[pid] = system.argv(pid)
        return self._argv[pid]

    def below(self, pid: int) -> dict[int, int]:
        """Pid to start time for each descendant, up to the next keeper of this fleet."""
        return tree.below(pid, self.processes, self.children, self._home)

    @cached_property
    def sessions(self) -> dict[int, dict[int, int]]:
        """By its leader's pid, the pid and start time of each process in a session."""
        members: dict[int, dict[int, int]] = {}
        for pid, found in self.processes.items():
            with suppress(OSError):
                members.setdefault(os.getsid(pid), {})[pid] = found[1]
        return members

    @staticmethod
    def environment(pid: int) -> dict[str, str]:
        """Empty when it cannot be read. A program that sets its own title may have written over it."""
        try:
            return psutil.Process(pid).environ()
        except psutil.Error:
            return {}

    def title(self, pid: int) -> list[str] | None:
        """For one of this fleet's keepers: its unit, run, digest, kind, mode and backend. Empty for a spawner."""
        found = self.stat(pid)
        return tree.title(pid, found, self._home) if found else None
