"""Reading a list of items with references between them: a batch file, or the block that ends a plan or a review."""

import re
from contextlib import suppress
from typing import Any

import yaml

from reconciler.core.frozen import Frozen
from reconciler.core.graph import cycle_error, find_cycle
from reconciler.core.reasons import BadFile, Reason, UsageError
from reconciler.core.text import one_line, suggest
from reconciler.manifest import document
from reconciler.manifest.findings import Findings

VERSION = 1
MAX_BYTES = 16 * 2**20
MAX_ENTRIES = 10_000
MAX_EDGES = 100_000
_KEYS = ["ref", "title", "text", "type", "project", "after", "priority", "writes", "key"]
_EXAMPLE = "Give a list of entries, such as `- {ref: a, text: Add the table}` and `- {text: Use it, after: [a]}`."
_HASHED_WORD = re.compile(r"[ \t]+(#\w+)")


class Entry(Frozen):
    label: str
    """How a message names it."""
    text: str
    ref: str | None = None
    title: str | None = None
    type: str | None = None
    project: str | None = None
    key: str | None = None
    priority: int | None = None
    writes: tuple[str, ...] = ()
    after_entries: tuple[int, ...] = ()
    """Places in the list."""
    after_items: tuple[int, ...] = ()


def parse(text: str, under: str = "items") -> list[Entry]:
    """Raises FleetError for any mistake, or a cycle."""
    rows = read(text, under)
    places: dict[str, int] = {}
    for place, fields in enumerate(rows):
        ref = _text(fields, "ref", f"entry {place + 1}")
        if ref is not None and places.setdefault(ref, place) != place:
            message = f"entries {places[ref] + 1} and {place + 1} both have the ref {one_line(ref, 80)}"
            raise UsageError(Reason.DUPLICATE_KEY, message, "Rename one.")
    entries, edges = [], 0
    for place, fields in enumerate(rows):
        entries.append(entry := _entry(place, fields, places))
        if (edges := edges + len(entry.after_entries) + len(entry.after_items)) > MAX_EDGES:
            raise UsageError(Reason.TOO_LARGE, f"a batch has at most {MAX_EDGES:,} dependencies", "Split it.")
    if cycle := find_cycle({place: entry.after_entries for place, entry in enumerate(entries)}):
        raise cycle_error([entries[place].ref or "" for place in cycle])
    return entries


def read(text: str, under: str) -> list[dict[str, Any]]:
    """YAML or JSON: a list, alone or under that key. An entry that is only text is given as its `text`."""
    listed = _document(text.removeprefix("\ufeff"))
    if isinstance(listed, dict):
        if (version := listed.get("version", str(VERSION))) not in (f"{VERSION}", f"{VERSION}.0"):
            message = f"this fleet reads batches of version {VERSION}, not {one_line(str(version), 20)}"
            raise UsageError(Reason.NEWER_FORMAT, message, "Correct it, or upgrade fleet.")
        for key in listed:
            if key not in ("version", under) and not key.startswith("x-"):
                fix = f"Give a list of entries, alone or under `{under}`."
                raise UsageError(Reason.UNKNOWN_KEY, f"unknown key {one_line(key, 80)}", fix)
        listed = listed.get(under)
    if not isinstance(listed, list) or not all(isinstance(fields, dict | str) for fields in listed):
        raise UsageError(Reason.INVALID_VALUE, "it is not a list of entries", _EXAMPLE)
    if len(listed) > MAX_ENTRIES:
        raise UsageError(Reason.TOO_LARGE, f"a batch has at most {MAX_ENTRIES:,} entries", "Split it.")
    return [{"text": fields} if isinstance(fields, str) else fields for fields in listed]


def _document(text: str) -> Any:
    findings = Findings("")
    try:
        found = document.parse(text.encode(errors="replace"), findings)
        findings.settle()
    except BadFile as error:
        first = error.diagnostics[0]
        # The reader's advice on these two is about fleet.yaml.
        fix = "Split it." if first.reason is Reason.TOO_LARGE else _EXAMPLE if "empty" in first.message else first.fix
        raise UsageError(first.reason, f"line {first.line}: {first.message}", fix) from None
    if re.search(r"[ \t]#\w", text):
        # Only JSON, which has no comments, can have been read above and still trip the scanner.
        with suppress(yaml.YAMLError):
            _refuse_lost_words(text)
    return found


def _refuse_lost_words(text: str) -> None:
    """Items are written `#12`, and in `text: Undo #12` or `after: #12` YAML would drop that as a comment."""
    token: Any
    for token in yaml.scan(text.encode(errors="replace"), getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        bare = isinstance(token, yaml.ScalarToken) and token.plain
        opens = isinstance(token, yaml.ValueToken | yaml.BlockEntryToken | yaml.FlowEntryToken)
        if (bare or opens) and (lost := _HASHED_WORD.match(text, token.end_mark.index)):
            message = f"line {token.end_mark.line + 1}: YAML takes {one_line(lost[1], 40)} for the start of a comment"
            raise UsageError(Reason.INVALID_YAML, message, "Put the value in quotes, or a space after a comment's #.")


def _entry(place: int, fields: dict[str, Any], places: dict[str, int]) -> Entry:
    label = f"entry {place + 1}" + (f" ({one_line(fields['ref'], 80)})" if fields.get("ref") else "")
    for key in fields:
        if key not in _KEYS:
            raise UsageError(Reason.UNKNOWN_KEY, f"{label}: unknown key {one_line(key, 80)}", suggest(key, _KEYS))
    texts = {key: _text(fields, key, label) for key in ("ref", "title", "type", "project", "key")}
    text, priority = _text(fields, "text", label) or texts["title"], _text(fields, "priority", label)
    if not text:
        raise UsageError(Reason.INVALID_VALUE, f"{label} has no text", "Give it `text`.")
    if priority is not None and not re.fullmatch(r"[+-]?[0-9]{1,18}", priority):
        raise UsageError(Reason.INVALID_VALUE, f"{label}: priority must be a whole number", "Higher goes first.")
    entries, items = [], []
    for given in _texts(fields, "after", label):
        for name in [given] if given in places else map(str.strip, given.split(",")):
            if name in places:
                entries.append(places[name])
            elif re.fullmatch(r"#?[0-9]{1,18}", name):
                items.append(int(name.removeprefix("#")))
            else:
                message = f"{label} comes after {one_line(name, 80)!r}, which is no entry's ref and no item's id"
                raise UsageError(Reason.NOT_FOUND, message, suggest(name, list(places)))
    return Entry(
        label,
        text,
        priority=None if priority is None else int(priority),
        writes=_texts(fields, "writes", label),
        after_entries=tuple(entries),
        after_items=tuple(items),
        **texts,
    )


def _text(fields: dict[str, Any], key: str, label: str) -> str | None:
    value = fields.get(key)
    if value is None or isinstance(value, str):
        return (value or "").strip() or None
    raise UsageError(Reason.INVALID_VALUE, f"{label}: {key} must be text", "Put it in quotes.")


def _texts(fields: dict[str, Any], key: str, label: str) -> tuple[str, ...]:
    value = fields.get(key)
    values = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) and each.strip() for each in values):
        message = f"{label}: {key} has a value that is empty or not text"
        raise UsageError(Reason.INVALID_VALUE, message, "Give one name or a list.")
    return tuple(each.strip() for each in values)
