"""Frozen records to JSON and back. The text goes through `json`, as msgspec refuses a path that is not UTF-8.

Fields at their default are left out, and unknown keys are skipped. So a field can be added without changing what
older data means, and without changing any fingerprint.
"""

from functools import cache
from json import JSONEncoder
from typing import Any, TypeVar

from reconciler.core.frozen import Frozen, astuple, convert, fields

T = TypeVar("T")


def stored_fields(record: Frozen) -> dict[str, Any]:
    pairs = zip(_defaults(type(record)), astuple(record))  # noqa: B905
    return {name: item for (name, default), item in pairs if item != default}


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(f.name, f.default_factory() if callable(f.default_factory) else f.default) for f in fields(kind)]


dumps = JSONEncoder(separators=(",", ":"), check_circular=False, default=stored_fields).encode
"""JSON text, for a value that may hold frozen records."""


def decode(kind: type[T], data: Any) -> T:
    """Raises ValueError when `data` does not have the shape of `kind`."""
    return convert(data, kind)
