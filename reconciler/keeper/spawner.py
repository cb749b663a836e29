"""The interpreter that keepers are forked from. They share its memory and skip its start-up."""

import _socket
import os
import sys
from os import fork

from reconciler.keeper import start, system
from reconciler.keeper.bare import Step, partial, signal
from reconciler.keeper.claim import Claim, Taken
from reconciler.keeper.keep import BLOCKED
from reconciler.keeper.order import BATCH, Order, Receiver
from reconciler.keeper.start import run
from reconciler.keeper.tree import entitle

_MOST_DESCRIPTORS = 8 * BATCH


def serve(myself: system.Self, home: str) -> None:
    """Orders come on a socket of their own, whose end tells their starter that each keeper has reported or died."""
    os.setsid()  # Not every build of Python can ask `posix_spawn` for that.
    myself.retitling(entitle(home))()
    boot = system.boot()
    try:  # Python makes the names of a function's keywords at its first call. Else each keeper would.
        os.posix_spawn("", [], {}, setpgroup=0)
    except ValueError:
        pass
    control = _socket.socket(fileno=os.dup(0))
    start.detach()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, BLOCKED)
    leaving: list[Step] = [os.setsid, partial(os.close, control.fileno()), start.hear_of_children]
    while passed := control.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        channel = int.from_bytes(passed[0][2][:4], sys.byteorder)
        os.set_blocking(channel, True)
        os.set_inheritable(channel, False)
        receiver = Receiver(channel)
        while orders := receiver.take():
            _fork_each(orders, myself, boot, channel, leaving)
        os.close(channel)


def _fork_each(orders: list[Order], myself: system.Self, boot: str, channel: int, leaving: list[Step]) -> None:
    """After a fork, both sides copy each page that they write to. So all that can be is done before the first.

    Descriptors are given out in rising order, so each claim is one range of them. A keeper closes all above its own,
    and the spawner closes a claim once its keeper is forked.
    """
    lives = []
    lowest = channel + 1
    for order in orders:
        first = lowest
        last: Step
        try:
            claim = Claim(order, boot)
        except Taken:
            continue
        except OSError:  # Its keeper waits for the lock, has descriptors to spare, and says what is in the way.
            last = partial(start.claim_and_keep, order, myself, boot, channel)
        else:
            last, lowest = start.bind(order, claim, myself, channel), max(claim.descriptors) + 1
        steps: list[Step] = [*leaving, system.closing(lowest, channel + _MOST_DESCRIPTORS), last]
        lives.append((order, steps, partial(os.closerange, first, lowest)))
    for order, steps, close_claim in lives:
        try:
            if fork() == 0:
                run(steps, order, channel)
        except OSError as error:
            start.complain(channel, order, error)
        close_claim()
