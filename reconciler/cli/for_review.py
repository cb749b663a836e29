"""A plan for those who review it: as a pull-request comment, or as annotations on the file's lines.

Anyone who can open a pull request chooses the text in it. In Markdown all of that text stands inside one code block,
where no link, image, mention or HTML is live. In an annotation it is escaped, so it cannot begin a command of its own.
"""

import os
import re
from collections.abc import Iterator

from reconciler.cli.output import Painter, diagnostic_lines, short_path
from reconciler.cli.render import sums, tag
from reconciler.control.changes import summary
from reconciler.control.comparison import Comparison
from reconciler.control.versions import repository_of
from reconciler.core.frozen import Frozen
from reconciler.core.reasons import Action, Diagnostic, Reason, Severity
from reconciler.core.report import Report
from reconciler.core.text import counted, one_line

LONGEST_BLOCK = 28_000
"""GitHub refuses a comment of over 65,536 characters, and there are two blocks."""
LONGEST_LINE = 1000
_MARKS = {"START": "+", "STOP": "-", "FAIL": "-"}
_STYLES = {"START": "green", "STOP": "magenta", "FAIL": "red"}


class Entry(Frozen):
    """One thing that would change, or that is wrong."""

    label: str
    subject: str
    message: str
    fix: str = ""
    line: int | None = None


def text(report: Report) -> str:
    assert isinstance(report, Comparison)
    paint, entries = Painter(), list(_entries(report))
    rows = [
        paint(entry.label.ljust(7), _STYLES.get(entry.label, "yellow")) + paint(row[7:])
        for entry, row in zip(entries, _rows(entries), strict=True)
    ]
    heading = paint(f"fleet {report.fleet}", "bold") + paint(f" · {short_path(report.file)} against {report.against}")
    blocks = ([heading], rows, diagnostic_lines(report.diagnostics, paint), [_verdict(report)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def markdown(report: Report) -> str:
    entries = sorted(_entries(report), key=lambda entry: entry.label != "FAIL")
    rows = [f"{_MARKS.get(entry.label, '!')} {row}" for entry, row in zip(entries, _rows(entries), strict=True)]
    # A fleet's name is only letters, digits and `_.-`.
    parts = [f"### fleet plan{f' for `{report.fleet}`' if report.fleet else ''}", f"**{_verdict(report)}**"]
    if report.diagnostics:
        wider = sum(found.reason is Reason.WIDER_ACCESS for found in report.diagnostics)
        parts += [f"Look closely: this widens access in {counted(wider, 'place')}."] * bool(wider)
        parts.append(_block([_finding(found) for found in _gravest_first(report)]))
    if rows:
        parts.append(_block(rows))
    return "\n\n".join(parts)


def annotations(report: Report) -> str:
    """GitHub shows only the first ten of each level."""
    lines = [
        _command(found.severity, found.file or report.file, found.line, found.reason, found.message, found.fix)
        for found in _gravest_first(report)
    ]
    for entry in _entries(report):
        level = {"FAIL": "error", "WARN": "warning"}.get(entry.label, "notice")
        title = f"{entry.label.lower()} {entry.subject}"
        lines.append(_command(level, report.file, entry.line, title, f"{entry.subject}: {entry.message}", entry.fix))
    return "\n".join([*lines, _verdict(report)])


def _entries(report: Report) -> Iterator[Entry]:
    comparing = isinstance(report, Comparison)
    for verdict in report.units:
        label = tag(verdict)
        if verdict.action is Action.NONE and comparing:
            label = "CHANGE" if verdict.changes else "OK"
        if label != "OK":
            reason = f"{verdict.reason}: " if label == "FAIL" and verdict.reason else ""
            line = verdict.line or next((each.origin.line for each in verdict.changes if each.origin), None)
            yield Entry(label, verdict.unit, reason + verdict.message, verdict.fix, line)
    for setting in report.settings if isinstance(report, Comparison) else ():
        yield Entry("CHANGE", setting.scope, summary((setting.change,)), line=setting.line)


def _rows(entries: list[Entry]) -> list[str]:
    width = min(max((len(entry.subject) for entry in entries), default=0), 30)
    rows = []
    for entry in entries:
        where = f" (line {entry.line})" if entry.line and f"line {entry.line})" not in entry.message else ""
        said = one_line(f"{entry.message}{where}{f'. {entry.fix}' if entry.fix else ''}", LONGEST_LINE)
        rows.append(f"{entry.label:7}  {entry.subject:{width}}  {said}")
    return rows


def _verdict(report: Report) -> str:
    if report.bad_file:
        return "No plan could be made"
    if not isinstance(report, Comparison):
        return sums(report)
    if report.ok and not report.pending:
        return "No changes"
    others = sum(entry.label == "CHANGE" for entry in _entries(report))
    acting = tuple(verdict for verdict in report.units if verdict.action is not Action.NONE)
    parts = [sums(Report("", "", units=acting))] if acting else []
    return ", ".join(parts + [f"{others} changed with no restart"] * bool(others)) or "Refused"


def _gravest_first(report: Report) -> list[Diagnostic]:
    return sorted(
        report.diagnostics, key=lambda d: (d.severity is not Severity.ERROR, d.reason is not Reason.WIDER_ACCESS)
    )


def _finding(found: Diagnostic) -> str:
    place = f"{_in_repository(found.file)}{f':{found.line}' if found.line else ''}: " if found.file else ""
    said = f"{place}{found.reason}: {found.message}{f'. {found.fix}' if found.fix else ''}"
    return f"{'-' if found.severity is Severity.ERROR else '!'} {one_line(said, LONGEST_LINE)}"


def _block(lines: list[str]) -> str:
    """Every line begins with a mark of ours, so none can close the fence."""
    size = 0
    for count, line in enumerate(lines):
        size += len(line.encode()) + 1
        if size > LONGEST_BLOCK:
            lines = [*lines[:count], f"# and {len(lines) - count} more: see `--format text`"]
            break
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", "\n".join(lines))), default=0))
    return "\n".join([f"{fence}diff", *lines, fence])


def _command(level: str, file: str, line: int | None, title: str, message: str, fix: str) -> str:
    given = {"file": file and _in_repository(file), "line": line, "title": title}
    properties = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in given.items() if value)
    said = "\n".join(one_line(part, LONGEST_LINE) for part in (message, fix) if part)
    return f"::{level} {properties}::{_escaped(said)}"


def _escaped(text: str, also: str = "") -> str:
    return re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found[0]):02X}", text)


def _in_repository(file: str) -> str:
    top = repository_of(file) if os.path.isabs(file) else None
    return os.path.relpath(file, top) if top else short_path(file)
