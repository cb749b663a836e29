"""Telling from the text on a terminal what an agent CLI is doing.

The text changes between releases, so it is data, and a screen that matches nothing is unknown. Only `EMPTY` lets
anything be typed, and it needs positive evidence: the input box, at the bottom, with nothing in it.
"""

import re
from collections.abc import Mapping
from enum import StrEnum

from reconciler.core.frozen import Frozen


class Phase(StrEnum):
    """What a CLI's hooks last reported."""

    BUSY = "busy"
    ASKING = "asking"
    IDLE = "idle"
    FAILED = "failed"


class Sight(StrEnum):
    EMPTY = "empty"
    DRAFT = "draft"
    BUSY = "busy"
    DIALOG = "dialog"
    UNKNOWN = "unknown"


class Dialog(StrEnum):
    TRUST = "trust"
    LOGIN = "login"
    PERMISSION = "permission"
    LIMIT = "usage limit"
    OTHER = "set-up"


class Markers(Frozen):
    """Regular expressions, in which `^` and `$` match at each line."""

    box: str
    """The input box and all that is below it. Its group is what the box holds."""
    placeholder: str
    """What the box shows when nothing is typed."""
    busy: str
    dialogs: Mapping[Dialog, str]
    said: str
    """The start of a message to the agent, in the conversation above the box."""
    complaint: str
    """One of the CLI's own errors, as opposed to the agent's words."""
    background: str
    """A command of the agent's is still running."""
    watching: str = "(?!)"
    """A command is running whose every line of output wakes the agent."""


class Screen(Frozen):
    sight: Sight
    draft: str = ""
    dialog: Dialog | None = None
    complaint: str = ""
    """The error that the latest turn ended in, or is retrying."""
    background: bool = False
    watching: bool = False


def read(markers: Markers, text: str) -> Screen:
    lines = [line.replace("\xa0", " ").rstrip() for line in text.splitlines() if line.strip()]
    bottom = "\n".join(lines[-60:])
    box = re.search(markers.box, bottom, re.MULTILINE)
    if box is None:
        # A dialog takes the place of the box. With the box in view, a dialog's words are only someone's quotation.
        found = [(match.end(), kind) for kind, words in markers.dialogs.items() for match in re.finditer(words, bottom)]
        return Screen(Sight.DIALOG, dialog=max(found)[1]) if found else Screen(Sight.UNKNOWN)
    turn = re.split(markers.said, bottom[: box.start()], flags=re.MULTILINE)[-1]
    complaints = re.findall(markers.complaint, turn, re.MULTILINE)
    complaint = " ".join(complaints[-1].split()) if complaints else ""
    draft = " ".join(box[1].split())
    draft = "" if re.fullmatch(markers.placeholder, draft) else draft
    busy, background, watching = (
        bool(re.search(marker, bottom, re.MULTILINE)) for marker in (markers.busy, markers.background, markers.watching)
    )
    sight = Sight.BUSY if busy else Sight.DRAFT if draft else Sight.EMPTY
    return Screen(sight, draft, None, complaint, background, watching)
