"""The two ways in which a keeper comes to be: forked from a spawner, or run by a backend such as tmux."""

import _socket
import gc
import os
import sys
from os import _exit, fork

from reconciler.keeper import system
from reconciler.keeper.bare import Step, partial, signal
from reconciler.keeper.claim import Claim, Taken, await_claim
from reconciler.keeper.keep import BLOCKED
from reconciler.keeper.order import Order, Receiver
from reconciler.keeper.start import prepare, warm_up
from reconciler.keeper.tree import entitle


def main() -> None:
    """Arguments: `fleet-keeper`, the state directory, then room for a title, or a unit, a run and a socket's path."""
    gc.disable()
    os.closerange(3, 2**20)
    os.chdir("/")
    for number in (*BLOCKED, signal.SIGXFSZ, signal.SIGTSTP, signal.SIGTTIN):
        signal.signal(number, signal.SIG_DFL)  # Whoever started us may ignore some, and the unit would inherit that.
    myself = system.Self()
    if len(sys.argv) == 4:
        _spawn(myself, home=sys.argv[2])
    else:
        _call_back(myself, run=sys.argv[4], path=sys.argv[5])


def _spawn(myself: system.Self, home: str) -> None:
    """Fork a keeper for each order. Forked keepers share this interpreter's memory and skip its start-up.

    Each batch comes on a socket of its own, so its starter sees the end of it once every keeper has reported or died.
    """
    myself.retitling(entitle(home))()
    boot = system.boot()
    warm_up()
    control = _socket.socket(fileno=os.dup(0))
    _detach()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, BLOCKED)
    while passed := control.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        channel = int.from_bytes(passed[0][2][:4], sys.byteorder)
        os.set_blocking(channel, True)
        os.set_inheritable(channel, False)
        receiver = Receiver(channel)
        while orders := receiver.take():
            _fork_each(orders, myself, boot, channel, control.fileno())
        os.close(channel)


def _fork_each(orders: list[Order], myself: system.Self, boot: str, channel: int, control: int) -> None:
    """After a fork, both sides copy each page that they write to. So all that can be is done before the first."""
    forks = []
    closing: list[Step] = []
    detaching: list[Step] = [os.setsid, partial(os.close, control), partial(signal.signal, signal.SIGCHLD, _unused)]
    life: Step
    for order in reversed(orders):
        try:
            claim = Claim(order, boot)
        except Taken:
            continue
        except OSError:  # Its keeper waits for the lock, has descriptors to spare, and says what is in the way.
            life, own = partial(_claim_first, order, myself, boot, channel), []
        else:
            life, own = prepare(order, claim, myself, channel), [partial(os.close, d) for d in claim.descriptors]
        # A keeper closes the claims of those that are forked after it. The earlier ones are closed by then.
        forks.append((order, [*detaching, *closing, life], own))
        closing += own
    for order, steps, own in reversed(forks):
        try:
            if fork() == 0:
                _live(steps, order, channel)
        except OSError as error:
            _complain(channel, order, error)
        for step in own:
            step()


def _call_back(myself: system.Self, run: str, path: str) -> None:
    """Fetch the order from the starter. If that is gone, as when a backend replays an old command, start nothing."""
    channel = _socket.socket(_socket.AF_UNIX)
    try:
        channel.connect(path)
        channel.sendall(run.encode())
    except OSError:
        sys.exit("fleet: nobody is waiting for this unit to start")
    signal.alarm(30)
    orders = Receiver(channel.fileno()).take()
    signal.alarm(0)
    if not orders:
        sys.exit(1)
    terminal = _has_terminal()
    if not terminal:
        _detach()
        if os.getpgrp() != os.getpid():
            os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, BLOCKED)
    signal.signal(signal.SIGCHLD, _unused)
    order, descriptor, leads_session = orders[0], channel.detach(), os.getsid(0) == os.getpid()
    life = partial(_claim_first, order, myself, system.boot(), descriptor, terminal, leads_session)
    _live([life], order, descriptor)


def _has_terminal() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _detach() -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    os.close(nothing)


def _claim_first(
    order: Order, myself: system.Self, boot: str, channel: int, terminal: bool = False, leads_session: bool = True
) -> None:
    prepare(order, await_claim(order, boot), myself, channel, terminal, leads_session)()


def _live(steps: list[Step], order: Order, channel: int) -> None:
    try:
        for step in steps:
            step()
    except OSError as error:
        _complain(channel, order, error)
    finally:
        _exit(0)


def _unused(number: int, frame: object) -> None:
    """macOS discards a SIGCHLD that has no handler, even while it is blocked."""


def _complain(channel: int, order: Order, error: OSError) -> None:
    line = f"{order.run} {error.strerror}{f': {error.filename!r}' if error.filename else ''}\n"
    try:
        _socket.socket(fileno=os.dup(channel)).send(line.encode(errors="replace"), _socket.MSG_DONTWAIT)
    except OSError:
        return
