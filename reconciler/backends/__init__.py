"""Backends place a unit's keeper somewhere: detached, in tmux, or wherever a template or a plug-in puts it."""

from collections.abc import Mapping
lazy from importlib.metadata import entry_points

from reconciler.backends.base import Backend, BackendError, Placement
from reconciler.core.model import Template
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import suggest
from reconciler.host.state import StateDir
lazy from reconciler.backends.process import ProcessBackend
lazy from reconciler.backends.template import TemplateBackend
lazy from reconciler.backends.tmux import TmuxBackend

__all__ = ["Backend", "BackendError", "Placement", "get"]

ENTRY_POINTS = "fleet.backends"


def get(name: str, state: StateDir, templates: Mapping[str, Template]) -> Backend:
    if name in templates:
        return TemplateBackend(state, name, templates[name])
    if name == "process":
        return ProcessBackend(state)
    if name == "tmux":
        return TmuxBackend(state)
    return _plug_in(name, state, templates)


def _plug_in(name: str, state: StateDir, templates: Mapping[str, Template]) -> Backend:
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        hint = suggest(name, ["process", "tmux", *templates, *installed.names])
        fix = f"{hint} Or declare it under `backends:`, or install its plug-in."
        raise FleetError(Reason.BACKEND_MISSING, f"there is no backend named {name}", fix)
    try:
        backend: Backend = installed[name].load()(state)
    except Exception as error:  # Someone else's code: whatever it raises refuses only its own units.
        raise FleetError(Reason.BACKEND_MISSING, f"the {name} plug-in failed: {error!r}", "Reinstall it.") from error
    return backend
