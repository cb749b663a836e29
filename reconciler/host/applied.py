"""The last applied declaration. Work commands and workers read this, never the half-edited file."""

from typing import Any

from reconciler.core.codec import decode
from reconciler.core.model import Desired
from reconciler.core.reasons import Reason, UsageError
from reconciler.host.state import StateDir, read_json, write_json

VERSION = 1


def path(state: StateDir) -> str:
    return state.file("applied.json")


def read(state: StateDir) -> Desired | None:
    return read_stamped(state)[0]


def read_stamped(state: StateDir) -> tuple[Desired | None, Any]:
    """With the stamp that says what it was made from."""
    stored = read_json(path(state), VERSION)
    try:
        return (decode(Desired, stored["desired"]), stored["stamp"]) if stored else (None, None)
    except (KeyError, ValueError):
        return None, None


def require(state: StateDir) -> Desired:
    if desired := read(state):
        return desired
    raise UsageError(Reason.NOT_FOUND, f"fleet {state.name} has not been applied here", "Run `fleet apply` first.")


def write(state: StateDir, desired: Desired, stamp: Any = None) -> None:
    write_json(path(state), VERSION, {"stamp": stamp, "desired": desired})
