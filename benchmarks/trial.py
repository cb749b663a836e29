"""One tool, from a cold start to its stop. Each measure's method is its docstring."""

import os
import subprocess
import time
from statistics import median

import psutil

from benchmarks import reaper
from benchmarks.observer import MIB, Failure, TooSlow, cpu_seconds, pss, settle, since, wait_until_readable
from benchmarks.place import Place, Word, unit_names
from benchmarks.supervisors import TOOLS, Command, Fleet
from reconciler.control.passes import WATCHER
from reconciler.store import doorbell

SLOWEST_STOP = 15.0
_YOUTH = 1.2
"""supervisor and pm2 take a death within a second of the start for a failure to start."""


class Trial:
    daemon: psutil.Process
    _launched: subprocess.Popen[bytes]

    def __init__(self, place: Place, tool: str, size: int) -> None:
        self.tool = TOOLS[tool](place)
        self._place, self._observer = place, place.observer
        self._names = unit_names(size)
        self._victims = iter(self._names)
        self._strangers = reaper.started()
        self._overhead: set[psutil.Process] = set()
        self.tool.file.write_text(self.tool.text(self._names))

    def cold(self) -> float:
        """From spawning the start command, with no daemon and no state directory, until the last unit is executed."""
        elapsed = self._observer.time_until_started(self._names, self._launch)
        if isinstance(self.tool, Fleet) and self._launched.wait():
            raise Failure("`fleet apply` failed")
        self._observer.confirm(self._names)
        return elapsed

    def supervise(self) -> None:
        """Every measure from here on is taken with the daemon running. For fleet that is `fleet watch`."""
        self.daemon = self.tool.supervise(self._launched.pid)
        time.sleep(_YOUTH)
        self._rest()

    def status(self, *more: Word) -> float:
        """From spawn to exit of `fleet status`, `supervisorctl status`, `circusctl status` or `pm2 list`."""
        settle(self._overhead)
        elapsed, output = self._place.run(*self.tool.status, *more)
        if output.count("\n") < len(self._names):
            raise Failure(f"the status lacks some units:\n{output[-500:]}")
        return elapsed

    def reload(self, *more: Word) -> float | None:
        """From spawn to exit of `fleet apply`, `supervisorctl update` or `circusctl reloadconfig`, with no change."""
        if self.tool.reload is None:
            return None
        settle(self._overhead)
        elapsed, _ = self._place.run(*self.tool.reload, *more)
        self._observer.confirm(self._names)
        return elapsed

    def edit(self) -> float:
        """From renaming a file with one more unit into place, through the reload command, until that unit is executed.

        pm2 is told which unit to start, with `--only`. fleet runs `apply`, with no watcher to get there first.
        """
        return self._add(self.tool.add(self._next_name()))

    def save(self) -> float:
        """The same with no command: `fleet watch` notices. No peer does, so each is credited with its `edit`."""
        elapsed = self._add(None)
        time.sleep(Fleet.EDIT_SETTLES)
        return elapsed

    def kill(self) -> float:
        """From SIGKILL of a unit that has never failed until its replacement is executed."""
        name = next(self._victims)
        victim = next(process for process, unit in self._observer.running().items() if unit == name)
        settle(self._overhead)
        elapsed = self._observer.time_until_started([name], victim.kill)
        self._observer.confirm(self._names)
        self._rest()
        return elapsed

    def memory(self) -> dict[str, float]:
        """The daemon's RSS, the PSS of all that the tool runs besides the units, and the median PSS of a keeper."""
        self._rest()
        found = {"rss": self.daemon.memory_info().rss / MIB, "total": pss(self._overhead)}
        if isinstance(self.tool, Fleet):
            found["keeper"] = median(pss([psutil.Process(unit.ppid())]) for unit in self._observer.running())
        return found

    def down(self) -> float:
        """From spawning the command that stops all units, until it has exited and so have they.

        A tool that has not finished after `SLOWEST_STOP` seconds is not waited for.
        """
        handles = [reaper.pidfd(process.pid) for process in self._observer.running()]
        self._rest()
        try:
            began = time.perf_counter()
            self._place.run(*self.tool.stop, timeout=SLOWEST_STOP)
            wait_until_readable(handles)
            elapsed = since(began)
        except TooSlow:
            return float("inf")
        finally:
            for handle in handles:
                os.close(handle)
        self._observer.confirm([])
        return elapsed

    def cpu(self) -> float:
        """Seconds used so far by all that the tool runs besides the units."""
        return cpu_seconds(self._overhead)

    def full_pass(self) -> float:
        """The CPU seconds of one full pass of a rested watcher, prompted by its doorbell. It resets the timer."""
        settle(self._overhead)
        time.sleep(0.5)
        before = cpu_seconds([self.daemon])
        doorbell.ring(self._place.state, WATCHER)
        settle([self.daemon])
        return cpu_seconds([self.daemon]) - before

    def doubled(self) -> int:
        """Second copies of units, after SIGKILL of the daemon and a new start, once none has started for 3 s."""
        self.daemon.kill()
        time.sleep(0.2)
        self._launch()
        settle([self.tool.supervise(self._launched.pid)])
        while self._observer.starts(3):
            pass
        running = list(self._observer.running().values())
        return len(running) - len(set(running))

    def _launch(self) -> None:
        self._launched = self._place.start(*self.tool.launch)

    def _next_name(self) -> str:
        return unit_names(len(self._names) + 1)[-1]

    def _add(self, command: Command | None) -> float:
        name, draft = self._next_name(), self._place.root / "draft"
        self._names.append(name)
        draft.write_text(self.tool.text(self._names))
        settle(self._overhead)
        children = []

        def save() -> None:
            draft.replace(self.tool.file)
            if command:
                children.append(self._place.start(*command))

        elapsed = self._observer.time_until_started([name], save)
        for child in children:
            child.wait()
        self._observer.confirm(self._names)
        return elapsed

    def _rest(self) -> None:
        settle(reaper.started() - self._strangers)
        self._overhead = reaper.started() - self._strangers - self._observer.running().keys()
