"""`fleet service install`, `uninstall` and `status`."""

import os
from typing import Annotated, Any

import typer

from reconciler.cli import git_options, options
from reconciler.cli.output import Painter, print_json, short_path
from reconciler.cli.plain_values import Command, Group
from reconciler.control import ownership
from reconciler.control.loading import open_fleet
from reconciler.control.locate import find_state, require_owner
from reconciler.core.frozen import asdict
from reconciler.core.reasons import Reason, UsageError
from reconciler.core.report import SCHEMA
from reconciler.core.urls import without_credentials
from reconciler.host.service import Service, service_for
from reconciler.host.state import StateDir

service = typer.Typer(cls=Group, help="Run `watch` as a systemd user unit or a launchd agent.", no_args_is_help=True)

_SSH_HINT = "It may not reach your SSH agent. If `fleet status` says that it cannot fetch, give it a deploy key."


@service.command(cls=Command)
def install(
    file: options.File = None,
    fleet: options.FleetName = None,
    prune: options.Prune = False,
    adopt: options.Adopt = False,
    start: Annotated[bool, typer.Option("--start/--no-start", help="Enable and start it, or only write it.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the definition, and install nothing.")] = False,
    as_json: options.Json = False,
    git: git_options.Url = None,
    branch: git_options.Branch = None,
    path: git_options.Path = None,
    interval: git_options.Interval = None,
    verify_signatures: git_options.VerifySignatures = False,
) -> None:
    """Write the service and start it. Run it again after an upgrade. No unit is stopped."""
    source = git_options.git_source(
        git, branch, path, interval, verify_signatures, has_file=bool(file or fleet), adopt=adopt
    )
    if source and without_credentials(source.url) != source.url:
        fix = "Give the URL without them, and keep them in a git credential helper or use an SSH key."
        raise UsageError(Reason.INVALID_VALUE, "the URL's credentials would be written into the service's file", fix)
    opened = source.first() if source else open_fleet(file, fleet)
    if not source and opened.follows_git:
        raise UsageError(Reason.INVALID_VALUE, f"this fleet follows {opened.source}", "Install it with `--git URL`.")
    ownership.check(opened, adopt)
    given = (
        {"git": source.url, "branch": branch, "path": path, "interval": interval} if source else {"file": opened.source}
    )
    arguments = [f"--{name}={value}" for name, value in given.items() if value]
    arguments += ["--verify-signatures"] * verify_signatures + ["--prune"] * prune
    target = service_for(opened.state)
    if dry_run:
        definition = target.definition(arguments)
        _say(target, as_json, [definition.rstrip()], definition=definition)
        return
    require_owner(opened.state)
    if adopt:
        # Once and for all: a service that adopted at every start would undo each later change of source.
        ownership.take(opened, adopt)
    target.install(arguments, start)
    done = f"{'Installed and started' if start else 'Wrote'} {short_path(target.path)}"
    hints = [*target.hints(), *[_SSH_HINT] * bool(source and os.environ.get("SSH_AUTH_SOCK"))]
    _say(target, as_json, [done, *hints], installed=True, started=start)


@service.command(cls=Command)
def uninstall(
    file: options.File = None,
    fleet: options.FleetName = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Stop the watcher and remove its service. Every unit keeps running."""
    target = _chosen(file, fleet)
    present = os.path.exists(target.path)
    if present and not dry_run:
        require_owner(target.state)
        target.uninstall()
    done = f"{'Would remove' if dry_run else 'Removed'} {short_path(target.path)}. Units run on until `fleet down`."
    _say(target, as_json, [done if present else "No service is installed."], installed=present and dry_run)


@service.command(cls=Command)
def status(file: options.File = None, fleet: options.FleetName = None, as_json: options.Json = False) -> None:
    """Say whether the service is installed and watching. Exits 1 unless it is both."""
    target = _chosen(file, fleet)
    standing = target.standing()
    # A manager calls a watcher that fails at once "active" between its restarts. The lock is held by a real one.
    watching = ownership.is_watched(target.state)
    ok = bool(standing.running and watching)
    lines = [f"{short_path(target.path)}: {standing.detail if standing.installed else 'not installed'}"]
    lines.append(f"{'A' if watching else 'No'} watcher is running for fleet {target.state.name}.")
    if not ok:
        lines.append(target.hints()[0] if standing.installed else "Run `fleet service install`.")
    _say(target, as_json, lines, **asdict(standing), watching=watching, ok=ok)
    raise typer.Exit(0 if ok else 1)


def _chosen(file: str | None, fleet: str | None) -> Service:
    """By name, a service can be reached even if its watcher has never applied anything."""
    if fleet and not file and "/" not in fleet and os.path.exists((named := service_for(StateDir.of(fleet))).path):
        return named
    return service_for(find_state(file, fleet))


def _say(target: Service, as_json: bool, lines: list[str], **fields: Any) -> None:
    if as_json:
        about = {"fleet": target.state.name, "manager": target.manager, "path": target.path}
        print_json({"schema": SCHEMA, "ok": True, **about, **fields})
    else:
        print(Painter()("\n".join(lines)))
