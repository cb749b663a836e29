"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which came to a sixth of the time of `fleet status`.
Here the methods are closures, so nothing is compiled. The classes work with `replace` and `fields` as any other does.
"""

from collections.abc import Hashable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, cast, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: type[T]) -> type[T]:
    """A field's `default_factory` is called once, so give such a field a read-only type."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Else `dataclass` works out a signature to put there.
    blank = defaults(cast(Hashable, dataclass(kind, init=False, repr=False, eq=False, match_args=False)))
    names, size, give = tuple(blank), len(blank), object.__setattr__
    required = [name for name, default in blank.items() if default is MISSING]
    values_of = attrgetter(*blank)

    def init(self: T, /, *listed: Any, **named: Any) -> None:
        values = blank | named
        values.update(zip(names, listed))  # noqa: B905
        complete = len(listed) >= len(required) or named.keys() >= set(required[len(listed) :])
        if len(values) > size or len(listed) > size or not complete:
            raise TypeError(f"the fields of {kind.__name__} are {', '.join(names)}")
        give(self, "__dict__", values)

    methods = {
        "__init__": init,
        "__eq__": lambda self, other: values_of(self) == values_of(other) if type(other) is kind else NotImplemented,
        "__hash__": lambda self: hash(values_of(self)),
        "__repr__": lambda self: f"{kind.__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in blank)})",
        "__setattr__": _refuse,
        "__delattr__": _refuse,
    }
    for name, method in methods.items():
        setattr(kind, name, method)
    return kind


@cache
def defaults(kind: Any) -> dict[str, Any]:
    """By field, in order. One that has no default maps to `MISSING`."""
    return {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(kind)}


def _refuse(self: object, name: str, *value: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change {name!r}")
