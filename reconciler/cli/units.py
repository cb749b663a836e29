"""`logs`, `attach` and `explain`."""

import os
import sys
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.output import Painter, print_json
from reconciler.core.reasons import FleetError, Reason, UsageError
from reconciler.core.text import suggest
lazy from reconciler import backends
lazy from reconciler.control.loading import open_fleet
lazy from reconciler.control.locate import require_owner
lazy from reconciler.control.observe import placement
lazy from reconciler.control.passes import unit_named
lazy from reconciler.core.explanations import EXPLANATIONS
lazy from reconciler.core.model import DISPATCHER
lazy from reconciler.host import logs as log_files
lazy from reconciler.host import runs
lazy from reconciler.host.table import Table

UnitName = Annotated[
    str,
    typer.Argument(metavar="UNIT", help="Such as api/lead (or just api), or the worker api/#12.", show_default=False),
]


def logs(
    unit: UnitName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing what is added.")] = False,
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="How many of the last lines.")] = 200,
    file: Annotated[str | None, options.valued("--file", "PATH", "The fleet file.")] = None,
    fleet: options.FleetName = None,
    as_json: options.Json = False,
) -> None:
    """Print what a unit wrote, as plain text."""
    opened = open_fleet(file, fleet, or_last_applied=True)
    name = unit_named(opened, unit)
    log = opened.state.log(name)
    end = log_files.size(log)
    last = log_files.last_lines(log, lines)
    if as_json:
        print_json({"unit": name, "file": log, "lines": last})
    elif last:
        print("\n".join(last), flush=True)
    elif lines:
        print(f"{name} has written nothing to its log.", file=sys.stderr)
    for text in log_files.follow(log, end) if follow else ():
        if text and as_json:
            print_json({"unit": name, "text": text})
        elif text:
            print(text, end="", flush=True)


def attach(unit: UnitName, file: options.File = None, fleet: options.FleetName = None) -> None:
    """Put your terminal on a unit's. On tmux, Ctrl-B then D leaves it running."""
    opened = open_fleet(file, fleet, or_last_applied=True)
    require_owner(opened.state)
    name = unit_named(opened, unit)
    run = runs.sight(opened.state, Table(opened.state.path), [name])[name].live
    if run is None:
        raise FleetError(Reason.UNCOVERED, f"{name} is not running", f"Run `fleet apply`, or read `fleet logs {name}`.")
    argv = backends.get(run.backend, opened.state, opened.desired.backends).attach(placement(opened, name))
    if not argv:
        fix = f"Follow it with `fleet logs -f {name}`" + (
            "." if name == DISPATCHER else ", or give it `backend: tmux`."
        )
        raise FleetError(Reason.BACKEND_MISSING, f"the {run.backend} backend has no terminal to attach to", fix)
    os.environ.pop("TMUX", None)  # Our server is never the owner's own, so this is no nested session.
    try:
        os.execvp(argv[0], list(argv))
    except OSError as error:
        raise FleetError(Reason.BACKEND_MISSING, f"cannot run {argv[0]}: {error.strerror}", "Install it.") from error


def explain(
    reason: Annotated[
        str | None,
        typer.Argument(metavar="REASON", help="A reason or a state. With none, list all.", show_default=False),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say what a reason or a state means, and what to do about it."""
    if reason and reason not in EXPLANATIONS:
        raise UsageError(Reason.NOT_FOUND, f"there is no reason or state {reason}", suggest(reason, list(EXPLANATIONS)))
    chosen = [
        {"reason": name, **EXPLANATIONS[name]._asdict()} for name in ([reason] if reason else sorted(EXPLANATIONS))
    ]
    paint = Painter()
    if as_json:
        print_json(chosen[0] if reason else {"reasons": chosen})
    elif reason:
        print(f"{paint(reason, 'bold')}\n\n{chosen[0]['meaning']}\n\n{chosen[0]['fix']}")
    else:
        width = max(map(len, EXPLANATIONS))
        print("\n".join(f"{paint(entry['reason'].ljust(width), 'bold')}  {entry['meaning']}" for entry in chosen))
