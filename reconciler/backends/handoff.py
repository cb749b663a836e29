"""Handing orders to keepers that a backend starts.

A backend's command line is limited in length, mangled by quoting and visible to every user. So it carries only the
path of a private socket, on which the keeper calls back for its argv, directory and environment.
"""

import os
import selectors
import socket
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from reconciler.backends.base import PATIENCE, Backend, Placement, complaints, keeper_command
from reconciler.core.frozen import replace
from reconciler.keeper.order import Order

_ROOM_FOR_TITLE = " " * 64


def hand_off(backend: Backend, orders: Sequence[tuple[Placement, Order]]) -> Mapping[str, str]:
    path = f"{backend.state.sockets()}/start-{os.urandom(4).hex()}"
    placements = [
        replace(placement, command=keeper_command(backend.state, order.unit, order.run, path, _ROOM_FOR_TITLE))
        for placement, order in orders
    ]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        pool = ThreadPoolExecutor(1)
        try:
            server.listen(1024)
            return _serve(server, orders, pool.submit(backend.place, placements))
        finally:
            pool.shutdown(wait=False)
            with suppress(FileNotFoundError):
                os.unlink(path)


def _serve(
    server: socket.socket, orders: Sequence[tuple[Placement, Order]], placing: Future[Mapping[str, str]]
) -> Mapping[str, str]:
    waiting = {order.run: order for _, order in orders}
    errors: dict[str, str] = {}
    replies = b""
    placed = False
    deadline = time.monotonic() + PATIENCE
    with selectors.DefaultSelector() as selector:
        selector.register(server, selectors.EVENT_READ)
        while (waiting or len(selector.get_map()) > 1) and time.monotonic() < deadline:
            for key, _ in selector.select(0.02):
                deadline = time.monotonic() + PATIENCE
                with suppress(OSError):
                    if key.fileobj is server:
                        _greet(server, waiting, selector)
                    else:
                        selector.unregister(key.fileobj)
                        with key.data as connection:
                            replies += connection.recv(4096)
            if not placed and placing.done():
                placed = True
                failure = placing.exception()
                failed = {order.unit: str(failure) for order in waiting.values()} if failure else placing.result()
                errors.update(failed)
                waiting = {run: order for run, order in waiting.items() if order.unit not in failed}
        for key in list(selector.get_map().values()):
            if key.data:
                key.data.close()
    silent = {order.unit: f"the backend did not run its keeper within {PATIENCE:g}s" for order in waiting.values()}
    return errors | silent | complaints(replies, orders)


def _greet(server: socket.socket, waiting: dict[str, Order], selector: selectors.BaseSelector) -> None:
    connection = server.accept()[0]
    connection.settimeout(2)
    if order := waiting.pop(connection.recv(64).decode(errors="replace"), None):
        connection.sendall(order.pack())
        selector.register(connection, selectors.EVENT_READ, connection)
    else:
        connection.close()
