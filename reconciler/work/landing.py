"""Landing an item: its branch and those it rests on are merged aside and verified, and only then does the base move."""

import os
from collections.abc import Callable, Mapping, Sequence

from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.store import database, inbox, pipelines, tasks
from reconciler.store.inbox import Filter, Item, Status
from reconciler.work import branches, commits, git, repos, routing, worktrees
from reconciler.work.caller import Caller
from reconciler.work.threads import Labels, post, require
from reconciler.work.verify import Answer, verify
from reconciler.work.worktree_claims import Claims

SCRATCH = "landing+"
"""How the name of the worktree in which a merge is verified begins. No agent's name can hold a `+`."""
TRIES = 3

Environment = Callable[[Item], Mapping[str, str]]
"""Gives the environment in which to run `setup` and `verify` for an item."""


class Landing(Frozen):
    id: int
    project: str
    branch: str
    base: str
    before: str
    commit: str
    items: tuple[int, ...]
    """Those whose work the base gains. Empty when it has all of it already."""
    files: tuple[str, ...]
    verified: bool = False
    landed: bool = False


def land(
    caller: Caller,
    number: int,
    environment: Environment,
    dry_run: bool = False,
    progress: Callable[[str], None] = lambda text: None,
) -> Landing:
    """Any refusal leaves the base and the owner's files as they were. A dry run merges, but does not verify."""
    caller.require_owner("land")
    parts = _parts(caller, number)
    project = _project(caller, parts[0])
    claims = Claims(repos.common_dir(project))
    if dry_run:
        return _merged(project, parts)
    with claims.lock(SCRATCH, 2 * worktrees.SETUP_TIMEOUT):
        for _ in range(TRIES):
            landing = _merged(project, _parts(caller, number))
            if not landing.items:
                return landing
            if project.verify:
                progress(f"Verifying #{number} merged into {landing.base}")
                _verify(caller, project, claims, landing, environment(parts[0]))
                # The base, or an item, may have moved on while that ran.
                _parts(caller, number)
                if git.tip(repos.root(project), landing.base) != landing.before:
                    continue
            branches.move(repos.root(project), landing.base, landing.commit)
            return _record(caller, replace(landing, verified=bool(project.verify), landed=True))
    raise FleetError(Reason.BUSY, f"{landing.base} moved each time that #{number} was verified", "Try again.")


def ready(caller: Caller, projects: Sequence[str] = ()) -> list[Item]:
    """Finished items with commits of their own that the base lacks. A repository that cannot be read has none."""
    with database.reading(caller.state) as db:
        finished = {name for name, _ in inbox.counts(db, Filter(projects, statuses=[Status.DONE]))}
    waiting: set[str] = set()
    for project in (project for project in caller.desired.projects.values() if project.name in finished):
        try:
            waiting.update(_unmerged(project))
        except FleetError:
            continue
    with database.reading(caller.state) as db:
        found = inbox.items(db, {number for branch in waiting if (number := branches.item_of(branch))})
    return [item for item in found if item.status is Status.DONE and item.branch in waiting]


def changes(caller: Caller, number: int) -> tuple[branches.Diffstat, str]:
    """An item's own work, as figures and as a patch, before or after it has landed."""
    with database.reading(caller.state) as db:
        item = require(db, number)
    if item.branch is None:
        return branches.Diffstat(), ""
    return branches.changes(_project(caller, item), item.branch)


def _unmerged(project: Project) -> list[str]:
    claims, form = Claims(repos.common_dir(project)), "--format=%(refname:lstrip=2) %(objectname)"
    unmerged = f"--no-merged={repos.base(project)[1]}"
    lines = git.git(repos.root(project), "for-each-ref", form, unmerged, f"refs/heads/{branches.PREFIX}*").splitlines()
    return [branch for branch, tip in map(str.split, lines) if (claim := claims.read(branch)) and claim.start != tip]


def _project(caller: Caller, item: Item) -> Project:
    return routing.require_project(caller.desired, item.project or "")


