"""Frozen dataclasses to JSON values and back, driven by their annotations.

Fields at their default are left out, and unknown keys are skipped. So a field can be added without changing what
older data means, and without changing any fingerprint.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from json import JSONEncoder
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from reconciler.core.frozen import defaults

T = TypeVar("T")
Reader = Callable[[Any], Any]


def stored_fields(record: Any) -> dict[str, Any]:
    blank = defaults(record.__class__)
    return {name: item for name, item in vars(record).items() if item is not blank[name] and item != blank[name]}


dumps = JSONEncoder(separators=(",", ":"), check_circular=False, default=stored_fields).encode
"""JSON text, for a value that may hold frozen dataclasses."""


def decode(kind: type[T], data: Any) -> T:
    """Raises ValueError when `data` does not have the shape of `kind`. The result takes over its dicts."""
    try:
        result: T = _record_reader(cast(Hashable, kind))(data)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"not a {kind.__name__}: {error!r}") from error
    return result


@cache
def _record_reader(kind: Any) -> Reader:
    known = defaults(kind).keys()
    readers = [(f.name, reader) for f in fields(kind) if (reader := _reader(f.type))]
    required = {name for name, default in defaults(kind).items() if default is MISSING}
    made = {f.name: f.default_factory() for f in fields(kind) if f.default_factory is not MISSING}
    new, give = object.__new__, object.__setattr__

    def read(data: Any) -> Any:
        # Defaults are class attributes, so only what was stored needs setting. That halves the time to load a fleet.
        if not required <= (given := data.keys()) <= known:
            data = {name: data[name] for name in required | (known & given)}
        for name, reader in readers:
            if name in data and (item := data[name]) is not None:
                data[name] = reader(item)
        give(record := new(kind), "__dict__", made | data if made else data)
        return record

    return read


def _reader(kind: Any) -> Reader | None:
    """None stands for a value that JSON already gives in its final form."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        choices = [choice for choice in arguments if choice is not NoneType]
        return _reader(choices[0]) if len(choices) == 1 else _text_or_tuple
    if origin is tuple:
        each = _reader(arguments[0])
        return tuple if each is None else lambda items: tuple(map(each, items))
    if origin is Mapping:
        value = _reader(arguments[1])
        return None if value is None else lambda items: {key: value(item) for key, item in items.items()}
    if is_dataclass(kind):
        return _record_reader(cast(Hashable, kind))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {member.value: member for member in kind}.__getitem__
    return None


def _text_or_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
