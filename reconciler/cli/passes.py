"""`apply`, `status`, `down` and `reset`."""

from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.output import print_json
from reconciler.cli.passing import finish, make_pass
from reconciler.control import passes
from reconciler.control.loading import open_fleet
from reconciler.core.report import Goal, Request
lazy from reconciler.control.saved_plans import apply_saved

Drain = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Wait this long for busy units to finish.", show_default=False)
]


def apply(
    plan: Annotated[
        str | None, typer.Argument(metavar="PLAN", help="A plan saved by `plan --out`.", show_default=False)
    ] = None,
    file: options.File = None,
    fleet: options.FleetName = None,
    project: options.Projects = None,
    restart: options.Restart = None,
    prune: options.Prune = False,
    allow_mass_removal: options.AllowMassRemoval = False,
    drain: Drain = None,
    force: options.Force = False,
    wait: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Wait this long for coverage.", show_default=False)
    ] = None,
    adopt: options.Adopt = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Start what is missing, restart what changed once it is idle, and refuse the rest by name."""
    request = Request(
        projects=tuple(project or ()),
        restart=tuple(restart or ()),
        prune=prune,
        allow_mass_removal=allow_mass_removal,
        force=force,
        drain=options.seconds("--drain", drain),
        wait=options.seconds("--wait", wait),
        adopt=adopt,
    )
    if plan:
        finish(apply_saved(plan, file, fleet, request, dry_run), as_json)
    make_pass(request, file, fleet, dry_run, as_json)


def status(
    file: options.File = None,
    fleet: options.FleetName = None,
    project: options.Projects = None,
    as_json: options.Json = False,
) -> None:
    """Say how each unit stands, from the process table. Exits 1 if any is unhealthy."""
    make_pass(Request(Goal.STATUS, tuple(project or ())), file, fleet, as_json=as_json)


def down(
    file: options.File = None,
    fleet: options.FleetName = None,
    project: options.Projects = None,
    drain: Drain = None,
    force: options.Force = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Stop every unit that is not busy, and hold it down until the next apply."""
    request = Request(Goal.DOWN, tuple(project or ()), force=force, drain=options.seconds("--drain", drain))
    make_pass(request, file, fleet, dry_run, as_json)


def reset(
    units: Annotated[list[str], typer.Argument(metavar="UNIT", show_default=False)],
    file: options.File = None,
    fleet: options.FleetName = None,
    as_json: options.Json = False,
) -> None:
    """Clear a back-off, a crash loop or `superseded`, so that the next pass starts the unit."""
    report = passes.reset(open_fleet(file, fleet, or_last_applied=True), units)
    if as_json:
        print_json(report.as_json() | {"ok": True})
    else:
        for verdict in report.units:
            print(f"Cleared {verdict.unit}. It is {verdict.state}. {verdict.fix}".rstrip())
