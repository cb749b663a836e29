"""A keeper's first moments: it names itself, puts the record in place and starts its unit.

A forked keeper copies each page of the interpreter that it touches, and looking up a name touches several. Those copies
are most of what a start costs, in time and in memory. So each call is bound to its arguments before the fork, and the
keeper only makes them.
"""

import os
import resource
from os import getpid

from reconciler.keeper import files, system
from reconciler.keeper.bare import Step, partial, signal
from reconciler.keeper.claim import Claim
from reconciler.keeper.files import write
from reconciler.keeper.keep import CANNOT_RUN, keep
from reconciler.keeper.order import Order
from reconciler.keeper.system import born


def warm_up() -> None:
    """Python makes the names of a function's keywords at its first call. Else each keeper would."""
    try:
        os.posix_spawn("", [], {}, setpgroup=0)
    except ValueError:
        pass


def prepare(
    order: Order, claim: Claim, myself: system.Self, channel: int, terminal: bool = False, leads_session: bool = True
) -> Step:
    """Returns the keeper's whole life. It raises OSError only while nothing has been started."""
    record, text, launch, listen = claim.record, claim.text, order.launch, myself.listening(claim.folder)
    # The title comes before the look at the hold. So `down`, which holds and then scans, cannot miss a start.
    becoming = [myself.retitling(order.title), *([myself.adopt_orphans] if order.adopts else [])]
    is_held = partial(os.access, os.fsencode(order.hold), os.F_OK)
    placing = [partial(files.set_aside, order.record, order.folder)] if order.previous_damaged else []
    placing.append(partial(os.rename, os.fsencode(claim.draft), os.fsencode(order.record)))
    entering: list[Step] = [] if terminal else [partial(os.dup2, claim.log, 1), partial(os.dup2, claim.log, 2)]
    entering.append(partial(os.chdir, os.fsencode(order.cwd)))
    if order.open_files != resource.getrlimit(resource.RLIMIT_NOFILE):
        entering.append(partial(resource.setrlimit, resource.RLIMIT_NOFILE, order.open_files))
    # If a keeper is killed before it has recorded a spawned unit's pid, only its session tells where that unit is.
    forks = terminal or not leads_session
    if forks:
        run = partial(_fork, order, record, terminal)
    else:
        run = partial(os.posix_spawn, order.program, order.argv, order.env, setpgroup=0, setsigmask=())
    leaving = [partial(os.chdir, b"/"), *(partial(os.close, each) for each in (record, claim.log, channel))]
    kept = partial(keep, order, terminal, claim.started, listen)

    def live() -> None:
        for step in becoming:
            step()
        if is_held():
            return
        me = getpid()
        write(record, own := b',"keeper":%d,"keeper_born":%d' % (me, born(me)))
        for step in placing:
            step()
        deaf, pid, rest = listen(), 0, b""
        try:
            for step in entering:
                step()
            pid = run()
        except (OSError, ValueError) as error:
            _explain(order, error)
        try:
            rest = _rest_of_record(pid, launch)
            if not (forks and pid):
                write(record, rest)
        except OSError:
            pass  # The unit runs, so its keeper stays. The process table says which process is its child.
        for step in leaving:
            step()
        kept(text + own + rest, pid, deaf)

    return live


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
        os._exit(CANNOT_RUN)


def _explain(order: Order, error: Exception) -> None:
    try:
        files.append(order.log, os.fsencode(f"fleet: cannot run {os.fsdecode(order.program)}: {error}\n"))
    except OSError:
        pass
