"""The `fleet` command."""

import gc
import io
import os
import sys

from reconciler.cli.output import show_error
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.report import Goal, Request
lazy from reconciler.cli.commands import build
lazy from reconciler.cli.passing import make_pass

_PASSES = {"plan": Goal.CONVERGE, "apply": Goal.CONVERGE, "status": Goal.STATUS, "down": Goal.DOWN}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    as_json = "--json" in sys.argv
    try:
        _run(*sys.argv[1:])
    except FleetError as error:
        show_error(error, as_json=as_json)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        show_error(FleetError(Reason.CANNOT_OBSERVE, str(error), "Remove the cause, then try again."), as_json=as_json)
        sys.exit(1)
    finally:
        gc.freeze()


def _run(command: str | None = None, *arguments: str) -> None:
    # There is nothing to parse, and Typer would be a third of the command's time.
    if command in _PASSES and not arguments:
        make_pass(Request(_PASSES[command]), dry_run=command == "plan")
    build(command)(prog_name="fleet")
