"""Questions that only the owner can answer. One blocks its item until it is answered: silence is never consent."""

import re
import time
from collections.abc import Sequence

from reconciler.core.model import DISPATCHER
from reconciler.core.reasons import FleetError, Reason, UsageError
from reconciler.core.text import one_line
from reconciler.store import database, inbox, inbox_streams, outbox
from reconciler.store.database import Database
from reconciler.store.inbox import Item, Need, NeedType, Status
from reconciler.work.caller import Caller
from reconciler.work.threads import MAX_LINE, UNCHANGED, Labels, checked, post, require_live
lazy from reconciler.work.handovers import decided
lazy from reconciler.work.items import close

MAX_OPTIONS = 20
HELD = "held"
"""The purpose of a need that keeps an item from its agent."""
APPROVAL = "approval"
"""The purpose of a need that keeps an item from the next role of its pipeline."""

_VALUE = (
    r"(?<![\w/.~$+-])(?=[\w+-]*\d)(?=[\w+-]*[a-z])[\w+-]{16,}"  # A long run of letters and digits that is no path.
    r"|(?<![\w/.~$+-])(?=[\w/+]*\d)(?=[\w/+]*[A-Z])\w[\w/+]{29,}"  # Base64.
    r"|\b(?=[A-Z]*\d)[A-Z\d]{16,}\b|\b(?:sk|pk|rk|gh[pousr]|xox[a-z]|glpat)[-_]\w"
    r"|-----BEGIN|\w=\S|://[^\s/:]*:[^\s/]*@"
)
_PLACE = (
    r"(?:^|\s)[`'\"]?(?:[~.$/]|\w+://|[\w.-]+/\w|[A-Z][A-Z\d]*_[A-Z])"  # A path, a reference or a variable.
    r"|(?i:\b(?:in|at|under|env|env_file|vault|keychain)\b)"
)


def ask(
    caller: Caller,
    number: int,
    question: str,
    type: NeedType | None = None,
    options: Sequence[str] = (),
    *,
    purpose: str = "",
    stream: str | None = None,
    labels: Labels = UNCHANGED,
) -> Need:
    """Block the item and tell the owner. Asking the same again, as a replayed turn does, changes nothing.

    The answer wakes `stream`: by default a standing agent that asks, and the dispatcher for a worker or for code.
    """
    question = checked(question, "the question")
    options = tuple(dict.fromkeys(filter(None, (one_line(option, MAX_LINE) for option in options))))
    type = type or (NeedType.DECIDE if options else NeedType.ANSWER)
    if len(options) > MAX_OPTIONS:
        raise UsageError(Reason.TOO_LARGE, f"a need has at most {MAX_OPTIONS} options")
    with database.writing(caller.state) as db:
        item = require_live(db, number)
        for earlier in inbox.open_needs(db, number):
            if (earlier.asker, earlier.question) == (caller.actor, question):
                return earlier
        if stream is None:
            standing = caller.is_agent and caller.own_item is None
            stream = caller.actor if standing else item.assignee if caller.is_owner else DISPATCHER
        need = Need(0, number, type, options, question, caller.actor, stream, purpose, time.time())
        data = {"type": type, "options": options}
        item = post(caller, number, "need", question, data=data, labels=labels, status=Status.BLOCKED)
        message = f"#{number} needs you: {one_line(question, 500)}"
        fields = {"id": number, "project": item.project, "title": item.title, "unit": caller.actor, **data}
        outbox.tell(db, "need", message, None, fix=f"fleet answer {number} TEXT", **fields)
        return inbox.add_need(db, need)


def hold(caller: Caller, number: int, why: str) -> None:
    """Keep an item from its agent until the owner says to go on."""
    with database.writing(caller.state) as db:
        item = require_live(db, number)
        inbox_streams.hold(db, number)
        if not any(need.purpose == HELD for need in inbox.open_needs(db, number)):
            ask(caller.as_fleet(), number, why, options=("continue", "drop"), purpose=HELD, stream=item.assignee)


def answer(caller: Caller, number: int, text: str, labels: Labels = UNCHANGED, need_id: int | None = None) -> Item:
    """Answer the item's oldest need, or the one named. An option can be given by its number."""
    caller.require_owner("answer")
    text = checked(text, "the answer")
    with database.writing(caller.state) as db:
        require_live(db, number)
        waiting = inbox.open_needs(db, number)
        need = next((need for need in waiting if need_id in (None, need.id)), None)
        if need is None:
            raise FleetError(
                Reason.WRONG_STATUS, f"#{number} has no question waiting", f"Write to it with `fleet reply {number}`."
            )
        choices = {str(place): option for place, option in enumerate(need.options, 1)}
        choices |= {option.casefold(): option for option in need.options}
        text = choices.get(text.strip().casefold(), text)
        if need.type is NeedType.SECRET and text not in need.options and not _is_a_place(text):
            raise _not_a_place()
        inbox.settle_need(db, need.id)
        item = post(
            caller,
            number,
            "answer",
            text,
            wake=[need.stream],
            data={"question": one_line(need.question, 500)} | ({"purpose": need.purpose} if need.purpose else {}),
            labels=labels,
            status=Status.BLOCKED if len(waiting) > 1 else Status.OPEN,
        )
        if need.purpose == APPROVAL:
            return decided(caller, number, text)
        if need.purpose != HELD:
            return item
        if text == "drop":
            return close(caller, number, Status.DROPPED)
        inbox_streams.release(db, number)
        return item


def withdraw(db: Database, number: int, purpose: str | None = None) -> bool:
    """End an item's needs, or those with one purpose, and say whether there were any. The caller sets the status."""
    chosen = [need for need in inbox.open_needs(db, number) if purpose in (None, need.purpose)]
    for need in chosen:
        inbox.settle_need(db, need.id)
    return bool(chosen)


def require_none(db: Database, number: int) -> None:
    if waiting := inbox.open_needs(db, number):
        raise FleetError(
            Reason.WRONG_STATUS,
            f"#{number} waits for the owner's answer to: {one_line(waiting[0].question)}",
            f"It goes on after `fleet answer {number}`.",
        )


def refuse_secret_value(db: Database, number: int, text: str) -> None:
    if any(need.type is NeedType.SECRET for need in inbox.open_needs(db, number)) and re.search(_VALUE, text):
        raise _not_a_place()


def _is_a_place(text: str) -> bool:
    return bool(re.search(_PLACE, text)) and not re.search(_VALUE, text)


def _not_a_place() -> UsageError:
    return UsageError(
        Reason.INVALID_VALUE,
        "that may be the secret itself, so it was not stored: a thread never holds one",
        'Put the value where the agent can read it, and say where, such as "in ~/.config/api/token".',
    )
