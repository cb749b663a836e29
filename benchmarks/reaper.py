"""Leave nothing behind. A run starts thousands of detached processes, and may be interrupted at any moment.

So the suites run in a child, and this process stands in for init: orphans come to it, it reaps them at once, and
when the child ends, however that happens, it kills whatever is still below it.
"""

import ctypes
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import psutil

from reconciler.keeper.linux import open_pidfd, signal_pidfd

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_REAPER = os.getpid()


def contain(work: Callable[[Path], int]) -> int:
    """Run `work` with a scratch directory, and return its exit code."""
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    scratch = Path(tempfile.mkdtemp(prefix="bench-")).resolve()
    if (child := os.fork()) == 0:
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        _work_and_exit(work, scratch)
    handle = pidfd(child)

    def interrupt(*_: object) -> None:
        signal_pidfd(handle, signal.SIGKILL)

    for number in _INTERRUPTS:
        signal.signal(number, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    while (ended := os.wait())[0] != child:
        pass
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    sweep()
    shutil.rmtree(scratch, ignore_errors=True)
    return os.WEXITSTATUS(ended[1]) if os.WIFEXITED(ended[1]) else 130


def pidfd(pid: int) -> int:
    """Some builds of Python have no `os.pidfd_open`."""
    if (handle := open_pidfd(pid)) is None:
        raise OSError(f"no pidfd could be opened for process {pid}")
    return handle


def _work_and_exit(work: Callable[[Path], int], scratch: Path) -> None:
    code = 1
    try:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
        code = work(scratch)
    except Exception:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def started() -> set[psutil.Process]:
    """Every live process that this run has started."""
    found = set()
    for process in psutil.Process(_REAPER).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                found.add(process)
    return found


def sweep(spare: Collection[psutil.Process] = ()) -> None:
    """Kill them all. The oldest go first, so that no supervisor restarts what is being killed."""
    while left := started().difference(spare):
        for process in sorted(left, key=lambda process: (process.create_time(), process.pid)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.05)
