"""`validate` and `schema`."""

from enum import StrEnum
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.output import Painter, diagnostic_lines, print_json, short_path
from reconciler.core.reasons import Severity
from reconciler.core.report import SCHEMA, diagnostic_json
from reconciler.core.text import counted
lazy from reconciler.control import locate, validation
lazy from reconciler.manifest.schemas import schema_text


class Format(StrEnum):
    FLEET = "fleet"
    REPORT = "report"
    PLAN = "plan"


def validate(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="Files to check, in place of the fleet's own.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 when there are warnings.")] = False,
    file: options.File = None,
    fleet: options.FleetName = None,
    as_json: options.Json = False,
) -> None:
    """Check the fleet file. It needs no repositories, and starts nothing."""
    own = [locate.find_file(file, fleet)] if file or fleet or not paths else []
    given = [locate.find_file(path, None) for path in paths or ()]
    results = {path: validation.validate(path) for path in (*own, *given)}
    found = [diagnostic for diagnostics in results.values() for diagnostic in diagnostics]
    code = 2 if any(each.severity is Severity.ERROR for each in found) else 1 if strict and found else 0
    if as_json:
        print_json({"schema": SCHEMA, "ok": code == 0, "diagnostics": [diagnostic_json(each) for each in found]})
        raise typer.Exit(code)
    paint = Painter()
    for path, diagnostics in results.items():
        count = counted(len(diagnostics), diagnostics[0].severity) if diagnostics else ""
        if diagnostics and diagnostics[0].severity is Severity.ERROR:
            summary = paint(f"{short_path(path)} has {count}", "red")
        else:
            summary = paint(f"{short_path(path)} is valid{count and f', with {count}'}", "green")
        print(*diagnostic_lines(diagnostics, paint), summary, sep="\n")
    raise typer.Exit(code)


def schema(
    of: Annotated[
        Format, typer.Argument(metavar="OF", help="The fleet file, a report, or a saved plan.")
    ] = Format.FLEET,
) -> None:
    """Print the JSON Schema of the fleet file, for an editor."""
    print(schema_text(of), end="")
