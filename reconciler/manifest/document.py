"""YAML or JSON to plain values that remember their lines.

Every scalar stays the text that was typed, so `no`, `007` and `1.10` survive. The values are built from libyaml's
events with no recursion, which is several times faster than a YAML loader and lets the limits apply while reading.
"""

import json
import re
from typing import Any

import yaml

from reconciler.core.reasons import BadFile, Reason
from reconciler.manifest.findings import Findings

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 2_000_000
"""After aliases are expanded. Every 64 characters of a long text count as one more value."""
_COLLECTION = 8
"""What a mapping or a list counts as, for the memory that it takes."""

_TOO_DEEP = f"nesting is deeper than {MAX_DEPTH} levels"
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TAGS = frozenset({"!", *(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "map", "seq"))})
_MISTAKES = (
    (rb"[ -]*\t", "a tab is used for indentation", "Indent with spaces."),
    (rb" *(?:[\w-]+:|-)?\xc2\xa0", "a no-break space stands for a space", "Type the line again with plain spaces."),
    (rb"\s*(?://|/\*)", "a comment must start with #", "Write `#` in its place, or remove the line."),
    (rb"```", "a Markdown fence was pasted with the text", "Remove each line of backticks."),
)
_MERGE = sentinel("_MERGE")
_NO_KEY = sentinel("_NO_KEY")


class Table(dict[str, Any]):
    """A mapping. `lines` has the line of each key, and `nulls` how each value that is None was typed."""

    __slots__ = ("lines", "nulls")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.nulls: dict[str, str] = {}

    def table(self, key: str) -> Table:
        """The mapping under a key that may be missing or have no value."""
        return self.get(key) or EMPTY


