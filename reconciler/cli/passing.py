"""Making a pass and printing its report. Nothing here needs Typer, so a command with no arguments starts without it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from reconciler.cli.output import print_json
from reconciler.cli.render import render
from reconciler.control import passes
from reconciler.control.loading import open_fleet
from reconciler.core.report import Goal, Report, Request
lazy from reconciler.host import programs


def make_pass(
    request: Request, file: str | None = None, fleet: str | None = None, dry_run: bool = False, as_json: bool = False
) -> NoReturn:
    opened = open_fleet(file, fleet, or_last_applied=request.goal is not Goal.CONVERGE)
    request = passes.with_unit_ids(opened, request)
    if dry_run or request.goal is Goal.STATUS:
        finish(passes.preview(opened, request), as_json)
    with _progress() as progress:
        report = passes.converge(opened, request, progress=progress)
    finish(report, as_json)


def finish(report: Report, as_json: bool, check: bool = False) -> NoReturn:
    if as_json:
        print_json(report.as_json())
    else:
        print(render(report), flush=True)
    os._exit(report.exit_code(check))  # Freeing a large fleet object by object is a tenth of the command's time.


@contextmanager
def _progress() -> Iterator[passes.Progress]:
    """After the first second, one line on stderr: rewritten on a terminal, and repeated only rarely in a pipe."""
    began = shown = time.monotonic()
    terminal = sys.stderr.isatty()

    def show(done: int, total: int) -> None:
        nonlocal shown
        now = time.monotonic()
        if now - shown >= (1 if shown == began else 0.2 if terminal else 30):
            shown = now
            line = f"{done} of {total} units done, {now - began:.0f}s"
            print(f"\r\x1b[K{line}" if terminal else line, end="" if terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    except KeyboardInterrupt:
        print("\nInterrupted. Starts and stops that were begun go on: see `fleet status`.", file=sys.stderr, flush=True)
        programs.leave(130)
    finally:
        if terminal and shown != began:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
