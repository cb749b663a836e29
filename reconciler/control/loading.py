"""From a file to a fleet: the declaration, bound to this machine's state.

Parsing is most of the cost of a pass over a large fleet. So the last applied declaration is used again for as long
as everything that it was made from is byte for byte the same.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any
lazy from shutil import which

import reconciler
from reconciler import agents
from reconciler.control.locate import Location, locate
from reconciler.core import names
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Desired, Secrets
from reconciler.core.reasons import BadFile, Diagnostic, FleetError, Reason, Severity
from reconciler.host import applied, keys, release, sources
from reconciler.host.state import StateDir
lazy from reconciler.control.gitsource import reopen
lazy from reconciler.manifest.load import load
lazy from reconciler.manifest.site import Site

_LARGEST_INPUT = 64 * 2**20


class Fleet(Frozen):
    state: StateDir
    desired: Desired
    secrets: Callable[[], Secrets] = dict
    """Called only when something is to be run."""
    source: str = ""
    """Where it came from: the file's absolute path, or what identifies a git source."""
    key: bytes = b""
    inputs: Mapping[str, str | None] = {}
    reload: Callable[[], Fleet] | None = None
    """None when this is the applied declaration, which needs no storing."""
    errors: tuple[Diagnostic, ...] = ()
    """Why the file could not be used, when the last applied declaration stands in for it."""

    @property
    def follows_git(self) -> bool:
        return self.source != self.desired.file


def open_fleet(file: str | None, fleet: str | None, or_last_applied: bool = False) -> Fleet:
    """With `or_last_applied`, a broken or missing file gives the last applied declaration and its `errors`."""
    location = locate(file, fleet)
    try:
        return _open(location)
    except FleetError as error:
        state = location.state
        if or_last_applied and state and (desired := applied.read(state)):
            return applied_fleet(state, desired, errors=error.diagnostics)
        raise


def applied_fleet(
    state: StateDir, desired: Desired, secrets: Callable[[], Secrets] = dict, errors: tuple[Diagnostic, ...] = ()
) -> Fleet:
    owner = sources.owner(state)
    return Fleet(state, desired, secrets, owner.source if owner else desired.file, errors=errors)


def load_fleet(
    path: str,
    *,
    pin: Callable[[str], str] | None = None,
    portable: bool = False,
    revision: str | None = None,
    source: str | None = None,
) -> Fleet:
    """Parse the file. Nothing is created."""
    sites: list[Site] = []

    def site_for(name: str) -> Site:
        state = StateDir.of(name)
        cli = _default_cli(sources.owner(state))
        sites.append(Site(state.path, keys.current(state), _host(), cli, agents.unsupported, pin, portable))
        return sites[-1]

    manifest = load(path, site_for)
    return Fleet(
        StateDir(sites[-1].state_dir),
        replace(manifest.desired, revision=revision) if revision else manifest.desired,
        lambda: manifest.secrets,
        source or path,
        sites[-1].key,
        manifest.inputs,
        reload=lambda: load_fleet(path, pin=pin, portable=portable, revision=revision, source=source),
    )


def store(fleet: Fleet) -> None:
    """Make this the last applied declaration."""
    if fleet.reload:
        applied.write(fleet.state, fleet.desired, _stamp(fleet.state, fleet.desired, fleet.inputs))


def digests(paths: Iterable[str], key: bytes) -> dict[str, str | None]:
    """What each file holds now, in the form of `Fleet.inputs`."""
    found: dict[str, str | None] = {}
    for path in paths:
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                found[path] = names.digest(source.read(min(os.fstat(source.fileno()).st_size, _LARGEST_INPUT)), key)
        except OSError:
            found[path] = None
    return found


def _open(location: Location) -> Fleet:
    state = location.state
    owner = state and sources.owner(state)
    if state and owner and (unchanged := _unchanged(state, owner, location.file)):
        return unchanged
    if state and owner and owner.follows_git and (following := reopen(state)):
        return following
    fleet = load_fleet(location.file)
    if location.by_name and state and fleet.state != state:
        message = f"this file now declares fleet {fleet.desired.name}, not {state.name}"
        raise BadFile(
            (Diagnostic(Severity.ERROR, Reason.FLEET_RENAMED, message, "Restore its `name`.", location.file),)
        )
    return fleet


def _unchanged(state: StateDir, owner: sources.Owner, path: str) -> Fleet | None:
    stored = applied.read_stamped(state)
    if not stored or stored.desired.file != path:
        return None
    desired, stamp = stored.desired, stored.stamp or {}
    if not isinstance(stamp.get("inputs"), dict):
        return None
    # A refusal may rest on more than the inputs, such as a missing CLI or where a symlink leads.
    if any(unit.refusal for unit in desired.units):
        return None
    if desired.default_cli and desired.default_cli != _default_cli(owner):
        return None
    inputs = digests(stamp["inputs"], key := keys.current(state))
    if stamp != _stamp(state, desired, inputs):
        return None
    return Fleet(state, desired, cache(lambda: load_fleet(path).secrets()), owner.source, key, inputs)


def _stamp(state: StateDir, desired: Desired, inputs: Mapping[str, str | None]) -> dict[str, Any]:
    return {
        "release": [reconciler.__version__, release.installed()],
        "place": [state.path, _host(), os.path.expanduser("~"), os.path.realpath(desired.file)],
        "inputs": inputs,
        # Whether two projects share a repository depends on where their paths lead now.
        "repos": [_identity(project.repo) for project in desired.projects.values() if project.repo],
    }


def _identity(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _host() -> str:
    return os.uname().nodename


def _default_cli(owner: sources.Owner | None) -> str | None:
    """The choice sticks: a caller with another PATH, such as cron, must not make every lead look changed."""
    chosen = owner and owner.default_cli
    if not chosen:
        return agents.first_on_path()
    return chosen if which(chosen) else agents.first_on_path() or chosen
