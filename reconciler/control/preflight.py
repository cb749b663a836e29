"""Whether a declaration can start on this host. Asked before any start, and before an old run is stopped."""

import errno
import os
from functools import cached_property

from reconciler import backends
from reconciler.control.loading import Fleet
from reconciler.core.frozen import replace
from reconciler.core.model import Mode, Project, Unit
from reconciler.core.reasons import FleetError, Problem, Reason
from reconciler.host.state import unwritable
lazy from reconciler.control.launching import Launcher
lazy from reconciler.core.shell import needed_program
lazy from reconciler.work import interactive

_SETTINGS = {
    Reason.COMMAND_NOT_FOUND: ("command", "cli"),
    Reason.BACKEND_MISSING: ("backend",),
    Reason.ENV_MISSING: ("pass_env",),
}


class Preflight:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._repos: dict[str, Problem | None] = {}
        self._backends: dict[str, Problem | None] = {}

    @cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self._fleet)

    def of_repo(self, unit: Unit) -> Problem | None:
        """Cheap enough to ask of every unit on every pass, so that a deleted repository never shows as healthy."""
        project = self._fleet.desired.projects.get(unit.project or "")
        if project is None or project.repo is None:
            return None
        if project.name not in self._repos:
            self._repos[project.name] = repo_problem(project)
        problem = self._repos[project.name]
        return problem and replace(problem, line=_line(unit, "repo") or project.line)

    def of_start(self, unit: Unit) -> Problem | None:
        try:
            problem = self.of_repo(unit) or self._of_backend(unit.launch.backend) or self._of_program(unit)
        except FleetError as error:
            problem = error.problem
        if problem and problem.line is None:
            return replace(problem, line=_line(unit, *_SETTINGS.get(problem.reason, ())) or unit.line or None)
        return problem

    def of_restart(self, unit: Unit) -> Problem | None:
        """A run is not stopped while the next one could not be recorded."""
        state = self._fleet.state
        disk = os.statvfs(state.path)
        needed = (state.file("runs"), state.unit(unit.id), f"{state.unit(unit.id)}/lock", state.log(unit.id))
        if barred := [path for path in needed if os.path.exists(path) and not os.access(path, os.W_OK)]:
            return unwritable(barred[0], errno.EROFS if disk.f_flag & os.ST_RDONLY else errno.EACCES).problem
        if disk.f_blocks and not disk.f_bavail:
            return unwritable(state.path, errno.ENOSPC).problem
        return self.of_start(unit)

    def _of_backend(self, name: str) -> Problem | None:
        if name not in self._backends:
            try:
                self._backends[name] = backends.get(name, self._fleet.state, self._fleet.desired.backends).check()
            except FleetError as error:
                self._backends[name] = error.problem
        return self._backends[name]

    def _of_program(self, unit: Unit) -> Problem | None:
        launch = unit.launch
        env = self._launcher.environment(unit)
        project = self._fleet.desired.projects.get(unit.project or "")
        if program := launch.cli or needed_program(launch.command):
            # A worktree that is yet to be made will hold what its repository does.
            unmade = project and project.repo and unit.branch and not os.path.isdir(launch.cwd)
            self._launcher.find(
                program, env["PATH"], str(project.repo) if project and unmade else self._launcher.directory(unit)
            )
        if launch.mode is Mode.INTERACTIVE:
            return interactive.obstacle(unit, project, env)
        return None


def repo_problem(project: Project) -> Problem | None:
    repo, key = str(project.repo), f"projects.{project.name}.repo"
    if _is_checkout(repo):
        return None
    shown = _with_tilde(repo)
    try:
        os.stat(repo)
        os.listdir(repo)
    except FileNotFoundError:
        return Problem(Reason.REPO_MISSING, f"{shown} does not exist", f"Clone it there, or correct {key}.")
    except NotADirectoryError:
        return Problem(Reason.NOT_A_GIT_REPO, f"{shown} is not a directory", f"Correct {key}.")
    except OSError as error:
        return Problem(Reason.CANNOT_OBSERVE, f"cannot look into {shown}: {error.strerror}", "Correct its permissions.")
    above = repo
    while (above := os.path.dirname(above)) != "/":
        if _is_checkout(above):
            message = f"{shown} is only a folder of the repository {_with_tilde(above)}"
            return Problem(Reason.NOT_A_GIT_REPO, message, f"Set {key} to that, or run `git init` in the folder.")
    return Problem(Reason.NOT_A_GIT_REPO, f"{shown} is not a git checkout", f"Run `git init` there, or correct {key}.")


def _is_checkout(path: str) -> bool:
    return os.access(f"{path}/.git/HEAD", os.F_OK) or os.path.isfile(f"{path}/.git")


def _with_tilde(path: str) -> str:
    home = os.path.expanduser("~/")
    return "~/" + path.removeprefix(home) if path.startswith(home) else path


def _line(unit: Unit, *settings: str) -> int | None:
    return next((unit.origins[name].line for name in settings if name in unit.origins), None)
