"""The fleet file that set-up commands write: which one it is, saving it, and what to do next."""

import fcntl
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reconciler.control import loading, locate, passes
from reconciler.core.frozen import Frozen
from reconciler.core.reasons import Action, Diagnostic, FleetError, Reason, Severity, UsageError
from reconciler.core.report import Request
from reconciler.host import applied, sources
from reconciler.host.state import StateDir, write_atomically, writing
from reconciler.onboarding.checks.units import branch_problem

HEADER = "# `fleet plan` shows what a change to this file would do, and `fleet apply` does it.\n"


class Outlook(Frozen):
    """What planning the saved file showed. A command is suggested only when nothing stands in its way."""

    next: str | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


def find_target(file: str | None, fleet: str | None) -> str:
    """The file that other commands would find, or else where a new one belongs."""
    if name := os.environ.get("FLEET_NAME"):
        locate.require_owner(StateDir.of(name))
    try:
        location = locate.locate(f"{file}fleet.yaml" if file and file.endswith("/") else file, fleet)
    except UsageError as error:
        if error.problem.reason is not Reason.NO_FILE or sources.applied_fleets():
            raise
        # Inside a checkout, a new file would be uncommitted work, and would not be found from its other directories.
        in_checkout = any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents))
        return locate.user_file() if in_checkout else os.path.abspath("fleet.yaml")
    owner = location.state and sources.owner(location.state)
    if owner and owner.follows_git:
        fix = "Run this in a clone of that repository, with `-f PATH`, and commit the change."
        raise FleetError(Reason.FLEET_OWNED_ELSEWHERE, "this fleet follows a git repository", fix)
    return location.file


@contextmanager
def alone(path: str) -> Iterator[None]:
    """Two commands that read, change and save one file take turns. The lock is on the directory, so none is left."""
    with writing(path):
        folder = os.path.dirname(os.path.realpath(path))
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def save(path: str, text: str) -> None:
    """A symlink stays one, and the file keeps its permissions."""
    real = os.path.realpath(path)
    mode = os.stat(real).st_mode & 0o777 if os.path.exists(real) else None
    write_atomically(real, text.encode(), 0o666 if mode is None else mode, durable=True)
    if mode is not None:
        os.chmod(real, mode)


def outlook(path: str, project: str | None = None) -> Outlook:
    """Of one project, if given: what is wrong with another does not keep this one from starting."""
    try:
        fleet = loading.load_fleet(path)
        report = whole = passes.preview(fleet, Request())
        if project and not whole.ok:
            report = passes.preview(fleet, Request(projects=(project,)))
    except FleetError as error:
        return Outlook(diagnostics=error.diagnostics)
    obstacles = [
        Diagnostic(Severity.WARNING, row.reason, f"{row.unit}: {row.message}", row.fix, path, row.line)
        for row in report.units
        if row.reason and row.failing
    ]
    if project and not obstacles and (problem := branch_problem(fleet.desired.projects[project])):
        obstacles.append(Diagnostic(Severity.WARNING, problem.reason, problem.message, problem.fix))
    if obstacles or not report.ok:
        return Outlook(diagnostics=(*obstacles, *report.diagnostics))
    # An edit that restarts nothing, such as another `verify`, still reaches workers only through `apply`.
    last = applied.read(fleet.state)
    if (not last or last.revision == fleet.desired.revision) and all(row.action is Action.NONE for row in report.units):
        return Outlook()
    return Outlook(command_for(path, "apply" if report is whole else f"apply --project {project}"))


def command_for(path: str, words: str) -> str:
    """A command line that reaches this file from the current directory."""
    try:
        found = locate.find_file(None, None)
    except FleetError:
        found = None
    return f"fleet {words}" if found == path else f"fleet {words} -f {shlex.quote(path)}"


def as_typed(path: str) -> str:
    """With `~` for the home directory, so that the file suits another machine too."""
    home = os.path.realpath(os.path.expanduser("~"))
    return f"~{path.removeprefix(home)}" if home != "/" and path.startswith(f"{home}/") else path
