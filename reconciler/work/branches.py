"""An item's own worktree and branch: where they are, what they start from, and what they have come to hold."""

import os
import re
from collections.abc import Mapping

from reconciler.core import names
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.state import StateDir
from reconciler.work import byproducts, commits, git, repos, worktrees
from reconciler.work.worktree_claims import Claim, Claims, Stage

PREFIX = "fleet/item-"
DIFF_LIMIT = 1_000_000


class Place(Frozen):
    path: str
    branch: str


class Diffstat(Frozen):
    commits: int = 0
    files: tuple[str, ...] = ()
    added: int = 0
    removed: int = 0

    def __str__(self) -> str:
        if not self.files:
            return "no changes"
        return f"{len(self.files)} file{'s' * (len(self.files) != 1)} changed, +{self.added} -{self.removed}"


def place(state: StateDir, project: Project, item: int, created: float) -> Place:
    """The same for every attempt. The digest keeps apart the items that two fleets, or two databases, number alike."""
    digest = names.digest(ascii((state.path, item, created)).encode())[:6]
    return place_of(project, f"{PREFIX}{item}-{digest}")


def place_of(project: Project, branch: str) -> Place:
    return Place(f"{worktrees.folder(project)}/{os.path.basename(branch)}", branch)


def item_of(branch: str | None) -> int | None:
    """The id in the name of an item's branch. The item that has this id today may have another branch."""
    found = re.fullmatch(rf"{PREFIX}([0-9]{{1,18}})-[0-9a-f]{{6}}", branch or "")
    return int(found[1]) if found else None


def begin(state: StateDir, project: Project, where: Place) -> None:
    """Have the branch, starting at the base, with no worktree."""
    repo, claims = repos.root(project), Claims(repos.common_dir(project))
    if git.tip(repo, where.branch) is None:
        claim = claims.write(Claim(state.path, where.path, where.branch, repos.base(project)[1], Stage.REMOVED))
        git.git(repo, "update-ref", f"refs/heads/{where.branch}", claim.start, "")


def add(project: Project, branch: str, commit: str, label: str) -> None:
    """Bring a commit into a branch. Whatever the branch has gained meanwhile is kept."""
    repo = repos.root(project)
    before = git.tip(repo, branch)
    if (merged := commits.merge(repo, before, commit, f"the work of {label}") if before else commit) != before:
        require_free(project, branch)
        move(repo, branch, merged)


def require_free(project: Project, branch: str) -> None:
    worktrees.require_free(repos.root(project), branch, place_of(project, branch).path)


def move(repo: str, branch: str, commit: str) -> None:
    """Move a branch, and only forward. Where it is checked out, its files move with it."""
    if (checkout := repos.checkout_of(repo, branch)) and os.path.isdir(checkout):
        commits.advance(checkout, commit)
        return
    # Unlike update-ref, fetch refuses a branch that someone is in the middle of rebasing.
    arguments = ("fetch", *git.FETCH_ALONE, ".", f"{commit}:refs/heads/{branch}")
    done = git.attempt(repo, *arguments)
    if held := re.search(r"refusing to fetch into .* checked out at '(.*)'", done.stderr):
        message = f"{branch} is being rebased or bisected in {held[1]}, or that worktree is missing"
        raise FleetError(Reason.DIRTY_CHECKOUT, message, "Finish there, or run `git worktree prune`, and try again.")
    if done.returncode:
        raise git.failure(repo, arguments, done)


def prepare(
    state: StateDir, project: Project, where: Place, dependencies: Mapping[str, str], env: Mapping[str, str]
) -> None:
    """Make or reuse the worktree, holding the base and each dependency (a label such as `#3`, and a commit or branch).

    Raises `commits.Conflict` when they cannot be merged, and then has made nothing.
    """
    fresh = False

    def start() -> str:
        nonlocal fresh
        fresh = True
        return _with(project, repos.base(project)[1], dependencies)

    worktrees.ensure(state, project, where.path, where.branch, env, start)
    if dependencies and not fresh:
        _catch_up(project, where, dependencies)


def _catch_up(project: Project, where: Place, dependencies: Mapping[str, str]) -> None:
    """Bring in dependencies that were added, or have moved on, since the last attempt."""
    head = git.git(where.path, "rev-parse", "HEAD")
    if (merged := _with(project, head, dependencies)) == head:
        return
    byproducts.make_way(where.path, merged)
    commits.advance(where.path, merged)
    claims = Claims(repos.common_dir(project))
    if claim := claims.read(where.path):
        claims.write(replace(claim, start=_with(project, claim.start, dependencies)))


def _with(project: Project, commit: str, dependencies: Mapping[str, str]) -> str:
    repo = repos.root(project)
    for label, revision in dependencies.items():
        if (theirs := git.resolve(repo, revision)) is None:
            raise FleetError(Reason.GIT_FAILED, f"the work of {label} ({revision}) is no longer in {repo}")
        commit = commits.merge(repo, commit, theirs, label)
    return commit


def diffstat(project: Project, branch: str) -> Diffstat:
    ends = _own_range(project, branch)
    return _diffstat(repos.root(project), *ends) if ends else Diffstat()


def changes(project: Project, branch: str, limit: int = DIFF_LIMIT) -> tuple[Diffstat, str]:
    """The branch's own work, as figures and as a patch. One longer than `limit` characters is cut, and says so."""
    if (ends := _own_range(project, branch)) is None:
        return Diffstat(), ""
    patch = git.git(repos.root(project), "diff-tree", "--patch", "--find-renames", *ends)
    text = os.fsencode(patch[:limit]).decode(errors="replace")
    if len(patch) > limit:
        text += f"\n[cut: see all of it with `git diff {ends[0][:12]} {branch}`]"
    return _diffstat(repos.root(project), *ends), text


def _own_range(project: Project, branch: str) -> tuple[str, str] | None:
    """The commits between which lies the branch's own work, without its dependencies'. None when it has none."""
    claim = Claims(repos.common_dir(project)).read(os.path.basename(branch))
    tip = git.tip(repos.root(project), branch)
    if claim is None or tip is None or tip == claim.start or not git.resolve(repos.root(project), claim.start):
        return None
    return claim.start, tip


def _diffstat(repo: str, start: str, tip: str) -> Diffstat:
    rows = [entry.split("\t", 2) for entry in git.entries(repo, "diff-tree", "-r", "--numstat", start, tip)]
    added, removed = (sum(int(row[column]) for row in rows if row[column] != "-") for column in (0, 1))
    count = int(git.git(repo, "rev-list", "--count", f"{start}..{tip}", "--"))
    return Diffstat(count, tuple(row[2] for row in rows), added, removed)
