"""The base of every record. msgspec makes, copies and loads them several times faster than dataclasses would."""

import sys
from typing import TYPE_CHECKING, dataclass_transform

# msgspec loads typing_extensions wherever that is installed, but needs it only before Python 3.11. With what that
# imports in turn, it would be a sixth of `fleet status`.
_hidden = sys.modules.setdefault("typing_extensions", None) is None  # type: ignore[arg-type]
try:
    from msgspec import Struct, convert, field, json
    from msgspec.structs import asdict, astuple, fields
finally:
    if _hidden:
        del sys.modules["typing_extensions"]

if TYPE_CHECKING:
    from dataclasses import replace  # mypy checks the fields that this one is given.
else:
    from msgspec.structs import replace

__all__ = ["Frozen", "Struct", "asdict", "astuple", "convert", "fields", "json", "replace"]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen(Struct, frozen=True):
    pass
