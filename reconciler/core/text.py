"""Text for people: that of others made safe to show, and our own durations, counts and lists."""

import re
from collections.abc import Iterable
lazy from difflib import get_close_matches

_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def plain(text: str) -> str:
    """Drop escape sequences, control characters and direction overrides. Tabs and newlines stay."""
    return text if text.isprintable() else re.sub(_CONTROL, "", re.sub(_SEQUENCE, "", text))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(plain(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def span(seconds: float) -> str:
    """A duration as a person would say it."""
    for size, suffix in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{suffix}"
    return f"{seconds:.0f}s" if seconds >= 1 else f"{seconds * 1000:.0f}ms"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few, and how many others there are."""
    listed = list(dict.fromkeys(names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def suggest(word: str, choices: list[str]) -> str:
    """A fix for a name that does not exist."""
    folded = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), folded, n=1):
        return f"Did you mean {folded[close[0]]}?"
    return f"Choose from: {', '.join(choices[:12])}{', …' if len(choices) > 12 else ''}." if choices else ""
