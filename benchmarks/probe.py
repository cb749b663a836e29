"""Time and peak memory of commands, MCP tools and routes, on one input at one size."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.dashboard import Dashboard
from benchmarks.mcp_client import McpClient
from benchmarks.observer import since
from benchmarks.place import Place, Word


class Cost(NamedTuple):
    ms: float
    mib: float | None = None


class Probe:
    def __init__(self, place: Place) -> None:
        self.place = place
        self._samples: dict[str, list[Cost]] = defaultdict(list)

    def rounds(self) -> Iterator[int]:
        """For what can be done again. The first round is always made, and later ones only while they are quick."""
        deadline = time.monotonic() + 6
        for number in range(self.place.options.repeats or 3):
            yield number
            if time.monotonic() > deadline:
                return

    def record(self, title: str, ms: float, mib: float | None = None) -> None:
        self._samples[title].append(Cost(ms, mib))

    def medians(self) -> dict[str, Cost]:
        return {
            title: Cost(median(cost.ms for cost in costs), max(cost.mib or 0 for cost in costs) or None)
            for title, costs in self._samples.items()
        }

    def fleet(self, command: str, *more: Word, note: str = "", codes: Sequence[int] = (0,), stdin: str = "") -> None:
        """`command` is split into words, and is the title. `more` is left out of the title."""
        options, result = self.place.options, self.place.root / "stopwatch"
        self.place.run(
            *options.bare("stopwatch"), result, options.fleet, *command.split(), *more, codes=codes, stdin=stdin
        )
        self.record(f"`{command}`{note and f', {note}'}", *map(float, result.read_text().split()))

    def tool(self, name: str, **arguments: object) -> Any:
        return self._served(f"MCP `{name}`", self._mcp.server.pid, partial(self._mcp.call, name, **arguments))

    def get(self, path: str) -> None:
        self._served(f"`GET {path}`", self._web.server.pid, partial(self._web.get, path))

    def _served[T](self, title: str, server: int, call: Callable[[], T]) -> T:
        """The memory is the server's peak during the call."""
        Path(f"/proc/{server}/clear_refs").write_text("5")
        began = time.perf_counter()
        result = call()
        elapsed = since(began)
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server}/status").read_text())
        self.record(title, elapsed, int(peak) / 1024)
        return result

    @cached_property
    def _mcp(self) -> McpClient:
        began = time.perf_counter()
        client = McpClient(self.place)
        self.record("`mcp`, until it answers", since(began))
        return client

    @cached_property
    def _web(self) -> Dashboard:
        return Dashboard(self.place)
