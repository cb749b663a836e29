"""A keeper whose unit runs: wait, pass signals on, bound the log, clear up, record the exit.

As in `start.py`, what a plain stop needs is looked up before the fork, and functions are imported by name.
"""

import os
from os import F_OK, WIFSTOPPED, WNOHANG, WUNTRACED, access, kill, waitpid, waitstatus_to_exitcode
from time import monotonic, monotonic_ns, time_ns
lazy from collections.abc import Callable

from reconciler.keeper import files, tree
from reconciler.keeper.bare import Step, signal
from reconciler.keeper.claim import try_lock
from reconciler.keeper.files import append, read, stop_request, trim
from reconciler.keeper.order import Order

SIGCHLD, SIGCONT, SIGHUP, SIGIO = signal.SIGCHLD, signal.SIGCONT, signal.SIGHUP, signal.SIGIO
SIGKILL, SIGTERM, sigwait = signal.SIGKILL, signal.SIGTERM, signal.sigwait
ITIMER_REAL, setitimer = signal.ITIMER_REAL, signal.setitimer
CANNOT_RUN = 127
MEND = signal.SIGUSR2
"""Asks a keeper to write its record again."""
FORWARDED = (SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1)
AWAITED = (*FORWARDED, MEND, SIGTERM, SIGCHLD, SIGIO, signal.SIGALRM)
BLOCKED = (*AWAITED, signal.SIGPIPE, signal.SIGTTOU)
"""Blocked from before a keeper is forked, and for all its life."""


def keeping(
    order: Order, terminal: bool, started: int, listen: Step, reap: Callable[[], int]
) -> Callable[[bytes, int, bool], None]:
    """`listen` asks to hear of the next write to the log, and `reap` is `system.Self.reap`."""
    folder, log, path, run, patience = order.folder, order.log, order.record, order.run, order.stop_timeout
    request = files.stop_path(folder)

    def keep(record: bytes, pid: int, listening: bool) -> None:
        """Sleep until something happens. An idle keeper has no timer.

        `record` is what the run record should hold, `pid` is 0 if the program could not be run, and `listening` says
        whether `listen` has worked so far.
        """
        status = None if pid else CANNOT_RUN << 8
        log_due = None if listening else monotonic()
        deadline: float | None = None
        stopped = False
        termed: tuple[int, ...] = ()
        while status is None:
            if log_due and monotonic() >= log_due:
                log_due = _bound_log(order, listen)
            if deadline and monotonic() >= deadline:
                _pass_on(pid, SIGKILL)
            due = min(log_due, deadline) if log_due and deadline else log_due or deadline
            caught = _next_signal(due) if due else sigwait(AWAITED)
            if caught == SIGCHLD:
                status = _status(pid)
            elif caught == SIGTERM or (caught == SIGHUP and terminal):
                if deadline is None:
                    timeout, termed = (access(request, F_OK) and stop_request(folder, run)) or (patience, ())
                    stopped, deadline = caught == SIGTERM, monotonic() + timeout
                    _pass_on(pid, SIGTERM, SIGCONT)
            elif caught == SIGIO:
                log_due = log_due or monotonic() + 0.2
            elif caught == MEND:
                _restore(order, record)
            elif caught in FORWARDED:
                _pass_on(pid, caught)
        ended = monotonic_ns()
        if access(request, F_OK) and (asked := stop_request(folder, run)):
            stopped, termed = True, termed + asked[1]
        if reap() >= 0:
            _clear_up(order.home, deadline or monotonic() + patience, set(termed), reap)
        trim(log, folder)
        if read(path) != record:
            _mend(order, record)
        code = waitstatus_to_exitcode(status)
        how = (b"code", code) if code >= 0 else (b"signal", -code)
        facts = (*how, b"true" if stopped else b"false", ended, ended - started, time_ns())
        # Appended, as that needs no new block: the exit is recorded even on a full disk.
        append(path, b'{"%b":%d,"stopped":%b,"ended":%de-9,"ran":%de-9,"at":%de-9}\n' % facts)

    return keep


def _bound_log(order: Order, listen: Step) -> float | None:
    """When to look at it again. None if the next write will say so."""
    listening = listen() == 0
    if trim(order.log, order.folder):
        return monotonic() + 0.02
    return None if listening else monotonic() + 5


def _pass_on(pid: int, *numbers: int) -> None:
    """The unit is our unreaped child here, so its pid is still its own."""
    try:
        for number in numbers:
            kill(pid, number)
    except OSError:
        pass  # A unit that changed its user must not end the keeper.


def _status(unit: int) -> int | None:
    """The unit's, if it has ended. Adopted processes that have ended are reaped on the way."""
    while (found := waitpid(-1, WNOHANG | WUNTRACED))[0]:
        pid, status = found
        if pid == unit and not WIFSTOPPED(status):
            return status
        if pid == unit and os.WSTOPSIG(status) == signal.SIGTSTP:
            os.killpg(pid, SIGCONT)  # Ctrl-Z, with no shell in which to type `fg`.
    return None


def _clear_up(home: str, deadline: float, termed: set[int], reap: Callable[[], int]) -> None:
    """Stop what the unit left behind. A stopper has already sent TERM to `termed`."""
    scan_due = monotonic() + (0.25 if termed else 0)
    while (reaped := reap()) >= 0:
        if reaped:
            continue
        now = monotonic()
        if now >= scan_due:
            processes = tree.snapshot()
            children = tree.by_parent(processes)
            left = tree.below(os.getpid(), processes, children, home)
            if not left and os.getpid() in children:
                return  # Only other units' keepers.
            winding_down = termed & left.keys()
            for pid, born in left.items():
                if now >= deadline:
                    tree.send(pid, born, SIGKILL)
                elif pid not in termed and processes[pid][0] not in winding_down:
                    # A process that is winding down may start helpers of its own; they get its time too.
                    tree.send(pid, born, SIGTERM, SIGCONT)
            termed.update(left)
            scan_due = now + 0.1 if now >= deadline else min(now + 1, deadline)
        _next_signal(scan_due)


def _restore(order: Order, record: bytes) -> None:
    try:
        os.makedirs(order.folder, 0o700, exist_ok=True)
        if not os.access(lock := f"{order.folder}/lock", os.F_OK):
            try_lock(os.open(lock, os.O_RDWR | os.O_CREAT, 0o600))
        if read(order.record) != record:
            _mend(order, record)
    except OSError:
        pass  # A full disk must not end the keeper.


def _mend(order: Order, record: bytes) -> None:
    append(order.draft, record, os.O_TRUNC)  # First, so that a full disk leaves what is there.
    files.set_aside(order.record, order.folder)
    os.rename(order.draft, order.record)


def _next_signal(due: float) -> int:
    """SIGALRM when the time is up."""
    setitimer(ITIMER_REAL, min(max(due - monotonic(), 0.01), 86400))
    return sigwait(AWAITED)
