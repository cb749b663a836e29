"""The morning summary as text and as Markdown. Both are made from the same sections."""

import re
import time
from typing import NamedTuple

from reconciler.cli.output import Painter
from reconciler.control.summary import LISTED
from reconciler.core.text import one_line
from reconciler.work.views import Json

_HEADER = ["project", "done", "failed", "runs", "tokens in", "tokens out", "cost"]


class Entry(NamedTuple):
    name: str
    text: str
    command: str = ""
    """Made of our own words and a number or a unit's name, so it needs no escaping."""


class Section(NamedTuple):
    title: str
    style: str
    entries: list[Entry]
    total: int
    more: str
    """The command that lists them all."""
    empty: str = ""


def text(summary: Json, paint: Painter) -> list[str]:
    lines = [paint(_heading(summary), "bold")]
    for section in _sections(summary):
        lines += ["", paint(f"{section.title} ({section.total})", section.style) if section.total else section.empty]
        for name, words, command in section.entries:
            lines.append(f"  {paint(name, 'bold')}  {paint(words)}")
            lines += [f"  {' ' * len(name)}  {paint(command, 'dim')}"] * bool(command)
        if rest := section.total - len(section.entries):
            lines.append(paint(f"  and {rest} more: {section.more}", "dim"))
    if rows := _table(summary):
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)]) for row in rows]
        lines += ["", paint(table[0], "bold"), *map(paint, table[1:])]
    return [*lines, "", *_footer(summary)]


def markdown(summary: Json) -> list[str]:
    lines = [f"# {_escaped(_heading(summary))}"]
    for section in _sections(summary):
        lines += ["", f"## {section.title} ({section.total})", ""] if section.total else ["", section.empty]
        for name, words, command in section.entries:
            lines.append(f"- **{_escaped(name)}** {_escaped(words)}" + (f" · `{command}`" if command else ""))
        if rest := section.total - len(section.entries):
            lines.append(f"- and {rest} more: `{section.more}`")
    if rows := _table(summary):
        header, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
        lines += ["", "## Projects", "", header, "|---" + "|--:" * (len(_HEADER) - 1) + "|", *body]
    return [*lines, "", " ".join(_footer(summary))]


def _escaped(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~!]|(?<=\w):(?=//)|(?<=www)\.|@", r"\\\g<0>", words)


def _heading(summary: Json) -> str:
    return f"fleet {summary['fleet']} · since {time.strftime('%a %b %d %H:%M', time.localtime(summary['since']))}"


def _sections(summary: Json) -> list[Section]:
    totals = summary["totals"]
    needs = [_need(need) for need in summary["needs"]]
    ready = [_item(item, "verified" if item["verified"] else "", "land") for item in summary["ready"]]
    troubles = [Entry(found["reason"], one_line(found["message"], 300)) for found in summary["diagnostics"]]
    troubles += [_unit(unit) for unit in summary["unhealthy"]]
    stuck, failed, done = (
        [_item(item, item["status_line"], verb) for item in summary[kind]]
        for kind, verb in (("stuck", "show"), ("failed", "show"), ("done", ""))
    )
    calm = "No questions for you." if ready or failed or stuck or troubles else "Nothing needs you."
    sections = [
        Section("Needs you", "yellow", needs[:LISTED], len(needs), "fleet needs", calm),
        Section("Ready to land", "cyan", ready[:LISTED], len(ready), "fleet report --json"),
        Section("Failed", "red", failed, totals["failed"], "fleet feed --status failed"),
        Section("Stuck", "red", stuck, totals["stuck"], "fleet feed --status blocked"),
        Section("Unhealthy", "red", troubles[:LISTED], len(troubles), "fleet status"),
        Section("Done", "green", done, totals["done"], "fleet feed --status done"),
    ]
    return [section for section in sections if section.total or section.empty]


def _need(need: Json) -> Entry:
    options = f" ({' / '.join(need['options'])})" if need["options"] else ""
    words = f"{need['project'] or 'unrouted'} · {one_line(need['question'], 300)}{options}"
    return Entry(f"#{need['id']}", one_line(words, 600), f"fleet answer {need['id']} TEXT")


def _item(item: Json, remark: str, verb: str) -> Entry:
    words = " · ".join(filter(None, (item["project"] or "unrouted", item["title"], remark)))
    return Entry(f"#{item['id']}", one_line(words, 500), f"fleet {verb} {item['id']}" if verb else "")


def _unit(unit: Json) -> Entry:
    words = f"{unit['reason'] or unit['state']}: {unit['message'].partition(chr(10))[0]}"
    return Entry(unit["unit"], one_line(words, 300), f"fleet why {unit['unit']}")


def _table(summary: Json) -> list[list[str]]:
    projects = summary["projects"]
    rows = [_row(each["project"] or "(no project)", each) for each in projects]
    return [_HEADER, *rows, *[_row("total", summary["totals"])] * (len(rows) > 1)] if rows else []


def _row(name: str, sums: Json) -> list[str]:
    counts = (f"{sums[key]:,}" for key in ("done", "failed", "runs", "input_tokens", "output_tokens"))
    return [name, *counts, f"${sums['cost']:,.2f}" if sums["runs"] > sums["unpriced"] else "-"]


def _footer(summary: Json) -> list[str]:
    budget, totals = summary["budget"], summary["totals"]
    cap = "" if budget["daily_cost"] is None else f" of ${budget['daily_cost']:,.2f}"
    lines = [f"Last 24 hours: {budget['runs']:,} of {budget['daily_runs']:,} runs, ${budget['cost']:,.2f}{cap}."]
    if totals["unpriced"]:
        lines.append(f"{totals['unpriced']:,} of {totals['runs']:,} runs reported no cost.")
    return lines
