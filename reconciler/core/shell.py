"""Which program a command needs, as far as that can be told without running it."""

import re
from collections.abc import Sequence

_OF_THE_SHELL = (
    r"\.|alias|break|case|cd|command|continue|echo|eval|exec|exit|export|false|for|function|getopts|hash|if|kill|local"
    r"|printf|pwd|read|readonly|return|set|shift|source|test|time|times|trap|true|type|ulimit|umask|unset|until|wait|while"
)
_FIRST_WORD = rf"\s*(?:exec +)?(?!(?:{_OF_THE_SHELL})(?:\s|$))([\w./][\w./+-]*)(?:\s+[^\s(]|\s*$)"


def needed_program(command: str | Sequence[str]) -> str | None:
    """None for a script that may do without its first word, or whose first word is not a plain name."""
    if not isinstance(command, str):
        if tuple(command[:2]) != ("/bin/sh", "-c") or len(command) != 3:
            return next(iter(command), None)
        command = command[2]
    found = None if re.search(r"\|\||;|\n.", command) else re.match(_FIRST_WORD, command)
    return found[1] if found else None
