"""What the commands about items share: an item's number, text from an argument or stdin, and its labels."""

import sys
from typing import Annotated

import typer

from reconciler.cli.options import valued
from reconciler.core.reasons import Reason, UsageError
from reconciler.core.text import one_line
from reconciler.work.threads import MAX_TEXT


def item_number(text: str) -> int:
    digits = text.removeprefix("#")
    if not (digits.isdecimal() and len(digits) < 19):
        raise UsageError(
            Reason.INVALID_VALUE, f"{one_line(text, 40)!r} is not an item's number", "Give one such as 12."
        )
    return int(digits)


def read_text(given: str | None) -> str:
    if given is not None and given != "-":
        return given
    if sys.stdin is None or (given is None and sys.stdin.isatty()):
        raise UsageError(Reason.INVALID_VALUE, "no text was given", "Put it in quotes, or give - to read stdin.")
    # Enough to be refused as too large, also after a byte order mark.
    return sys.stdin.buffer.read(MAX_TEXT + 4).decode("utf-8-sig", errors="replace")


Id = Annotated[int, typer.Argument(metavar="ID", parser=item_number, help="The item's number.", show_default=False)]
Text = Annotated[
    str | None,
    typer.Argument(metavar="TEXT", help="In quotes. Read from stdin when it is - or left out.", show_default=False),
]
Remark = Annotated[str, typer.Argument(metavar="TEXT", help="For the thread. - reads stdin.", show_default=False)]
Title = Annotated[str | None, valued("--title", "TEXT", "Set the item's title.")]
StatusLine = Annotated[str | None, valued("--status-line", "TEXT", "Set the line on where it stands.", "--status")]
