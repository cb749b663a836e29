"""Frozen records to JSON and back.

Fields at their default are left out, and unknown keys are skipped. So a field can be added without changing what
older data means, and without changing any fingerprint.
"""

import json
from functools import cache
from typing import Any

from reconciler.core.frozen import Frozen, astuple, convert, fields
from reconciler.core.frozen import json as quick_json


def stored_fields(record: Frozen) -> dict[str, Any]:
    pairs = zip(_defaults(type(record)), astuple(record))  # noqa: B905
    return {name: item for (name, default), item in pairs if item != default}


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(f.name, f.default_factory() if callable(f.default_factory) else f.default) for f in fields(kind)]


dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=stored_fields).encode
"""JSON text, for a value that may hold frozen records."""


def loads[T](kind: type[T], text: str | bytes) -> T:
    """Raises ValueError for text that is no JSON of that shape."""
    try:
        return quick_json.decode(text, type=kind)
    except ValueError:  # msgspec refuses some of what `dumps` writes, such as a path that is not UTF-8.
        return convert(json.loads(text), kind)


def loads_or_none[T](kind: type[T], text: str | bytes | None) -> T | None:
    try:
        return loads(kind, text) if text else None
    except ValueError, RecursionError:
        return None
