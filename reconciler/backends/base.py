"""What a backend is. It only places and addresses a keeper; health always comes from the process table."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from reconciler import keeper
from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Problem, Reason
from reconciler.host.state import StateDir
from reconciler.keeper.order import Order
from reconciler.keeper.tree import TITLE
lazy from reconciler.backends.handoff import hand_off

PATIENCE = 10.0
"""Seconds that a backend may go with no progress before it counts as hung."""


class BackendError(FleetError):
    """The backend hung or failed, so nothing that it said can be relied on."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(Reason.CANNOT_OBSERVE, message, fix)


class Placement(Frozen):
    """One unit, as a backend sees it. It holds no secret."""

    unit: str
    name: str
    """The handle to give it: unique on the machine, and never a prefix of another."""
    log: str
    project: str | None = None
    repo: str | None = None
    command: tuple[str, ...] = ()
    """When starting: the argv of its keeper, to be run on this machine."""


class Backend:
    """Subclasses implement `place`, and whichever of the others apply."""

    def __init__(self, state: StateDir) -> None:
        self.state = state

    def check(self) -> Problem | None:
        """Why nothing can be started here, if so."""
        return None

    def place(self, placements: Sequence[Placement]) -> Mapping[str, str]:
        """Get each `command` running, in order. Returns why not, by unit, for those that failed."""
        raise NotImplementedError

    def remove(self, placement: Placement) -> None:
        """Take the handle away. Called as a stop begins, while the keeper is alive."""

    def handles(self, placements: Sequence[Placement]) -> Collection[str] | None:
        """The names that exist, or None if this backend cannot list them."""
        return None

    def attach(self, placement: Placement) -> Sequence[str] | None:
        """The argv that puts the owner's terminal on the unit's."""
        return None

    def start(self, orders: Iterable[tuple[Placement, Order]]) -> Mapping[str, str]:
        """Place the keepers and hand each its order. Returns errors by unit; the run record tells the rest."""
        return hand_off(self, list(orders))


def keeper_command(state: StateDir, *arguments: str) -> tuple[str, ...]:
    # Off Linux the keeper needs psutil, and so the installed packages.
    bare = ("-I", "-S") if sys.platform == "linux" else ("-E", "-P")
    return (sys.executable, *bare, f"{os.path.dirname(keeper.__file__)}/boot.py", TITLE, state.path, *arguments)


def complaints(reply: bytes, orders: Sequence[tuple[Placement, Order]]) -> dict[str, str]:
    """A keeper that cannot start its unit sends one line: its run's id, and why."""
    units = {order.run: order.unit for _, order in orders}
    lines = (line.partition(" ") for line in reply.decode(errors="replace").splitlines())
    return {units[run]: why for run, _, why in lines if run in units}
