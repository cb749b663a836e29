"""`land` and `gc`."""

import signal
import sys

from reconciler.cli.item_options import Id
from reconciler.cli.options import DryRun, File, FleetName, Json, Projects
from reconciler.cli.output import Painter, print_json, short_path
from reconciler.control.locate import find_state
from reconciler.core.frozen import asdict
from reconciler.core.report import SCHEMA
from reconciler.core.text import counted
from reconciler.work.caller import Caller
lazy from reconciler.control import landing
lazy from reconciler.work.cleaning import collect
lazy from reconciler.work.landing import Landing


def land(number: Id, dry_run: DryRun = False, file: File = None, fleet: FleetName = None, json: Json = False) -> None:
    """Merge a finished item, with what it depends on, into the base branch. The result is verified first."""
    # Unwinding ends `verify` and removes its worktree.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda received, _: sys.exit(128 + received))
    result = landing.land(Caller(find_state(file, fleet, owner=True)), number, dry_run, _progress)
    if json:
        print_json(landing.as_json(result))
    else:
        print(Painter()(_told(result)))


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(Painter(sys.stderr)(f"{text}…", "dim"), file=sys.stderr)


def _told(result: Landing) -> str:
    if not result.items:
        return f"{result.base} already has all the work of #{result.id}."
    what = f"{', '.join(f'#{number}' for number in result.items)} on {result.base}"
    files = counted(len(result.files), "file")
    if not result.landed:
        return f"Would land {what}, changing {files}. Nothing was verified or changed."
    checked = "verified" if result.verified else "unverified"
    return f"Landed {what}: {result.before[:12]}..{result.commit[:12]}, {files}, {checked}. Nothing was pushed."


def gc(
    projects: Projects = None, dry_run: DryRun = False, file: File = None, fleet: FleetName = None, json: Json = False
) -> None:
    """Remove the worktrees that are finished, merged and safe to lose, and say why each other one is kept."""
    findings = collect(Caller(find_state(file, fleet, owner=True)), projects or (), dry_run)
    removed = [asdict(found) for found in findings if found.reason is None]
    kept = [asdict(found) for found in findings if found.reason]
    if json:
        print_json({"schema": SCHEMA, "ok": True, "dry_run": dry_run, "removed": removed, "kept": kept})
        return
    paint = Painter()
    width = max((len(short_path(found.path)) for found in findings), default=0)
    for found in findings:
        action = paint("KEEP  ", "yellow") if found.reason else paint("REMOVE", "green")
        why = f"{found.reason}: {found.message}" if found.reason else found.message
        print(f"{action}  {paint(short_path(found.path).ljust(width))}  {paint(why)}")
    print("\n" * bool(findings) + f"{len(removed)} {'to remove' if dry_run else 'removed'}, {len(kept)} kept")
