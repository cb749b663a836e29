"""Keeping the books of an import: every setting is either carried over or listed with the reason."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import Reason, UsageError
from reconciler.core.text import one_line
from reconciler.manifest.naming import usable_name

MAX_NAMES = 10_000


class Note(Frozen):
    setting: str
    """Its name in the imported file. Never its value, which may be a secret."""
    reason: str


@dataclass
class Conversion:
    tool: str
    document: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    _names: set[str] = field(default_factory=set)

    def note(self, setting: str, reason: str) -> None:
        self.notes.append(Note(one_line(setting), one_line(reason, 400)))

    def name(self, wanted: str, what: str, setting: str) -> str:
        """A name that is allowed here, and that this conversion has not yet given out."""
        if len(self._names) >= MAX_NAMES:
            message = f"the file declares more than {MAX_NAMES:,} projects, roles and other things"
            raise UsageError(Reason.TOO_LARGE, message, "Import it in parts.")
        name = usable_name(wanted, what)
        if f"{what} {name.lower()}" in self._names:
            name = f"{name}-{len(self._names)}"
        self._names.add(f"{what} {name.lower()}")
        if name != wanted:
            self.note(setting, f"renamed to {name}, as fleet cannot use that name")
        return name


class Section:
    """A JSON object from which settings are taken. Whatever nobody takes is left to be listed."""

    def __init__(self, values: dict[str, Any], path: str = "") -> None:
        self.path = path
        self._values = dict(values)
        self._sections: dict[str, Section] = {}
        self._wrong: set[str] = set()

    def remaining(self) -> list[str]:
        return list(self._values)

    def take(self, key: str, kind: type) -> Any:
        """The value, or None when it is missing, null, blank or of another type."""
        value = self._values.get(key)
        if kind is int and (whole := re.fullmatch(r" *([0-9]{1,18})(?:\.0*)? *", str(value))):
            value = int(whole[1])
        mixed = isinstance(value, list) and not all(isinstance(item, str) for item in value)
        if value is not None and (mixed or type(value) is not kind):
            self._wrong.add(key)
            return None
        self._values.pop(key, None)
        return None if isinstance(value, str) and not value.strip() else value

    def section(self, key: str) -> Section:
        if key not in self._sections:
            self._sections[key] = Section(self.take(key, dict) or {}, f"{self.path}{key}.")
        return self._sections[key]

    def leftovers(self, reasons: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """`reasons` is by a pattern for the setting's path."""
        for key in self._values:
            known = (reason for pattern, reason in reasons.items() if re.fullmatch(pattern, self.path + key))
            reason = "its value is not of the expected type" if key in self._wrong else None
            yield self.path + key, reason or next(known, "fleet has no such setting")
        for section in self._sections.values():
            yield from section.leftovers(reasons)


def present(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the settings that are empty."""
    return {key: value for key, value in settings.items() if value not in (None, "", [], {})}
