"""The last applied declaration. Work commands and workers read this, never the half-edited file."""

from typing import Any

from reconciler.core.frozen import Frozen
from reconciler.core.model import Desired
from reconciler.core.reasons import Reason, UsageError
from reconciler.host.state import StateDir, read_json, write_json

VERSION = 1


class Applied(Frozen):
    desired: Desired
    stamp: dict[str, Any] | None = None
    """Says what it was made from."""


def path(state: StateDir) -> str:
    return state.file("applied.json")


def read(state: StateDir) -> Desired | None:
    return stored.desired if (stored := read_stamped(state)) else None


def read_stamped(state: StateDir) -> Applied | None:
    return read_json(path(state), VERSION, Applied)


def require(state: StateDir) -> Desired:
    if desired := read(state):
        return desired
    raise UsageError(Reason.NOT_FOUND, f"fleet {state.name} has not been applied here", "Run `fleet apply` first.")


def write(state: StateDir, desired: Desired, stamp: dict[str, Any] | None = None) -> None:
    write_json(path(state), VERSION, Applied(desired, stamp))
