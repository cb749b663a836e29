"""The interpreter that keepers are forked from. They share its memory and skip its start-up."""

import _socket
import os
import sys
from os import fork

from reconciler.keeper import start, system
from reconciler.keeper.bare import Step, partial, signal
from reconciler.keeper.claim import Claim, Taken
from reconciler.keeper.keep import BLOCKED
from reconciler.keeper.order import Order, Receiver
from reconciler.keeper.start import run
from reconciler.keeper.tree import entitle


def serve(myself: system.Self, home: str) -> None:
    """Orders come on a socket of their own, whose end tells their starter that each keeper has reported or died."""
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
            _fork_each(_claimed(orders, myself, boot, channel), leaving, channel)
        os.close(channel)


Claimed = tuple[Order, Step, list[Step]]
"""An order, the step that starts and keeps its unit, and the steps that close the descriptors of its claim."""


def _claimed(orders: list[Order], myself: system.Self, boot: str, channel: int) -> list[Claimed]:
    """After a fork, both sides copy each page that they write to. So all that can be is done before the first."""
    found: list[Claimed] = []
    for order in orders:
        try:
            claim = Claim(order, boot)
        except Taken:
            continue
        except OSError:  # Its keeper waits for the lock, has descriptors to spare, and says what is in the way.
            found.append((order, partial(start.claim_and_keep, order, myself, boot, channel), []))
        else:
            closing: list[Step] = [partial(os.close, descriptor) for descriptor in claim.descriptors]
            found.append((order, start.bind(order, claim, myself, channel), closing))
    return found


def _fork_each(claimed: list[Claimed], leaving: list[Step], channel: int) -> None:
    """The spawner closes a claim once its keeper is forked, and a keeper closes the claims after its own."""
    lives = [
        (order, [*leaving, *(step for _, _, later in claimed[position + 1 :] for step in later), keeping], closing)
        for position, (order, keeping, closing) in enumerate(claimed)
    ]
    for order, steps, closing in lives:
        try:
            if fork() == 0:
                run(steps, order, channel)
        except OSError as error:
            start.complain(channel, order, error)
        for step in closing:
            step()
