"""Changing one value of a YAML or JSON file and no other byte of it.

ruamel.yaml's round-trip parser says where each value stands, and its dumper writes the new one. Dumping the whole
document would keep the comments, but not the owner's indentation, alignment or line breaks.
"""

import io
import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString


@dataclass
class _Span:
    start: int
    end: int
    column: int
    text: str | None = None
    flow: bool = False
    entries: list[tuple[_Span, _Span]] = field(default_factory=list)
    """Of a mapping: each key with its value."""
    opened: int = 0
    """Of a mapping: where its start ends, which is after the `{` if it has one."""


def dump(value: Any, flow: bool = False, indent: int = 2) -> str:
    """New YAML in the style of the documentation: mappings in blocks, and lists on one line."""
    yaml = YAML()
    yaml.width, yaml.default_flow_style = 10**9, flow
    yaml.indent(mapping=indent)
    out = io.StringIO()
    yaml.dump(_styled(value, flow), out)
    return out.getvalue()


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at `path`, making the mappings that lead to it. `text` holds a mapping."""
    # A tab is as wide as a space here, and JSON that is indented with tabs is not YAML.
    parsed = iter(YAML().parse(text.replace("\t", " ")))
    mapping = root = _span(next(e for e in parsed if isinstance(e, events.MappingStartEvent)), parsed, text)
    depth = 0
    while (entry := next((e for e in mapping.entries if e[0].text == path[depth]), None)) and depth + 1 < len(path):
        if not entry[1].entries and not _has_only_comments(entry[1], text):
            break
        mapping, depth = entry[1], depth + 1
    for key in reversed(path[depth + 1 :]):
        value = {key: value}
    editor = _Editor(text, root)
    return editor.replace(mapping, *entry, value) if entry else editor.add(mapping, path[depth], value)


class _Editor:
    def __init__(self, text: str, root: _Span) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._json = text.lstrip().startswith("{")
        nested = (value.entries[0][0] for _, value in root.entries if value.entries and not value.flow)
        self._indent = next((key.column - root.entries[0][0].column for key in nested), 2)

    def add(self, mapping: _Span, key: str, value: Any) -> str:
        if _has_only_comments(mapping, self._text):
            gap = " " * (self._text[mapping.opened] == "#")
            return self._splice(mapping.opened, mapping.opened, self._inline({key: value})[1:-1] + gap)
        if not mapping.entries:
            return self._splice(mapping.start, mapping.end, self._inline({key: value}))
        last_key, last = mapping.entries[-1]
        if not mapping.flow:
            return self._add_lines(last.end, {key: value}, last_key.column)
        own_line = self._text[last_key.start - last_key.column : last_key.start]
        gap = self._newline + own_line if own_line.isspace() else " "
        return self._splice(last.end, last.end, f",{gap}{self._inline({key: value})[1:-1]}")

    def replace(self, mapping: _Span, key: _Span, old: _Span, value: Any) -> str:
        colon = self._text.index(":", key.end) + 1
        end = len(self._text[: old.end].rstrip())
        gap = self._text[colon : old.start]
        comments = gap.rstrip() if "#" in gap else ""
        if mapping.flow or not (isinstance(value, dict) and value):
            if old.start < end and gap and (mapping.flow or "\n" not in gap):
                return self._splice(old.start, end, self._inline(value))
            return self._splice(colon, end, f" {self._inline(value)}{comments}")
        self._text = self._splice(colon, end, comments)
        return self._add_lines(colon + len(comments), value, key.column + self._indent)

    def _add_lines(self, after: int, entries: dict[str, Any], column: int) -> str:
        """Comments that are indented further belong to the entry above, so the new lines go below them."""
        rest = re.compile(rf"(?:(?<=\n)|.*\n?)(?: {{{column + 1},}}#.*\n?)*").match(self._text, after)
        at = rest.end() if rest else after
        lines = textwrap.indent(dump(entries, indent=self._indent), " " * column, lambda line: line != "\n")
        return self._splice(at, at, ("\n" * (self._text[at - 1] != "\n") + lines).replace("\n", self._newline))

    def _inline(self, value: Any) -> str:
        if self._json:
            return json.dumps(value, ensure_ascii=False)
        return dump({"key": value}, flow=True).removeprefix("{key: ").removesuffix("}\n")

    def _splice(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]


def _has_only_comments(span: _Span, text: str) -> bool:
    """A mapping such as `{ # none yet`, which is filled and not replaced."""
    return span.opened > 0 and not span.entries and "#" in text[span.start : span.end]


def _span(event: Any, parsed: Iterator[Any], text: str) -> _Span:
    span = _Span(event.start_mark.index, event.end_mark.index, event.start_mark.column, getattr(event, "value", None))
    if not isinstance(event, events.CollectionStartEvent):
        return span
    children = []
    while not isinstance(child := next(parsed), events.CollectionEndEvent):
        children.append(_span(child, parsed, text))
    if isinstance(event, events.MappingStartEvent):
        span.entries, span.opened = list(zip(children[::2], children[1::2], strict=True)), event.end_mark.index
    for key, value in span.entries:
        # A missing value has no place of its own, and is reported at whatever follows it.
        if value.start == value.end:
            value.start = value.end = key.end + (text[key.end :].startswith(":"))
    span.flow = bool(event.flow_style)
    span.end = child.end_mark.index if span.flow else children[-1].end
    return span


def _styled(value: Any, flow: bool) -> Any:
    if isinstance(value, dict):
        return {key: _styled(item, flow) for key, item in value.items()}
    if isinstance(value, list):
        items = CommentedSeq(_styled(item, flow=True) for item in value)
        items.fa.set_flow_style()
        return items
    if not isinstance(value, str):
        return value
    if not flow and "\n" in value and value.replace("\n", "").isprintable() and not re.search(r"\A\s|\n\n\Z", value):
        return LiteralScalarString(value)
    if not value.isprintable():
        return DoubleQuotedScalarString(value)
    # Between brackets, libyaml and ruamel disagree on when these need quotes.
    return SingleQuotedScalarString(value) if flow and re.search("[:?]", value) else value
