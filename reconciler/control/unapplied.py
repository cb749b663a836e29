"""Edits that change no standing unit, and so have no row in a report, but are not in force until they are applied."""

from reconciler.control.loading import Fleet
from reconciler.core.frozen import replace
from reconciler.core.model import Desired
from reconciler.core.reasons import Diagnostic, Reason, Severity
from reconciler.core.text import some
from reconciler.host import applied


def diagnostics(fleet: Fleet) -> list[Diagnostic]:
    if not fleet.desired.has_dispatcher or not (last := applied.read(fleet.state)):
        return []
    before, after = _settings(last), _settings(fleet.desired)
    if not (changed := [key for key, value in after.items() if before.get(key, value) != value]):
        return []
    message = f"not yet in force: {some(changed)}"
    return [Diagnostic(Severity.WARNING, Reason.DRIFTED, message, "Run `fleet apply`.", fleet.desired.file)]


def _settings(desired: Desired) -> dict[str, object]:
    """What listeners, workers and work commands read from the last applied declaration."""
    found: dict[str, object] = {"limits": desired.limits, "notify": desired.notify}
    workforces = [{name: replace(kind, refusal=None) for name, kind in each.items()} for each in desired.workforces]
    for name, project in desired.projects.items():
        for key in ("keywords", "base", "setup", "verify", "pipeline"):
            found[f"projects.{name}.{key}"] = getattr(project, key)
        if not project.absence:
            found[f"the workers of {name}"] = workforces[project.workforce]
    return found
