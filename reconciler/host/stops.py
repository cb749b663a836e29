"""Stopping a run's whole tree: TERM, then KILL, then a check that it is gone.

The keeper sees a stop through by itself, so one that was begun ends even if the command that began it is killed.
"""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress

from reconciler.core.observed import Exit, Run
from reconciler.host import records
from reconciler.host.state import StateDir
from reconciler.host.table import Table
from reconciler.keeper import files, tree

_AFTER_KILL = 5.0


def find_childless(table: Table, runs: Collection[Run]) -> set[str]:
    """The ids of the runs that are just a keeper and one process. Only the other processes are read to tell."""
    own = {pid for run in runs for pid in (run.keeper, run.pid)}
    parents = {found[0] for found in table.processes_besides(own).values()}
    return {run.id for run in runs if run.keeper and run.pid and parents.isdisjoint((run.keeper, run.pid))}


class Stop:
    def __init__(self, state: StateDir, unit: str, run: Run, timeout: float, table: Table, childless: bool) -> None:
        """Notes the tree and the intent. No signal is sent until `terminate`."""
        self._state, self._unit, self._run, self._timeout = state, unit, run, timeout
        self._kill_at = self._give_up_at = float("inf")
        self._members = {run.pid: run.born} if run.pid else dict(run.leftovers)
        if not childless:
            self._members = self._tree(table, self._members)
        others = self._members.keys() - {run.pid}
        # The keeper reads this. So does a worker, to tell its agent's death from a crash.
        if run.keeper and (others or timeout != run.stop_timeout or run.backend != "process"):
            with suppress(OSError):  # A full disk must not keep a unit from being stopped.
                files.request_stop(state.unit(unit), run.id, timeout, *others)

    def has_keeper(self) -> bool:
        return tree.is_alive(self._run.keeper, self._run.keeper_born)

    def terminate(self) -> None:
        run = self._run
        self._kill_at = time.monotonic() + self._timeout
        self._give_up_at = self._kill_at + _AFTER_KILL
        kept = tree.send(run.keeper, run.keeper_born, signal.SIGTERM, signal.SIGCONT)
        for pid, born in self._members.items():
            if pid != run.pid or not kept:  # The keeper passes it on to the unit's own process.
                tree.send(pid, born, signal.SIGTERM, signal.SIGCONT)

    def poll(self, table: Table) -> list[int] | None:
        """None while it goes on. Then the pids that would not end, which is none after a clean stop."""
        run, now = self._run, time.monotonic()
        keeper = self.has_keeper()
        if keeper and now < self._kill_at:
            return None
        self._members = {pid: born for pid, born in self._members.items() if tree.is_alive(pid, born)}
        if not keeper and not self._members:
            ending = Exit(stopped=True, ended=now, ran=now - run.started, at=time.time())
            if records.read(self._state, self._unit).count(b"\n") <= 2:
                records.close(self._state, self._unit, run, ending)
            return []
        if now >= self._give_up_at:
            return sorted(self._members) or [run.keeper]
        if now >= self._kill_at:
            self._members = self._tree(table, self._members)
            for pid, born in self._members.items():
                tree.send(pid, born, signal.SIGKILL)
            stuck = not self._members and now >= self._kill_at + _AFTER_KILL / 2
            tree.send(run.keeper, run.keeper_born, signal.SIGKILL if stuck else signal.SIGCONT)
        return None

    def _tree(self, table: Table, known: dict[int, int]) -> dict[int, int]:
        run = self._run
        if table.is_alive(run.keeper, run.keeper_born):
            return known | table.below(run.keeper)
        members = {pid: born for pid, born in known.items() if table.is_alive(pid, born)}
        if run.pid in members and run.backend == "process":
            with suppress(OSError):  # What a dead keeper had adopted is still in the session that it made.
                members |= table.sessions.get(os.getsid(run.pid), {})
        for pid in list(members):
            members |= table.below(pid)
        return members
