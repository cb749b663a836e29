"""Who asks for a work command, and of which fleet. The command line, MCP and HTTP each make one per request."""

from functools import cached_property

from reconciler.core.model import DISPATCHER, Desired
from reconciler.core.names import item_of
from reconciler.core.reasons import FleetError, Reason
from reconciler.host import applied
from reconciler.host.state import StateDir

OWNER = "owner"
FLEET = "fleet"
"""The actor of whatever our own code says on a thread. No unit can have this name or the owner's."""


class Caller:
    def __init__(self, state: StateDir, actor: str | None = None, desired: Desired | None = None) -> None:
        """The actor is by default the unit that this process runs inside, or else the owner."""
        self.state = state
        self.actor = actor or state.calling_unit() or OWNER
        self._desired = desired

    @cached_property
    def desired(self) -> Desired:
        return self._desired or applied.require(self.state)

    @property
    def is_owner(self) -> bool:
        return self.actor == OWNER

    @property
    def is_agent(self) -> bool:
        return self.actor not in (OWNER, FLEET, DISPATCHER)

    @property
    def own_item(self) -> int | None:
        """The item that this caller is the worker of."""
        return item_of(self.actor)

    def as_fleet(self) -> Caller:
        return Caller(self.state, FLEET, vars(self).get("desired") or self._desired)

    def require_owner(self, command: str) -> None:
        if self.is_agent:
            raise FleetError(
                Reason.OWNER_ONLY,
                f"{self.actor} is a unit of this fleet, and only the owner can run `{command}`",
                "Write on the thread with `fleet note`, or ask the owner with `fleet need`.",
            )
