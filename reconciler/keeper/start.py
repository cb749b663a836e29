"""A keeper's first moments: it names itself, puts the record in place and starts its unit.

A forked keeper copies each page of the interpreter that it touches, and looking up a name touches several. Those copies
are most of what a start costs, in time and in memory. So each call is bound to its arguments before the fork, and the
keeper only makes them.
"""

import _socket
import errno
import os
import resource
from os import _exit, getpid

from reconciler.keeper import files, system
from reconciler.keeper.bare import Step, partial, signal
from reconciler.keeper.claim import Claim, await_claim
from reconciler.keeper.files import write
from reconciler.keeper.keep import CANNOT_RUN, keeping
from reconciler.keeper.order import Order
from reconciler.keeper.system import born


def detach() -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    os.close(nothing)


hear_of_children = partial(signal.signal, signal.SIGCHLD, lambda number, frame: None)
"""macOS discards a SIGCHLD that has no handler, even while it is blocked."""


def run(steps: list[Step], order: Order, channel: int) -> None:
    """A keeper's whole life. It never returns."""
    try:
        for step in steps:
            step()
    except OSError as error:
        complain(channel, order, error)
    finally:
        _exit(0)


def complain(channel: int, order: Order, error: OSError) -> None:
    """Tell the starter why its unit did not start. Once the unit has started, the channel is closed."""
    line = f"{order.run} {error.strerror}{f': {error.filename!r}' if error.filename else ''}\n"
    try:
        _socket.socket(fileno=os.dup(channel)).send(line.encode(errors="replace"), _socket.MSG_DONTWAIT)
    except OSError:
        return


def claim_and_keep(order: Order, myself: system.Self, boot: str, channel: int, terminal: bool = False) -> None:
    """For a keeper that nobody has made a claim for."""
    # If a keeper is killed before it has recorded a spawned unit's pid, only its session tells where that unit is.
    may_spawn = not terminal and os.getsid(0) == getpid()
    bind(order, await_claim(order, boot), myself, channel, terminal, may_spawn)()


def bind(
    order: Order, claim: Claim, myself: system.Self, channel: int, terminal: bool = False, may_spawn: bool = True
) -> Step:
    """The step that starts the unit and keeps it."""
    record, text, launch, listen = claim.record, claim.text, order.launch, myself.listening(claim.folder)
    # The title comes before the look at the hold. So `down`, which holds and then scans, cannot miss a start.
    becoming = [myself.retitling(order.title), *([myself.adopt_orphans] if order.adopts else [])]
    is_held = partial(os.access, os.fsencode(order.hold), os.F_OK)
    placing = [partial(files.set_aside, order.record, order.folder)] if order.previous_damaged else []
    placing.append(partial(os.rename, os.fsencode(order.draft), os.fsencode(order.record)))
    entering: list[Step] = [] if terminal else [partial(os.dup2, claim.log, 1), partial(os.dup2, claim.log, 2)]
    entering.append(partial(os.chdir, os.fsencode(order.cwd)))
    if order.open_files != resource.getrlimit(resource.RLIMIT_NOFILE):
        entering.append(partial(resource.setrlimit, resource.RLIMIT_NOFILE, order.open_files))
    if spawns := may_spawn and claim.fits:
        start = partial(os.posix_spawn, order.program, order.argv, order.env, setpgroup=0, setsigmask=())
    else:
        start = partial(_fork, order, record, terminal)
    leaving = [partial(os.chdir, b"/"), *(partial(os.close, each) for each in (record, claim.log, channel))]
    keep = keeping(order, terminal, claim.started, listen, myself.reap)

    def start_and_keep() -> None:
        for step in becoming:
            step()
        if is_held():
            return
        me = getpid()
        write(record, own := b',"keeper":%d,"keeper_born":%d' % (me, born(me)))
        for step in placing:
            step()
        listening, pid, rest = listen() == 0, 0, b""
        try:
            for step in entering:
                step()
            pid = start()
        except (OSError, ValueError) as error:
            if getattr(error, "errno", 0) in (errno.EAGAIN, errno.ENOMEM):
                _withdraw(order)
                raise
            _explain(order, error)
        try:
            rest = _rest_of_record(pid, launch)
            if spawns or not pid:  # A forked process writes it itself.
                write(record, rest)
        except OSError:
            pass  # The unit runs, so its keeper stays. The process table says which process is its child.
        for step in leaving:
            step()
        keep(text + own + rest, pid, listening)

    return start_and_keep


def _rest_of_record(pid: int, launch: bytes) -> bytes:
    return b',"pid":%d,"born":%d}\n%b\n' % (pid, pid and born(pid), launch)


def _fork(order: Order, record: int, terminal: bool) -> int:
    """Dearer than a spawn, but the process can record itself and take the terminal before its program runs."""
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        write(record, _rest_of_record(getpid(), order.launch))
        if terminal:
            os.tcsetpgrp(0, getpid())
            order.env.setdefault(b"TERM", os.environb.get(b"TERM", b"xterm"))
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execve(order.program, order.argv, order.env)
    except (OSError, ValueError) as error:
        _explain(order, error)
    finally:
        _exit(CANNOT_RUN)


def _withdraw(order: Order) -> None:
    """A machine that has no room for a process is no failure of the unit's, so no run goes on record."""
    if order.previous:
        files.append(order.draft, order.previous, os.O_TRUNC)
        os.rename(order.draft, order.record)
    else:
        os.unlink(order.record)


def _explain(order: Order, error: Exception) -> None:
    try:
        files.append(order.log, os.fsencode(f"fleet: cannot run {os.fsdecode(order.program)}: {error}\n"))
    except OSError:
        pass
