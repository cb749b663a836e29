"""Who runs, by the process table alone. A scenario has a pid namespace to itself, so all of them are its own."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SERVICE = ["sleep", "86400"]
RUNS = ("service", "listener", "dispatcher", "worker")
"""The roles of which a unit may have one process."""

_MODULES = {
    "reconciler.work.listener": "listener",
    "reconciler.control.dispatcher": "dispatcher",
    "reconciler.work.worker": "worker",
}
_EXITING, _FORKED_WITHOUT_EXEC = 0x4, 0x40
_EXEC_PATIENCE = 30.0


class Process(NamedTuple):
    pid: int
    born: int
    role: str
    unit: str

    def is_alive(self):
        fields = stat(self.pid)
        return bool(fields) and fields[0] not in "ZX" and int(fields[19]) == self.born

    def send(self, number=signal.SIGKILL):
        """Whether it was there to get the signal."""
        with suppress(ProcessLookupError):
            if self.is_alive():
                os.kill(self.pid, number)
                return True
        return False


def stat(pid):
    """The fields of /proc/PID/stat from the state on, or none."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except FileNotFoundError, ProcessLookupError:
        return []


def pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def find(*roles, unit=None):
    """The product's processes and its agents'. Strangers are the harness's own children, and are left out."""
    found = filter(None, map(_identify, pids()))
    return [each for each in found if (not roles or each.role in roles) and unit in (None, each.unit)]


def _identify(pid):
    """A process has no argv or environment for a moment as it execs, which ours do to follow an upgrade."""
    deadline = time.monotonic() + _EXEC_PATIENCE
    while True:
        try:
            return _read(pid)
        except FileNotFoundError, ProcessLookupError:
            return None
        except _Blank:
            assert time.monotonic() < deadline, f"pid {pid} lives on with no argv or no environment"
            time.sleep(0.001)


class _Blank(Exception):
    pass


def _words(pid, file):
    if not (text := Path(f"/proc/{pid}/{file}").read_text()):
        raise _Blank
    return text.rstrip("\0").split("\0")


def _read(pid):
    fields = stat(pid)
    if not fields or fields[0] in "ZX" or int(fields[1]) == os.getpid() or int(fields[6]) & _EXITING:
        return None
    born, name, argv = int(fields[19]), Path(f"/proc/{pid}/comm").read_text().strip(), _words(pid, "cmdline")
    if name == "tmux: server":
        return Process(pid, born, "tmux", "")
    if argv[0] == "fleet-keeper":
        return Process(pid, born, "keeper" if argv[2:] else "spawner", "".join(argv[2:3]))
    # A fork bears its parent's argv, and is no second run. The flag was read first, so it is no newer than that.
    role = "service" if argv == SERVICE else "agent" if name in ("lead", "worker") else None
    role = role or next((_MODULES[word] for word in argv if word in _MODULES), None)
    if not role or int(fields[6]) & _FORKED_WITHOUT_EXEC:
        return None
    units = [entry.removeprefix("FLEET_UNIT=") for entry in _words(pid, "environ") if entry.startswith("FLEET_UNIT=")]
    return Process(pid, born, role, units[0]) if units else None


class Lookout(threading.Thread):
    """Looks for two runs of one unit all through a scenario, on a twentieth of one core."""

    def __init__(self):
        super().__init__(daemon=True)
        self.doubles = set()
        self.start()

    def run(self):
        while True:
            began, seen = time.thread_time(), {}
            for process in find(*RUNS):
                first = seen.setdefault(process.unit, process)
                # It lived before the other was seen, and after.
                if first != process and first.is_alive():
                    self.doubles.add(f"{process.unit} (pids {first.pid} and {process.pid})")
            time.sleep(20 * (time.thread_time() - began))
