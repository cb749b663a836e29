"""`watch`."""

import json
import signal
import time
from typing import Any

from reconciler.cli import git_options, options
from reconciler.cli.output import Painter, diagnostic_lines, short_path
from reconciler.cli.render import row, tag
from reconciler.control.loading import Fleet
from reconciler.control.locate import locate
from reconciler.core.reasons import Diagnostic, Reason, UsageError
from reconciler.core.report import SCHEMA, Request, Verdict, diagnostic_json, verdict_json
from reconciler.host import programs, sources
lazy from reconciler.control import watcher
lazy from reconciler.control.file_source import FileSource


def watch(
    file: options.File = None,
    fleet: options.FleetName = None,
    project: options.Projects = None,
    prune: options.Prune = False,
    allow_mass_removal: options.AllowMassRemoval = False,
    adopt: options.Adopt = False,
    as_json: options.Json = False,
    git: git_options.Url = None,
    branch: git_options.Branch = None,
    path: git_options.Path = None,
    interval: git_options.Interval = None,
    verify_signatures: git_options.VerifySignatures = False,
) -> None:
    """Keep applying: restart what dies, and follow edits. Ending it leaves every unit running."""
    request = Request(projects=tuple(project or ()), prune=prune, allow_mass_removal=allow_mass_removal, adopt=adopt)
    source: watcher.Source | None = git_options.git_source(
        git, branch, path, interval, verify_signatures, has_file=bool(file or fleet), adopt=adopt
    )
    if source is None:
        location = locate(file, fleet)
        if location.by_name and location.state and (owner := sources.owner(location.state)) and owner.follows_git:
            raise UsageError(Reason.INVALID_VALUE, f"this fleet follows {owner.source}", "Watch it with `--git URL`.")
        source = FileSource(location)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: programs.leave(0))
    watcher.watch(source, request, _Json() if as_json else _Text(), settled=bool(git))


class _Text:
    def __init__(self) -> None:
        self._paint = Painter()

    def declaration(self, fleet: Fleet, first: bool) -> None:
        desired = fleet.desired
        place = fleet.source if fleet.follows_git else short_path(desired.file)
        self._say(
            self._paint(f"{'watching' if first else 'loaded'} fleet {desired.name} · {place} @ {desired.revision[:7]}")
        )

    def unit(self, verdict: Verdict) -> None:
        self._say(row(verdict, tag(verdict), self._paint))

    def trouble(self, diagnostics: tuple[Diagnostic, ...], kept: bool) -> None:
        for found in diagnostics:
            self._say("\n".join(diagnostic_lines([found], self._paint)))
        if kept:
            self._say("the last good declaration stays in force")

    def _say(self, text: str) -> None:
        line = "  ".join(part.strip() for part in text.split("\n"))
        _print(f"{self._paint(time.strftime('%Y-%m-%d %H:%M:%S'), 'dim')} {line}")


class _Json:
    def declaration(self, fleet: Fleet, first: bool) -> None:
        self._say("watching" if first else "loaded", fleet=fleet.desired.name, revision=fleet.desired.revision)

    def unit(self, verdict: Verdict) -> None:
        self._say("unit", **verdict_json(verdict))

    def trouble(self, diagnostics: tuple[Diagnostic, ...], kept: bool) -> None:
        self._say("rejected" if kept else "diagnostics", diagnostics=[diagnostic_json(found) for found in diagnostics])

    def _say(self, event: str, **fields: Any) -> None:
        _print(json.dumps({"schema": SCHEMA, "event": event, "at": round(time.time(), 3), **fields}))


def _print(line: str) -> None:
    """Supervision goes on when the watcher's own output is on a full disk."""
    try:
        print(line, flush=True)
    except BrokenPipeError:
        raise
    except OSError:
        return
