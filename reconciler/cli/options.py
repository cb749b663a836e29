"""The options that commands share."""

from typing import Annotated, Any

import typer

from reconciler.core.reasons import Reason, UsageError
lazy from reconciler.core.quantities import duration


def valued(flag: str, metavar: str, help: str, *aliases: str) -> Any:
    """An option that takes a value, and shows no default."""
    return typer.Option(flag, *aliases, metavar=metavar, help=help, show_default=False)


File = Annotated[str | None, valued("--file", "PATH", "The fleet file.", "-f")]
FleetName = Annotated[str | None, valued("--fleet", "NAME", "A fleet applied on this machine.")]
Projects = Annotated[list[str] | None, valued("--project", "NAME", "Only this project. Repeatable.", "-p")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")]
Prune = Annotated[bool, typer.Option("--prune", help="Stop units that are no longer declared.")]
AllowMassRemoval = Annotated[
    bool, typer.Option("--allow-mass-removal", help="Let one pass remove every unit, or more than half of them.")
]
Restart = Annotated[list[str] | None, valued("--restart", "UNIT", "Restart this unit. Repeatable.")]
Force = Annotated[bool, typer.Option("--force", help="Stop units even when they are busy.")]
Adopt = Annotated[bool, typer.Option("--adopt", help="Take over a fleet of this name from another file or repository.")]


def seconds(option: str, text: str | None) -> float:
    """A duration from the command line. One that was not given is 0."""
    if text is None:
        return 0.0
    try:
        return duration(text)
    except ValueError as error:
        raise UsageError(Reason.INVALID_VALUE, f"{option}: {error}", "Write it like 500ms, 30s or 3m.") from None
