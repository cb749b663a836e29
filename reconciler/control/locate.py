"""Which fleet a command is about."""

import os
import re

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason, UsageError
from reconciler.core.text import suggest
from reconciler.host import sources
from reconciler.host.state import StateDir
lazy from reconciler.manifest.load import peek_name


class Location(Frozen):
    file: str
    state: StateDir | None
    """The fleet that was last applied from this file, if any."""
    by_name: bool = False


def locate(file: str | None, fleet: str | None) -> Location:
    if file and fleet:
        raise UsageError(Reason.INVALID_VALUE, "--file and --fleet each choose a fleet", "Give one of them.")
    if not file and (name := fleet or os.environ.get("FLEET_NAME")):
        return _named(name)
    given = file or os.environ.get("FLEET_FILE") or next(filter(os.path.lexists, ("fleet.yaml", user_file())), None)
    applied = sources.applied_fleets()
    if given:
        path = os.path.abspath(os.path.expanduser(given))
        path = f"{path}/fleet.yaml" if os.path.isdir(path) else path
        return Location(path, next((state for state, owner in applied.items() if owner.is_file(path)), None))
    if len(applied) == 1:
        return _named(next(iter(applied)).name)
    if applied:
        names = ", ".join(sorted(state.name for state in applied))
        raise UsageError(
            Reason.NO_FILE, f"there is no fleet.yaml here, and several fleets: {names}", "Add `--fleet NAME`."
        )
    raise UsageError(
        Reason.NO_FILE, "there is no fleet.yaml here", "Run `fleet init` in a repository, or add `-f PATH`."
    )


def user_file() -> str:
    return f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/fleet/fleet.yaml"


def find_file(file: str | None, fleet: str | None) -> str:
    return locate(file, fleet).file


def find_state(file: str | None, fleet: str | None, owner: bool = False) -> StateDir:
    """The state of the chosen fleet. It reads the file only if that has never been applied."""
    location = locate(file, fleet)
    state = location.state
    if state is None:
        state = StateDir.of(peek_name(location.file))
    if owner:
        require_owner(state)
    return state


def require_owner(state: StateDir) -> None:
    if unit := state.calling_unit():
        message = f"only the owner can do this, and this is unit {unit}"
        raise FleetError(Reason.OWNER_ONLY, message, "Ask the owner with `fleet need`.")


def _named(name: str) -> Location:
    state = StateDir.of(name)
    owner = sources.owner(state) if re.fullmatch(r"[\w.-]+", name) else None
    if owner is None:
        known = suggest(name, [state.name for state in sources.applied_fleets()])
        raise UsageError(Reason.NOT_FOUND, f"no fleet named {name} has been applied here", known or "Use `-f PATH`.")
    return Location(owner.file, state, by_name=True)
