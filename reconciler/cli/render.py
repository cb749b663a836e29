"""A report as text: one aligned row for each unit, then the diagnostics, then the sums."""

from collections import Counter
from collections.abc import Sequence

from reconciler.cli.output import Painter, diagnostic_lines, short_path
from reconciler.core.reasons import Action, Reason, Severity, State
from reconciler.core.report import Goal, Report, Verdict
from reconciler.core.text import counted

_WARNED = frozenset({State.ORPHAN, State.UNWATCHED, State.LIMITED})
_STYLES = {"OK": "green", "WARN": "yellow", "FAIL": "red", "WAIT": "yellow", "STOP": "magenta"}
_SUMS = {
    "START": ("to start", "started"),
    "RESTART": ("to restart", "restarted"),
    "STOP": ("to stop", "stopped"),
    "WAIT": ("waiting", "waiting"),
    "REFUSED": ("refused", "refused"),
    "FAIL": ("unhealthy", "unhealthy"),
}
_STANDING = {"WARN": "with a warning", "OK": "fine"}
_WIDEST_NAME = 40


def tag(verdict: Verdict, goal: Goal = Goal.CONVERGE) -> str:
    if verdict.action is Action.REFUSE or (verdict.failing and goal is not Goal.DOWN):
        return "FAIL"
    if verdict.action is not Action.NONE:
        return verdict.action.upper()
    warned = verdict.state in _WARNED or verdict.reason in (Reason.DRIFTED, Reason.QUEUE_UNREAD)
    return "WARN" if warned and goal is not Goal.DOWN else "OK"


def row(verdict: Verdict, label: str, paint: Painter, widths: tuple[int, int, int] = (7, 0, 0)) -> str:
    told = verdict.reason and verdict.reason.value != verdict.state.value
    reason = f"{verdict.reason}: " if told and (label == "FAIL" or verdict.reason is Reason.NOT_OURS) else ""
    first, *more = f"{reason}{verdict.message}".split("\n")
    first += f" (line {verdict.line})" if verdict.line else ""
    name = verdict.unit.ljust(widths[1])
    state = verdict.state.ljust(widths[2])
    line = (
        f"{paint(label.ljust(widths[0]), _STYLES.get(label, 'cyan'))}  {paint(name, 'bold')}  {state}  {paint(first)}"
    )
    indent = "\n" + " " * (widths[0] + len(name) + len(state) + 6)
    return indent.join([line.rstrip(), *map(paint, more), *([paint(verdict.fix, "dim")] if verdict.fix else [])])


def render(report: Report) -> str:
    paint = Painter()
    labels = [tag(verdict, report.goal) for verdict in report.units]
    widths = (
        max(map(len, labels), default=0),
        min(max((len(verdict.unit) for verdict in report.units), default=0), _WIDEST_NAME),
        max((len(verdict.state) for verdict in report.units), default=0),
    )
    blocks = [
        _heading(report, paint),
        [row(verdict, label, paint, widths) for verdict, label in zip(report.units, labels, strict=True)],
        diagnostic_lines(report.diagnostics, paint),
        [sums(report, labels)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _heading(report: Report, paint: Painter) -> list[str]:
    source = report.source
    place = source.url if source else short_path(report.file)
    revision = f" @ {report.revision[:7]}" if report.revision else ""
    stand_in = " (as last applied)" if report.bad_file else ""
    lines = [paint(f"fleet {report.fleet}", "bold") + paint(f" · {place}{revision}{stand_in}")]
    if source:
        tried, applied = (commit[:7] if commit else "none" for commit in (source.tried, source.applied))
        lines.append(
            paint(
                f"following {source.branch or 'the default branch'}: last tried {tried}, last applied {applied}", "dim"
            )
        )
    return lines


def sums(report: Report, labels: Sequence[str] = ()) -> str:
    """`labels` are the rows' tags, if they are at hand."""
    rows = zip(report.units, labels or (tag(row, report.goal) for row in report.units), strict=True)
    counts = Counter("REFUSED" if row.action is Action.REFUSE else label for row, label in rows)
    parts = [f"{counts[label]} {words[report.done]}" for label, words in _SUMS.items() if counts[label]]
    if report.goal is Goal.STATUS:
        parts += [f"{counts[label]} {words}" for label, words in _STANDING.items() if counts[label]]
    elif rest := counts["OK"] + counts["WARN"]:
        parts.append(f"{rest} unchanged")
    if errors := sum(found.severity is Severity.ERROR for found in report.diagnostics):
        parts.append(counted(errors, "error"))
    return ", ".join(parts) or "no units"
