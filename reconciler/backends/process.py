"""The `process` backend: detached keepers, all forked from one bare interpreter."""

import _socket as socket  # As in the spawner. Its wrapper would delay the first start by 2 ms.
import os
import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from itertools import tee

from reconciler.backends.base import PATIENCE, Backend, Placement, complaints, keeper_command
from reconciler.host.state import StateDir
from reconciler.keeper.order import Order

_ROOM_FOR_TITLE = " " * 400
_PASSED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH")


class Spawner:
    """The interpreter that keepers are forked from. It ends when this process does; the keepers live on."""

    def __init__(self, state: StateDir) -> None:
        self._control, theirs = socket.socketpair()
        with closing(theirs):
            self._pid = os.posix_spawn(
                (argv := keeper_command(state, _ROOM_FOR_TITLE))[0],
                argv,
                # Symbols that are bound here, once, are not looked up again by each keeper.
                {name: os.environ[name] for name in _PASSED if name in os.environ} | {"LD_BIND_NOW": "1"},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                    (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                    (os.POSIX_SPAWN_DUP2, 1, 2),
                ],
            )

    def is_alive(self) -> bool:
        try:
            return not os.waitpid(self._pid, os.WNOHANG)[0]
        except ChildProcessError:
            return False

    def channel(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with closing(theirs):
            descriptor = theirs.fileno().to_bytes(4, sys.byteorder)
            self._control.sendmsg([b"!"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptor)])
        ours.settimeout(PATIENCE)
        return ours

    def discard(self) -> None:
        if self.is_alive():
            os.kill(self._pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
        self._control.close()


_spawners: dict[str, Spawner] = {}


def spawner(state: StateDir) -> Spawner:
    if state.path not in _spawners or not _spawners[state.path].is_alive():
        _spawners[state.path] = Spawner(state)
    return _spawners[state.path]


def warm_up(state: StateDir) -> None:
    """Let the interpreter boot before there is anything to start."""
    with suppress(OSError):  # `start` meets the same error, and reports it.
        spawner(state)


class ProcessBackend(Backend):
    def start(self, orders: Iterable[tuple[Placement, Order]]) -> Mapping[str, str]:
        to_send, to_report = tee(orders)
        try:
            with closing(spawner(self.state).channel()) as channel:
                for _, order in to_send:
                    channel.sendall(order.pack())
                channel.shutdown(socket.SHUT_WR)
                reply = b"".join(iter(lambda: channel.recv(65536), b""))
        except OSError as error:
            if failed := _spawners.pop(self.state.path, None):
                failed.discard()
            return {order.unit: f"its keeper could not be started: {error}" for _, order in to_report}
        return complaints(reply, list(to_report))