class Items(list[Any]):
    """A list. `lines` has the line of each entry."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


EMPTY = Table()


def parse(data: bytes, findings: Findings) -> Any:
    """Raises BadFile when reading cannot go on. Lesser errors are left in `findings`."""
    if len(data) > MAX_BYTES:
        raise findings.too_large(f"the file is larger than {MAX_BYTES >> 20} MiB", 1)
    data = _json_as_yaml(data)
    try:
        return _build(getattr(yaml, "CBaseLoader", yaml.BaseLoader)(data), findings)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, findings) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        message = f"the file is not UTF-8 text: {error.reason}"
        raise findings.fatal(
            Reason.INVALID_YAML, message, "Save it as UTF-8, with no control characters.", line
        ) from None


def _build(parser: Any, findings: Findings) -> Any:
    documents = Items()
    node: Any = documents
    key: Any = _NO_KEY
    key_line = weight = 0
    outer: list[tuple[Any, Any, int, Any, int]] = []
    anchors: dict[str, tuple[Any, int]] = {}
    merges: dict[int, tuple[Any, int]] = {}
    for event in iter(parser.get_event, None):
        kind, bare = event.__class__, False
        if kind is yaml.ScalarEvent:
            value, bare, start = event.value, event.implicit[0], weight
            weight += 1 + (len(value) >> 6)
            if not bare and "\0" in value:
                findings.error(Reason.INVALID_VALUE, "text holds a NUL", "Remove it.", event.start_mark.line + 1)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(outer) >= MAX_DEPTH:
                raise findings.too_large(_TOO_DEEP, event.start_mark.line + 1)
            outer.append((node, key, key_line, event, weight))
            node, key = Table() if kind is yaml.MappingStartEvent else Items(), _NO_KEY
            weight += _COLLECTION
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = node
            if merges and id(value) in merges:
                _merge(value, *merges.pop(id(value)), findings)
            node, key, key_line, event, start = outer.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                # The name is left out: this may be a password that starts with a star.
                fix = "Define the anchor above, outside the value that uses it. Quote text that starts with `*`."
                raise findings.fatal(Reason.INVALID_YAML, "an alias has no anchor", fix, event.start_mark.line + 1)
            value, size = anchors[event.anchor]
            weight += size
        elif kind is yaml.DocumentStartEvent and documents:
            fix = "Remove the `---` line, and join the two parts."
            raise findings.fatal(Reason.INVALID_YAML, "a second document starts here", fix, event.start_mark.line + 1)
        else:
            continue

        line = event.start_mark.line + 1
        if weight > MAX_VALUES:
            raise findings.too_large(f"with its aliases expanded, the file has over {MAX_VALUES:,} values", line)
        if kind is not yaml.AliasEvent:
            if event.anchor:
                anchors[event.anchor] = (value, weight - start)
            if event.tag and event.tag not in _TAGS:
                findings.error(Reason.INVALID_YAML, "tags are not supported", "Quote text that starts with `!`.", line)

        if node.__class__ is Items:
            node.append(value)
            node.lines.append(line)
        elif key is _NO_KEY:
            if value.__class__ is not str:
                raise findings.fatal(
                    Reason.INVALID_YAML, "a key must be text", "Quote text that starts with `{`.", line
                )
            key, key_line = _MERGE if bare and value == "<<" else value, line
        else:
            if key in node or (key is _MERGE and id(node) in merges):
                _repeated(node, key, key_line, findings)
            elif key is _MERGE:
                merges[id(node)] = (value, key_line)
            else:
                if bare and value in _NULLS:
                    node.nulls[key], value = value, None
                node[key], node.lines[key] = value, key_line
            key = _NO_KEY
    if not documents or not documents[0]:
        raise findings.fatal(Reason.INVALID_YAML, "the file is empty", "Declare `projects`, or run `fleet init`.", 1)
    return documents[0]


def _repeated(table: Table, key: Any, line: int, findings: Findings) -> None:
    if key is _MERGE:
        findings.error(Reason.DUPLICATE_KEY, "<< is repeated", "Merge several as `<<: [*first, *second]`.", line)
    else:
        # `{TOKEN=value}` is a key too, and must not be shown.
        shown = key if re.fullmatch(r"[\w.-]{1,64}", key) else "a key"
        message = f"{shown} is repeated; it is also on line {table.lines[key]}"
        findings.error(Reason.DUPLICATE_KEY, message, "Remove or rename one of them.", line)


def _merge(table: Table, sources: Any, line: int, findings: Findings) -> None:
    for source in sources if isinstance(sources, Items) else [sources]:
        if not isinstance(source, Table):
            findings.error(Reason.INVALID_YAML, "<< can merge only mappings", "Write `<<: *anchor`.", line)
            continue
        for key, value in source.items():
            if key not in table:
                table[key], table.lines[key] = value, source.lines[key]
                if value is None:
                    table.nulls[key] = source.nulls.get(key, "")


def _json_as_yaml(data: bytes) -> bytes:
    """Respell the few things that JSON allows and libyaml reads otherwise. Lines stay where they are."""
    if not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        return data
    if data.count(b",") + _COLLECTION * (data.count(b"{") + data.count(b"[")) > MAX_VALUES:
        # Only `_build` stops at the limit. `json.loads` would make every value first.
        return data.replace(b"\t", b" ")
    try:
        text = data.decode("utf-8-sig")
        json.loads(text)
    except ValueError, RecursionError:
        return data

    def respell(found: re.Match[str]) -> str:
        character = json.loads(f'"{found[0]}"')
        return f"\\U{ord(character):08x}"

    awkward = r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
    return re.sub(awkward, respell, text.replace("\t", " ")).encode()


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, findings: Findings) -> BadFile:
    """PyYAML's own message may quote the line, which may hold a secret."""
    lines = data.splitlines()
    at = min(error.problem_mark.line if error.problem_mark else 0, max(len(lines) - 1, 0))
    if "nesting depth" in str(error.problem):
        # libyaml reads ahead within a line, and may meet its own limit first.
        return findings.too_large(_TOO_DEEP, at + 1)
    # The parser often stumbles only on the line after the mistake.
    for near in (at, at - 1):
        for pattern, message, fix in _MISTAKES:
            if 0 <= near < len(lines) and re.match(pattern, lines[near]):
                return findings.fatal(Reason.INVALID_YAML, message, fix, near + 1)
    context = (
        f" {error.context} from line {error.context_mark.line + 1}" if error.context and error.context_mark else ""
    )
    fix = "Check the indentation, brackets and quotes. Quote text that holds `: ` or starts with `{`, `[` or `@`."
    return findings.fatal(Reason.INVALID_YAML, f"{error.problem}{context}", fix, at + 1)
