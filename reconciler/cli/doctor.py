"""`doctor`."""

import typer

from reconciler.cli import options
from reconciler.cli.output import Painter, print_json
from reconciler.core.frozen import asdict
from reconciler.core.report import SCHEMA
from reconciler.core.text import counted
lazy from reconciler.onboarding.doctor import examine

_LABELS = {"ok": ("OK", "green"), "warning": ("WARN", "yellow"), "error": ("FAIL", "red")}


def doctor(file: options.File = None, fleet: options.FleetName = None, as_json: options.Json = False) -> None:
    """Check git, tmux, the agent CLIs, the units, the notifiers and the state. It calls no model."""
    examination = examine(file, fleet)
    findings = examination.findings
    if as_json:
        print_json({"schema": SCHEMA, "ok": not examination.exit_code, "checks": [asdict(each) for each in findings]})
        raise typer.Exit(examination.exit_code)
    paint, width = Painter(), max(len(found.check) for found in findings)
    for found in findings:
        label, colour = _LABELS[found.status]
        said = f"{found.reason}: " * bool(found.reason) + found.message + f" (line {found.line})" * bool(found.line)
        print(f"{paint(f'{label:<4}', colour)}  {found.check:<{width}}  {paint(said)}")
        if found.fix:
            print(f"{'':<{width + 8}}{paint(found.fix, 'dim')}")
    counts = {word: sum(found.status == word for found in findings) for word in ("error", "warning")}
    summary = ", ".join(counted(count, word) for word, count in counts.items() if count)
    print(f"\n{summary or 'Nothing to fix'}")
    raise typer.Exit(examination.exit_code)
