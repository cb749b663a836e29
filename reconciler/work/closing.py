"""`done`, which means less from an agent than from the owner: its work is verified, or handed on, first."""

from reconciler.store import database
from reconciler.store.inbox import Item, Status
from reconciler.work import items, needs
from reconciler.work.caller import Caller
from reconciler.work.threads import UNCHANGED, Labels, checked, require, require_live
lazy from reconciler.work import completion, handovers


def done(caller: Caller, number: int, text: str = "", labels: Labels = UNCHANGED) -> Item:
    """A worker's own item, or a pipeline's, is not closed yet: code does that after the agent has ended."""
    text = checked(text)
    if caller.is_agent:
        with database.reading(caller.state) as db:
            require_live(db, number)
            needs.require_none(db, number)
        if handovers.intercepts_done(caller, number, text) or not completion.before_done(caller, number, text):
            if labels != UNCHANGED:
                return items.note(caller, number, "", labels)
            with database.reading(caller.state) as db:
                return require(db, number)
    return items.close(caller, number, Status.DONE, text, labels)
