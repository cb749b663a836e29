"""Which fields of a running unit differ from its declaration. Only units whose fingerprints differ get here."""

import json
from functools import lru_cache
from typing import Any

lazy from deepdiff import DeepDiff

from reconciler.core.model import SECRET_PREFIX, Launch, Unit
from reconciler.core.report import Change

_SETTING_OF = {"cwd": "repo", "tools.allow": "tools", "tools.deny": "tools"}


def changes(running: Launch, unit: Unit) -> tuple[Change, ...]:
    """Variables and briefs are named with no value: those may be secret, or long."""
    found = []
    before, after = _fields(running), _fields(unit.launch)
    for field in _differing(
        *(json.dumps({k: v for k, v in a.items() if b.get(k) != v}) for a, b in ((before, after), (after, before)))
    ):
        setting = _SETTING_OF.get(field, field.partition(".")[0])
        choices = (field, setting, f"{setting}_file")
        origin = next((unit.origins[name] for name in choices if name in unit.origins), None)
        hidden = field == "brief" or field.startswith("env.") or ".env." in field
        found.append(
            Change(field, origin=origin) if hidden else Change(field, before.get(field), after.get(field), origin)
        )
    return tuple(found)


def summary(found: tuple[Change, ...]) -> str:
    def show(value: Any) -> str:
        text = "none" if value in (None, []) else " ".join(value) if isinstance(value, list) else str(value)
        return text if len(text) <= 60 else f"{text[:24]}…{text[-35:]}"

    parts = []
    for change in found:
        named_alone = change.running is None and change.declared is None
        what = " changed" if named_alone else f": {show(change.running)} → {show(change.declared)}"
        parts.append(f"{change.field}{what}{f' ({change.origin})' if change.origin else ''}")
    return "; ".join(parts) or "its declaration changed"


@lru_cache(maxsize=256)
def _differing(before: str, after: str) -> tuple[str, ...]:
    """Cached, as one edit to `defaults` makes the same difference to every unit."""
    # By default two mappings with few keys in common are reported as one change of the whole.
    difference = DeepDiff(json.loads(before), json.loads(after), threshold_to_diff_deeper=0, view="tree")
    return tuple(sorted({level.path(output_format="list")[0] for levels in difference.values() for level in levels}))


def _fields(launch: Launch) -> dict[str, Any]:
    """A launch under the file's names for its settings."""
    fields: dict[str, Any] = {
        "cwd": launch.cwd,
        "cli": launch.cli,
        "command": list(launch.command),
        "mode": launch.mode,
        "backend": launch.backend,
        "model": launch.model,
        "args": list(launch.args),
        "tools.allow": list(launch.allow),
        "tools.deny": list(launch.deny),
        "permissions": launch.permissions,
        "pass_env": list(launch.pass_env),
        "brief": launch.brief,
    }
    for name, digest in launch.env:
        # The dispatcher holds values under their digests, which mean nothing to the owner.
        field = "env.(of workers and notifiers)" if name.startswith(SECRET_PREFIX) else f"env.{name}"
        fields[field] = fields.get(field, "") + digest
    for server in launch.mcp:
        fields[f"mcp.{server.name}"] = server.url or list(server.command)
        fields.update((f"mcp.{server.name}.env.{name}", digest) for name, digest in server.env)
    return fields
