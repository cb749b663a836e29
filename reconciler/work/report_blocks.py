"""Reading the tasks or findings that end an agent's report.

A mistake costs the agent another turn, so whatever has one clear meaning is accepted, and nothing is dropped unsaid.
"""

import json
import re
import textwrap
from typing import Any, NamedTuple

from reconciler.core.frozen import replace
from reconciler.core.reasons import FleetError, Reason
from reconciler.work import batch_files
from reconciler.work.batch_files import Entry

TASKS, FINDINGS = "tasks", "findings"
"""The marks on the fenced blocks."""
MAX_ENTRIES = 200

_FENCE = re.compile(r"([ \t]*)(`{3,}|~{3,})([^`]{0,80})")
_NOTHING = re.compile(r"(?i)\W*(none|no findings)?\W*|findings:\s*(\[\s*\])?")


class Finding(NamedTuple):
    title: str
    text: str
    priority: int


def tasks(report: str) -> list[Entry]:
    """Empty when the report has no such block."""
    found = _blocks(report, TASKS)
    if len(found) > 1:
        raise FleetError(Reason.INVALID_VALUE, f"it has {len(found)} `{TASKS}` blocks", "Give all of them in one.")
    entries = batch_files.parse(found[0], TASKS) if found else []
    _limit(len(entries), TASKS)
    for entry in entries:
        # To a model, `after: 1` is as likely to mean its first task as the item #1.
        if entry.after_items:
            message = f"{entry.label} comes after {entry.after_items[0]}, which is no task's ref"
            raise FleetError(Reason.NOT_FOUND, message, "Give each task a `ref`, and name only those in `after`.")
    # With a key, a revised task would stand for the one that it replaces.
    return [replace(entry, key=None) for entry in entries]


def findings(report: str) -> list[Finding]:
    """Those of every such block. Keys of the agent's own, such as `severity`, become lines of the text."""
    blocks = _blocks(report, FINDINGS)
    if not blocks and re.search(r"(?m)^[ \t]*- +title:", report):
        raise FleetError(Reason.INVALID_VALUE, f"its findings are not in a fenced block marked `{FINDINGS}`")
    filled = [block for block in blocks if not _NOTHING.fullmatch(block.strip()[:200])]
    rows = [row for block in filled for row in batch_files.read(block, FINDINGS)]
    _limit(len(rows), FINDINGS)
    return [_finding(place, row) for place, row in enumerate(rows, 1)]


def _finding(place: int, row: dict[str, Any]) -> Finding:
    fields = {key: _as_text(value) for key, value in row.items() if value}
    title, text = fields.pop("title", ""), fields.pop("text", "")
    priority = int(fields.pop("priority")) if re.fullmatch(r"[+-]?[0-9]{1,9}", fields.get("priority", "")) else 0
    whole = "\n".join([text, *(f"{key}: {value}" for key, value in fields.items())]).strip() or title
    if not whole:
        raise FleetError(Reason.INVALID_VALUE, f"finding {place} is empty", "Give it `title` and `text`.")
    return Finding(title or whole.partition("\n")[0], whole, priority)


def _as_text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _limit(count: int, what: str) -> None:
    if count > MAX_ENTRIES:
        raise FleetError(Reason.TOO_LARGE, f"it has {count:,} {what}", f"Give at most {MAX_ENTRIES}.")


def _blocks(report: str, mark: str) -> list[str]:
    """A fence that is indented further than the opening one is part of an entry's text."""
    found: list[list[str]] = []
    opened = None
    for line in re.split(r"\r\n?|\n", report.removeprefix("\ufeff")):
        fence = _FENCE.fullmatch(line.rstrip())
        if opened is None:
            if fence and mark in re.findall(r"[\w./-]+", fence[3].lower()):
                opened = fence
                found.append([])
        elif fence and not fence[3] and fence[2].startswith(opened[2]) and len(fence[1]) <= len(opened[1]) + 1:
            opened = None
        else:
            found[-1].append(line)
    return [textwrap.dedent("\n".join(lines)) for lines in found]
