"""The declared units and workers: whether each could start here, with its repository, program, variables and trust."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from reconciler.control.launching import Launcher
from reconciler.control.loading import Fleet
from reconciler.control.preflight import Preflight, repo_problem
from reconciler.core import placeholders
from reconciler.core.frozen import replace
from reconciler.core.model import DISPATCHER, Desired, Kind, Mode, Project, Unit
from reconciler.core.reasons import FleetError, Problem, Reason
from reconciler.core.text import some
from reconciler.onboarding.checks.findings import Finding, fine, wrong
from reconciler.onboarding.checks.programs import User
from reconciler.work import git, repos


def meant_to_run(desired: Desired) -> list[Unit]:
    """The standing units, and one stand-in for each way in which a worker can be launched."""
    units = [unit for unit in desired.units if not unit.absence and unit.id != DISPATCHER]
    if desired.has_dispatcher:
        first: dict[int, str] = {}
        for project in desired.projects.values():
            if project.repo and not project.absence:
                first.setdefault(project.workforce, project.name)
        for name in first.values():
            kinds = desired.types(name).values()
            for launch, refusal in dict.fromkeys((kind.launch, kind.refusal) for kind in kinds):
                if not refusal or refusal.reason is not Reason.HELD:
                    values = {"project": name, "repo": str(desired.projects[name].repo)}
                    filled = replace(launch, cwd=values["repo"], command=placeholders.fill(launch.command, values))
                    units.append(Unit(f"workers of {name}", Kind.WORKER, name, filled, refusal=refusal))
    return units


def users(fleet: Fleet, units: Sequence[Unit]) -> dict[str, list[User]]:
    """By CLI. A unit whose environment cannot be made is left to `check`."""
    launcher = Launcher(fleet)
    found: dict[str, list[User]] = {}
    for unit in units:
        if unit.launch.cli:
            with suppress(FleetError):
                env = launcher.environment(unit)
                found.setdefault(unit.launch.cli, []).append((unit.id, unit.launch, env))
    return found


def branch_problem(project: Project) -> Problem | None:
    """Why no worktree could be made: the repository has no commit, lacks `base`, or is one that git distrusts."""
    try:
        if project.repo and not project.absence and (project.base or not _is_on_a_branch(project.repo)):
            repos.base(project)
    except FleetError as error:
        fix = error.problem.fix or "Run `git status` there, and do what it says."
        return replace(error.problem, fix=fix, line=project.line)
    return None


def _is_on_a_branch(repo: str) -> bool:
    """Such a repository is sure to have a base. Learning which branch that is takes several calls to git."""
    done = git.attempt(repo, "rev-parse", "HEAD^{commit}", "--symbolic-full-name", "HEAD", "--")
    return not done.returncode and "\nrefs/heads/" in done.stdout


def check(fleet: Fleet, units: Sequence[Unit]) -> Iterator[Finding]:
    preflight = Preflight(fleet)
    stopped: dict[Problem, tuple[Problem, list[str]]] = {}
    for unit in units:
        if problem := unit.refusal or preflight.of_start(unit):
            stopped.setdefault(replace(problem, line=None), (problem, []))[1].append(unit.id)
    for name, problem in _branch_problems(fleet.desired, units):
        stopped.setdefault(replace(problem, line=None), (problem, []))[1].append(name)
    for problem, names in stopped.values():
        check = "trust" if problem.reason is Reason.REPO_UNTRUSTED else "units"
        yield wrong(check, replace(problem, message=f"{some(names)}: {problem.message}"))
    if not stopped:
        yield fine("units", f"{sum(unit.kind is not Kind.WORKER for unit in units):,} can start here")
        if asking := [unit.id for unit in units if unit.launch.mode is Mode.INTERACTIVE]:
            yield fine("trust", f"no trust dialog is foreseen for {some(asking)}")
        else:
            yield fine("trust", "no unit is interactive, so none meets a trust dialog")


def _branch_problems(desired: Desired, units: Sequence[Unit]) -> list[tuple[str, Problem]]:
    """Of the projects that will need a worktree."""
    working = any(unit.kind is Kind.WORKER for unit in units)
    branching = {unit.project for unit in units if unit.branch}
    projects = [each for each in desired.projects.values() if working or each.name in branching]
    present = [project for project in projects if project.repo and not repo_problem(project)]
    with ThreadPoolExecutor() as pool:
        answers = zip(present, pool.map(branch_problem, present), strict=True)
        return [(project.name, problem) for project, problem in answers if problem]
