"""Making a worktree exactly once, whoever else is trying and wherever an earlier try was killed."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
lazy from shutil import rmtree

from reconciler.core.frozen import replace
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.state import StateDir, writing
from reconciler.keeper import system
from reconciler.work import byproducts, git, push_guard, repos
from reconciler.work.steps import Step, run_step
from reconciler.work.worktree_claims import Claim, Claims, Stage, is_marked, mark, private_dir

SETUP_TIMEOUT = 1800.0
REMOVING = "+removing"


def folder(project: Project) -> str:
    return f"{repos.root(project)}-worktrees"


def ensure(
    state: StateDir,
    project: Project,
    path: str,
    branch: str | None,
    env: Mapping[str, str],
    start: Callable[[], str] | None = None,
) -> None:
    """Have our worktree at `path`, with `setup` done. One that is there is left as it is.

    A new branch begins at the commit that `start` gives, or else at the base. With no branch, HEAD is detached.
    """
    claims = Claims(repos.common_dir(project))
    with claims.lock(path, 2 * SETUP_TIMEOUT):
        claim = _claim(state, project, claims, path, branch, start or (lambda: repos.base(project)[1]))
        _end_abandoned_step(claim)
        if claim.stage is Stage.MAKING:
            _check_out(repos.root(project), claims, claim)
            claim = claims.reach(claim, Stage.CHECKED_OUT if project.setup else Stage.READY)
        if claim.stage is Stage.CHECKED_OUT:
            _set_up(project, claims, claim, env)
            claims.reach(claim, Stage.READY)


def require_free(repo: str, branch: str, own: str) -> None:
    """Work on a branch that the owner has checked out would change their files. `own` is our worktree for it."""
    there = repos.checkout_of(repo, branch)
    if there and os.path.realpath(there) != os.path.realpath(own):
        raise FleetError(Reason.BUSY, f"{branch} is checked out in {there}", "Switch to another branch there.")


def remove(project: Project, claims: Claims, claim: Claim) -> None:
    """Delete the directory and keep the branch. The caller holds its lock, and knows that nothing in it matters."""
    # Renamed first, it is never seen half deleted, which would read as an agent's deletions.
    with writing(claim.path), suppress(FileNotFoundError):
        os.rename(claim.path, claim.path + REMOVING)
    with claims.lock_repo():
        git.attempt(repos.root(project), "worktree", "remove", claim.path)
    finish_removal(claim)
    if claim.branch:
        claims.reach(claim, Stage.REMOVED)
    else:
        claims.forget(claim)


def finish_removal(claim: Claim) -> None:
    with writing(doomed := claim.path + REMOVING), suppress(FileNotFoundError):
        # Some tools, such as Go, make their caches read-only.
        for parent, folders, _ in os.walk(doomed):
            for path in (f"{parent}/{name}" for name in folders):
                if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(path, 0o700)
        rmtree(doomed)


def _claim(
    state: StateDir, project: Project, claims: Claims, path: str, branch: str | None, start: Callable[[], str]
) -> Claim:
    repo, claim = repos.root(project), claims.read(path)
    if claim and claim.fleet != state.path and os.path.isdir(claim.fleet):
        fix = "Give one of the two fleets another name."
        raise FleetError(Reason.NOT_OURS, f"{path} belongs to the fleet in {claim.fleet}", fix)
    if claim and claim.branch != branch:
        claim = None
    if claim and (is_marked(path) or (claim.stage is Stage.MAKING and _is_blank(path))):
        ours = replace(claim, fleet=state.path, path=path)
        return claim if ours == claim else claims.write(ours)
    if os.path.lexists(path):
        fix = "Move it away. If the repository was moved, run `git worktree repair` on it instead."
        raise FleetError(Reason.NOT_OURS, f"{path} exists, and is not a worktree that this fleet made", fix)
    if branch and git.tip(repo, prefix := os.path.dirname(branch)):
        message = f"{repo} has a branch {prefix}, so git cannot also have {branch}"
        raise FleetError(Reason.NOT_OURS, message, f"Rename it: git branch -m {prefix} NEW-NAME")
    if branch and git.tip(repo, branch):
        if claim is None:
            fix = f"Rename it: git branch -m {branch} NEW-NAME"
            raise FleetError(Reason.NOT_OURS, f"{repo} has a branch {branch} that this fleet did not make", fix)
        return claims.write(Claim(state.path, path, branch, claim.start))
    return claims.write(Claim(state.path, path, branch, start()))


def _is_blank(path: str) -> bool:
    """Whether it holds no more than `git worktree add --no-checkout` leaves."""
    return os.path.isdir(path) and set(os.listdir(path)) <= {".git"} and not os.path.isdir(f"{path}/.git")


def _check_out(repo: str, claims: Claims, claim: Claim) -> None:
    if not is_marked(claim.path):
        with claims.lock_repo():
            _register(repo, claim)
    # Git writes the index last. With one, the checkout is whole, and someone may have worked in it since.
    if os.path.exists(f"{private_dir(claim.path)}/index"):
        return
    with suppress(FileNotFoundError):
        os.unlink(f"{private_dir(claim.path)}/index.lock")
    argv = git.command(claim.path, "read-tree", "--reset", "-u", "HEAD")
    step = _run(claims, claim, argv, git.environment())
    if step.code != 0:
        raise FleetError(Reason.GIT_FAILED, f"the checkout of {claim.path} {step.ending}: {step.output}")


def _register(repo: str, claim: Claim) -> None:
    with writing(claim.path), suppress(FileNotFoundError):
        os.unlink(f"{claim.path}/.git")
    target: tuple[str, ...]
    if claim.branch is None:
        target = ("--detach", claim.path, claim.start)
    elif git.tip(repo, claim.branch) is None:
        target = ("--no-track", "-b", claim.branch, claim.path, claim.start)
    else:
        require_free(repo, claim.branch, claim.path)
        target = (claim.path, claim.branch)
    # Forced twice, git replaces its own record of a worktree at this path that was deleted or never finished.
    git.git(repo, "worktree", "add", "--quiet", "--force", "--force", "--no-checkout", *target)
    mark(claim.path)


def _set_up(project: Project, claims: Claims, claim: Claim, env: Mapping[str, str]) -> None:
    if not project.setup:
        return
    with byproducts.recording(claim.path):
        step = _run(claims, claim, project.setup, push_guard.lifted(env))
    if step.code != 0:
        message = f"setup {step.ending} in {claim.path}\n{step.output[-2000:]}".rstrip()
        raise FleetError(Reason.SETUP_FAILED, message, f"Correct projects.{project.name}.setup. It will run again.")


def _run(claims: Claims, claim: Claim, argv: Sequence[str], env: Mapping[str, str]) -> Step:
    def started(pid: int) -> None:
        if found := system.stat(pid):
            claims.write(replace(claim, step=(pid, found[1], system.boot())))

    return run_step(argv, claim.path, env, SETUP_TIMEOUT, started)


def _end_abandoned_step(claim: Claim) -> None:
    """A step outlives a fleet command that is killed. It must not run beside its replacement."""
    if claim.step:
        pid, began, boot = claim.step
        if boot == system.boot() and (found := system.stat(pid)) and found[1] == began:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
