"""Landing with the variables that the item's own `verify` had, which only the fleet's file can supply."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from reconciler.core.frozen import asdict
from reconciler.core.model import Launch, Unit
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.report import SCHEMA
from reconciler.store.inbox import Item
from reconciler.work import landing
from reconciler.work.caller import Caller
lazy from reconciler.control.launching import Launcher
lazy from reconciler.control.loading import open_fleet


def land(
    caller: Caller, number: int, dry_run: bool = False, progress: Callable[[str], None] = lambda text: None
) -> landing.Landing:
    return landing.land(caller, number, partial(_environment, caller), dry_run, progress)


def as_json(result: landing.Landing) -> dict[str, Any]:
    return {"schema": SCHEMA, "ok": True, **asdict(result)}


def _environment(caller: Caller, item: Item) -> Mapping[str, str]:
    """The `env`, `env_file` and `pass_env` of whoever did the work. It is no unit, so it gets no identity or keys."""
    fleet = open_fleet(None, caller.state.name, or_last_applied=True)
    desired = fleet.desired
    project = item.project or ""
    kind = desired.types(project).get(item.type or "") if project in desired.projects else None
    roles = (unit.launch for unit in desired.units if unit.id == item.assignee and unit.project)
    launch = kind.launch if kind else next(roles, Launch())
    try:
        env = Launcher(fleet).environment(Unit("", launch=Launch(env=launch.env, pass_env=launch.pass_env)))
    except FleetError as error:
        fix = "Correct the fleet's file." if fleet.errors else "Set it, and land again."
        raise FleetError(Reason.VERIFY_COULD_NOT_RUN, f"verify could not run: {error}", fix) from error
    return {name: value for name, value in env.items() if name not in ("FLEET_NAME", "FLEET_UNIT", "FLEET_STATE_DIR")}
