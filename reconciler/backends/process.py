"""The `process` backend: detached keepers, all forked from one bare interpreter."""

import os
import socket
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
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
        with theirs:
            self._process = subprocess.Popen(
                keeper_command(state, _ROOM_FOR_TITLE),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Symbols that are bound here, once, are not looked up again by each keeper.
                env={name: os.environ[name] for name in _PASSED if name in os.environ} | {"LD_BIND_NOW": "1"},
                start_new_session=True,
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def channel(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"!"], [theirs.fileno()])
        ours.settimeout(PATIENCE)
        return ours

    def discard(self) -> None:
        self._process.kill()
        self._process.wait()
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
            with spawner(self.state).channel() as channel:
                for _, order in to_send:
                    channel.sendall(order.pack())
                channel.shutdown(socket.SHUT_WR)
                reply = b"".join(iter(lambda: channel.recv(65536), b""))
        except OSError as error:
            if failed := _spawners.pop(self.state.path, None):
                failed.discard()
            return {order.unit: f"its keeper could not be started: {error}" for _, order in to_report}
        return complaints(reply, list(to_report))
