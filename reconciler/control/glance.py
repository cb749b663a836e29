"""How the fleet stands and what `apply` would do about it, both from one observation. It asks no unit anything."""

from collections.abc import Mapping

from reconciler.control import ownership, passes, upkeep
from reconciler.control.loading import Fleet
from reconciler.control.looking import look
from reconciler.core import planner
from reconciler.core.frozen import Frozen
from reconciler.core.observed import Observed
from reconciler.core.report import PENDING, Goal, Report, Request, Verdict


class Glance(Frozen):
    fleet: Fleet
    observed: Observed
    status: Report
    pending: Mapping[str, Verdict]
    """By unit, the steps that `apply` would take."""
    watched: bool
    """Whether `fleet watch` is running, and so takes those steps by itself."""


def glance(fleet: Fleet, projects: tuple[str, ...] = (), unattended: bool = False) -> Glance:
    """With `unattended`, as for a look that is repeated all day, no backend is asked for its handles."""
    request = Request(Goal.STATUS, projects, unattended=unattended)
    passes.check_names(fleet, request)
    ownership.check(fleet)
    found = look(fleet, request)
    upkeep.note_listeners(fleet.state, found)
    # `status` gives a reason for whatever a pass would act on, so the others need not be planned twice.
    amiss = [found.units[each.unit] for each in found.verdicts if each.reason and each.unit in found.units]
    beside = found.observed.units.keys() - found.units.keys()
    sightings = {
        name: found.observed.units[name] for name in found.observed.units.keys() & {u.id for u in amiss} | beside
    }
    planned = [] if fleet.errors else planner.plan(amiss, Observed(sightings, found.observed.now), Request())
    pending = {verdict.unit: verdict for verdict in planned if verdict.action in PENDING}
    status = passes.report(fleet, request, found.verdicts, found.diagnostics)
    return Glance(fleet, found.observed, status, pending, ownership.is_watched(fleet.state))
