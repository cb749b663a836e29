"""The two ways in which a keeper comes to be: forked from a spawner, or run by a backend such as tmux."""

import _socket
import gc
import os
import sys

from reconciler.keeper import spawner, start, system
from reconciler.keeper.bare import partial, signal
from reconciler.keeper.keep import BLOCKED
from reconciler.keeper.order import Receiver


def main() -> None:
    """Arguments: `fleet-keeper`, the state directory, then room for a title, or a unit, a run and a socket's path."""
    gc.disable()
    system.closing(3, 2**20)()
    os.chdir("/")
    for number in (*BLOCKED, signal.SIGXFSZ, signal.SIGTSTP, signal.SIGTTIN):
        signal.signal(number, signal.SIG_DFL)  # Whoever started us may ignore some, and the unit would inherit that.
    myself = system.Self()
    if len(sys.argv) == 4:
        spawner.serve(myself, home=sys.argv[2])
    else:
        _call_back(myself, run=sys.argv[4], path=sys.argv[5])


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
        start.detach()
        if os.getpgrp() != os.getpid():
            os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, BLOCKED)
    start.hear_of_children()
    order, descriptor = orders[0], channel.detach()
    start.run([partial(start.claim_and_keep, order, myself, system.boot(), descriptor, terminal)], order, descriptor)


def _has_terminal() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
