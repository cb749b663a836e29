"""`fleet plan`. Comparisons, saved plans and the formats for review are imported only when asked for."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.passing import finish
from reconciler.control import passes
from reconciler.control.loading import open_fleet
from reconciler.control.locate import find_file
from reconciler.core.reasons import FleetError, Reason, UsageError
from reconciler.core.report import Report, Request
from reconciler.core.text import plain
lazy from reconciler.cli import for_review
lazy from reconciler.control.comparison import compare
lazy from reconciler.control.saved_plans import save


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    GITHUB = "github"


def plan(
    file: options.File = None,
    fleet: options.FleetName = None,
    project: options.Projects = None,
    restart: options.Restart = None,
    prune: options.Prune = False,
    allow_mass_removal: options.AllowMassRemoval = False,
    force: options.Force = False,
    adopt: options.Adopt = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 3 when changes are pending.")] = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="FILE_OR_REF", help="Compare with another version of the file, not with this machine."),
    ] = None,
    portable: Annotated[
        bool, typer.Option("--portable", help="With --against, also refuse the paths that `watch --git` refuses.")
    ] = False,
    style: Annotated[
        Format, typer.Option("--format", help="markdown suits a pull-request comment; github gives annotations.")
    ] = Format.TEXT,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Save the plan for `fleet apply FILE`.")] = None,
    as_json: options.Json = False,
) -> None:
    """Say what `apply` would do, and change nothing."""
    if as_json and style is not Format.TEXT:
        raise UsageError(Reason.INVALID_VALUE, "--json and --format each choose a format", "Give one of them.")
    if against is not None and (out or restart or force or adopt):
        message = "--out, --restart, --force and --adopt are about a machine, and --against looks at none"
        raise UsageError(Reason.INVALID_VALUE, message, "Give them to `fleet plan` on the fleet's machine.")
    if portable and against is None:
        raise UsageError(Reason.INVALID_VALUE, "--portable goes with --against")
    request = Request(
        projects=tuple(project or ()),
        restart=tuple(restart or ()),
        prune=prune,
        allow_mass_removal=allow_mass_removal,
        force=force,
        adopt=adopt,
    )
    try:
        if against is None:
            report = _on_this_machine(file, fleet, request, out)
        else:
            report = compare(find_file(file, fleet), against, request, portable)
    except FleetError as error:
        if style is Format.TEXT:
            raise
        # A broken file is what a reviewer most needs to hear of.
        _print(Report("", "", diagnostics=error.diagnostics, bad_file=True), style)
        raise typer.Exit(error.exit_code) from None
    if as_json or (style is Format.TEXT and against is None):
        finish(report, as_json, check)
    _print(report, style)
    raise typer.Exit(report.exit_code(check))


def _on_this_machine(file: str | None, fleet: str | None, request: Request, out: str | None) -> Report:
    opened = open_fleet(file, fleet)
    request = passes.with_unit_ids(opened, request)
    if out is None:
        return passes.preview(opened, request)
    report = save(out, opened, request)
    print(plain(f"Saved. To do exactly this or nothing: fleet apply {out}"), file=sys.stderr)
    return report


def _print(report: Report, style: Format) -> None:
    formats = {
        Format.TEXT: for_review.text,
        Format.MARKDOWN: for_review.markdown,
        Format.GITHUB: for_review.annotations,
    }
    print(formats[style](report), flush=True)
