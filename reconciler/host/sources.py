"""Which file or repository each fleet on this machine was applied from."""

import os
from contextlib import suppress

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError
from reconciler.host.state import StateDir, read_json, state_root, write_json

VERSION = 1


class Owner(Frozen):
    source: str
    """The file's absolute path, or what identifies a git source."""
    file: str
    default_cli: str | None = None

    @property
    def follows_git(self) -> bool:
        return self.source != self.file

    def is_file(self, path: str) -> bool:
        return not self.follows_git and same_source(self.file, path)


def same_source(one: str, other: str) -> bool:
    return one == other or (os.path.isabs(one) and os.path.realpath(one) == os.path.realpath(other))


def owner(state: StateDir) -> Owner | None:
    return read_json(state.file("source.json"), VERSION, Owner)


def claim(state: StateDir, new: Owner) -> None:
    write_json(state.file("source.json"), VERSION, new)


def applied_fleets() -> dict[StateDir, Owner]:
    """The latest to be applied comes first."""
    root = state_root()
    try:
        states = [StateDir(f"{root}/{name}") for name in os.listdir(root)]
    except OSError:
        return {}
    found = {}
    for state in states:
        with suppress(FleetError):  # One that a later release wrote is refused by the commands that are about it.
            if known := owner(state):
                found[state] = known
    return dict(sorted(found.items(), key=lambda entry: -os.stat(entry[0].file("source.json")).st_mtime_ns))
