"""A plan that was reviewed is carried out exactly, or not at all.

The file holds no orders. It holds a digest of the declaration, the options, and each step with its premise. Applying
it makes the pass afresh, and goes ahead only if that arrives at the same steps.
"""

import json
import os
from collections.abc import Sequence
from typing import Any

lazy from jsonschema import Draft202012Validator

from reconciler.control import passes
from reconciler.control.loading import Fleet, open_fleet
from reconciler.core.frozen import Frozen, asdict, convert, replace
from reconciler.core.names import fingerprint
from reconciler.core.reasons import FleetError, Reason, UsageError
from reconciler.core.report import ACTIONS, Report, Request, Verdict
from reconciler.host import keys
lazy from reconciler.manifest.schemas import schema_text

VERSION = 1
KIND = "fleet-plan"
MAX_BYTES = 64 * 2**20
_OPTIONS = ("projects", "restart", "prune", "allow_mass_removal", "force", "adopt")
_AGAIN = "Nothing was done. Make the plan again with `fleet plan --out`."


class Step(Frozen):
    unit: str
    action: str
    state: str | None
    """The premise of a start: why the unit is not running."""
    pid: int | None
    """The premise of a restart or a stop: the process that it ends."""

    def __str__(self) -> str:
        return f"{self.action} it ({f'pid {self.pid}' if self.pid else self.state})"


def save(path: str, fleet: Fleet, request: Request) -> Report:
    """Make the plan, and write it to `path`."""
    if os.path.isfile(path) and os.path.getsize(path):
        try:
            _read(path)
        except UsageError:
            message = f"--out would overwrite {path}, which is not a saved plan"
            raise UsageError(Reason.INVALID_VALUE, message, "Give another path, or remove it first.") from None
    # The digest is keyed, so that it tells nothing of a secret. The key has to last until the plan is applied.
    fleet.state.create()
    if fleet.reload and not keys.keep(fleet.state, fleet.key):
        fleet = fleet.reload()
    report = passes.preview(fleet, request)
    plan = {
        "schema": VERSION,
        "kind": KIND,
        "fleet": fleet.desired.name,
        "file": None if fleet.follows_git else fleet.desired.file,
        "revision": fleet.desired.revision,
        "declaration": _declaration(fleet),
        "options": {name: getattr(request, name) for name in _OPTIONS},
        "steps": [asdict(step) for step in _steps(report.units).values()],
    }
    try:
        # Not by rename, which would replace a link, a pipe or a device. A plan that is cut short does not load.
        with open(path, "w") as out:
            print(json.dumps(plan, indent=2), file=out)
    except OSError as error:
        raise UsageError(Reason.INVALID_VALUE, f"cannot write the plan to {path}: {error.strerror}") from None
    return report


def apply_saved(path: str, file: str | None, fleet_name: str | None, request: Request, dry_run: bool = False) -> Report:
    """Of `request`, only how long to wait may differ from the defaults: the plan has its own options."""
    if replace(request, drain=0, wait=0) != Request():
        message = "a saved plan is applied with the options that it was made with"
        raise UsageError(Reason.INVALID_VALUE, message, "Give them to `fleet plan --out` instead.")
    plan = _read(path)
    if not file and not fleet_name:
        file, fleet_name = (plan["file"], None) if plan["file"] else (None, plan["fleet"])
    fleet = open_fleet(file, fleet_name)
    if plan["declaration"] != _declaration(fleet):
        message = f"the declaration of fleet {fleet.desired.name} is not the one that {path} was made from"
        raise FleetError(Reason.PLAN_STALE, message, _AGAIN)
    request = replace(convert(plan["options"], Request), drain=request.drain, wait=request.wait)
    saved = {step["unit"]: Step(**step) for step in plan["steps"]}
    if dry_run:
        report = passes.preview(fleet, request)
        _expect(saved, report.units)
        return report
    return passes.converge(fleet, request, expect=lambda verdicts: _expect(saved, verdicts))


def _steps(verdicts: Sequence[Verdict]) -> dict[str, Step]:
    return {
        each.unit: Step(each.unit, each.action, None if each.pid else each.state, each.pid)
        for each in verdicts
        if each.action in ACTIONS
    }


def _expect(saved: dict[str, Step], verdicts: Sequence[Verdict]) -> None:
    now = _steps(verdicts)
    if differing := [unit for unit in saved | now if saved.get(unit) != now.get(unit)]:
        unit, nothing = differing[0], "leave it alone"
        more = f" (and {len(differing) - 1} more units differ)" if len(differing) > 1 else ""
        message = f"{unit}: the plan was to {saved.get(unit, nothing)}, and a pass now would {now.get(unit, nothing)}"
        raise FleetError(Reason.PLAN_STALE, message + more, _AGAIN)


def _declaration(fleet: Fleet) -> str:
    """A digest of what the file means. Comments and the lines that things stand on are no part of it."""
    desired = fleet.desired
    meaning = replace(
        desired,
        file="",
        revision="",
        warnings=(),
        units=tuple(replace(unit, line=0, origins={}, refusal=None) for unit in desired.units),
        projects={name: replace(project, line=0) for name, project in desired.projects.items()},
        workforces=tuple(
            {name: replace(kind, refusal=None) for name, kind in types.items()} for types in desired.workforces
        ),
    )
    return fingerprint(meaning, fleet.key)


def _read(path: str) -> dict[str, Any]:
    fix = "Give a file written by `fleet plan --out`. A fleet file goes after `-f`, and a project after `-p`."
    try:
        with open(path, "rb") as source:
            data = source.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(Reason.TOO_LARGE, f"{path} is larger than {MAX_BYTES >> 20} MiB", fix)
        plan: dict[str, Any] = json.loads(data)
    except OSError as error:
        raise UsageError(Reason.NO_FILE, f"cannot read {path}: {error.strerror}", fix) from None
    except ValueError, RecursionError:
        raise UsageError(Reason.INVALID_VALUE, f"{path} is not a saved plan: it is not JSON", fix) from None
    if not isinstance(plan, dict) or plan.get("kind") != KIND:
        raise UsageError(Reason.INVALID_VALUE, f"{path} is not a saved plan", fix)
    if isinstance(plan.get("schema"), int) and plan["schema"] > VERSION:
        raise UsageError(Reason.NEWER_FORMAT, f"{path} was written by a newer fleet", "Upgrade fleet.")
    for fault in Draft202012Validator(json.loads(schema_text("plan"))).iter_errors(plan):
        raise UsageError(Reason.INVALID_VALUE, f"{path} is damaged at {fault.json_path}", _AGAIN)
    return plan