def _parts(caller: Caller, number: int) -> list[Item]:
    """The item, then all in its repository whose work goes with it, nearest first. Each must be finished."""
    with database.reading(caller.state) as db:
        item = require(db, number)
        if item.branch is None:
            raise FleetError(Reason.WRONG_STATUS, f"#{number} has no branch to land", f"See `fleet show {number}`.")
        numbers = [number, *reversed(tasks.ancestors(db, number))]
        numbers += [other for one in numbers for other in pipelines.companions(db, one)]
        related = (require(db, one) for one in dict.fromkeys(numbers))
        parts = [part for part in related if part.branch and part.project == item.project]
        for part in parts:
            which = f"#{number}" if part == item else f"#{number} holds the work of #{part.id}, which"
            if part.status is not Status.DONE:
                fix = f"Only finished work lands. See `fleet show {part.id}`."
                raise FleetError(Reason.WRONG_STATUS, f"{which} is {part.status}, not done", fix)
            if (task := tasks.get(db, part.id)) and task.live:
                raise FleetError(Reason.BUSY, f"{which} still has a worker", "Try again once it has stopped.")
    return parts


def _merged(project: Project, parts: Sequence[Item]) -> Landing:
    repo, item = repos.root(project), parts[0]
    base, before = repos.base(project)
    commit, gained = before, []
    for part in parts:
        tip = git.tip(repo, part.branch or "")
        if tip is None and part == item:
            raise FleetError(Reason.NOT_FOUND, f"{repo} no longer has the branch {item.branch}")
        if tip is None or git.contains(repo, before, tip):
            continue
        gained.append(part.id)
        try:
            commit = commits.merge(repo, commit, tip, f"#{part.id}: {part.title}")
        except commits.Conflict as conflict:
            there = part.worktree if part.worktree and os.path.isdir(part.worktree) else f"a checkout of {part.branch}"
            fix = f"Nothing was changed. Run `git merge {base}` in {there}, commit, and land again."
            raise commits.Conflict(f"#{part.id} conflicts with {base}", conflict.files, fix) from None
    listed = git.entries(repo, "diff-tree", "-r", "--name-status", before, commit)
    changed = dict(zip(listed[1::2], listed[::2], strict=True))
    if (checkout := repos.checkout_of(repo, base)) and os.path.isdir(checkout):
        _require_room(checkout, changed)
    return Landing(
        item.id, project.name, item.branch or "", base, before, commit, tuple(sorted(gained)), tuple(changed)
    )


def _require_room(checkout: str, changed: Mapping[str, str]) -> None:
    """Git refuses these too, but only at the end, after a long `verify`."""
    if changed and git.resolve(checkout, "MERGE_HEAD"):
        raise FleetError(Reason.DIRTY_CHECKOUT, f"a merge is unfinished in {checkout}", "Finish it, and land again.")
    added = [name for name, status in changed.items() if status == "A" and os.path.isfile(f"{checkout}/{name}")]
    # Where case does not count, a file that is renamed from `a` to `A` seems to be there already.
    renamed = {name.lower() for name, status in changed.items() if status == "D"}
    in_the_way = {name for name in added if name.lower() not in renamed}
    if files := sorted(in_the_way | (changed.keys() & repos.changed_files(checkout))):
        raise commits.overwriting(checkout, files)


def _verify(caller: Caller, project: Project, claims: Claims, landing: Landing, env: Mapping[str, str]) -> None:
    path = f"{worktrees.folder(project)}/{SCRATCH}{os.urandom(4).hex()}"
    try:
        worktrees.ensure(caller.state, project, path, None, env, lambda: landing.commit)
        result = verify(project, path, env, caller.desired.env_files, fresh=True)
    finally:
        if claim := claims.read(path):
            worktrees.remove(project, claims, claim)
    if result and result.answer is not Answer.PASSED:
        message = f"with #{landing.id} merged into {landing.base}, {result}"
        raise FleetError(result.reason, message, "Nothing was changed.")


def _record(caller: Caller, landing: Landing) -> Landing:
    text = f"Landed on {landing.base} as {landing.commit[:12]}, {'verified' if landing.verified else 'unverified'}."
    data, labels = {"base": landing.base, "commit": landing.commit}, Labels(status_line=f"landed on {landing.base}")
    try:
        with database.writing(caller.state):
            for number in landing.items:
                post(caller, number, "land", text, data=data, labels=labels)
    except FleetError as error:
        raise FleetError(error.problem.reason, f"{text} That could not be put on the thread: {error}") from error
    return landing
