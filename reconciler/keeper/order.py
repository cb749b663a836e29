"""What a starter hands to a keeper. It goes over a private socket, because it holds the unit's secrets."""

import marshal
import os

BATCH = 16


class Order:
    """A plain class: dataclasses would double a keeper's start-up."""

    home: str
    unit: str
    run: str
    title: bytes
    folder: str
    record: str
    draft: str
    """Where the record is written before it is put in place."""
    log: str
    hold: str
    previous: bytes
    """The record that the starter saw. Any other content means that someone else got there first."""
    previous_damaged: bool
    head: bytes
    """The new record's first line, as far as the starter knows it: a JSON object with no closing brace."""
    launch: bytes
    program: bytes
    argv: list[bytes]
    env: dict[bytes, bytes]
    cwd: str
    stop_timeout: float
    adopts: bool
    open_files: tuple[int, int]

    def __init__(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def pack(self) -> bytes:
        data = marshal.dumps(self.__dict__)
        return len(data).to_bytes(4) + data


class Receiver:
    def __init__(self, channel: int) -> None:
        self._channel, self._data = channel, b""

    def take(self) -> list[Order]:
        """The next few orders. Empty at the end of the channel, also if the starter died halfway through one."""
        orders: list[Order] = []
        while True:
            while len(self._data) >= (end := 4 + int.from_bytes(self._data[:4])) and len(orders) < BATCH:
                orders.append(Order(**marshal.loads(self._data[4:end])))
                self._data = self._data[end:]
            try:
                if orders or not (chunk := os.read(self._channel, 16384)):
                    return orders
            except ConnectionError:
                return orders
            self._data += chunk
