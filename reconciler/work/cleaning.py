"""Removing the worktrees that are ours, finished, merged and safe to lose, and saying why each other one stays."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from enum import StrEnum
from functools import cached_property

lazy import psutil

from reconciler.core.frozen import Frozen
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.store import database, inbox, tasks
from reconciler.work import branches, byproducts, commits, git, repos, routing, worktrees
from reconciler.work.caller import Caller
from reconciler.work.commits import listing
from reconciler.work.landing import SCRATCH
from reconciler.work.worktree_claims import Claim, Claims, Stage, is_marked, private_dir


class Kept(StrEnum):
    NOT_OURS = "not-ours"
    IN_USE = "in-use"
    PARKED = "parked"
    UNFINISHED = "unfinished"
    UNMERGED = "unmerged"
    UNCOMMITTED = "uncommitted"
    IGNORED_FILES = "ignored-files"
    UNKNOWN = "unknown"


Why = tuple[Kept, str]
_UNDER_WAY = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "MERGE_AUTOSTASH")


class Finding(Frozen):
    project: str
    path: str
    branch: str | None = None
    reason: Kept | None = None
    """Why it is kept. None when it is removed."""
    message: str = "finished and merged"


def collect(caller: Caller, projects: Sequence[str] = (), dry_run: bool = False) -> list[Finding]:
    """One finding for each worktree. Branches are never removed."""
    caller.require_owner("gc")
    desired, collector = caller.desired, _Collector(caller, dry_run)
    chosen = [routing.require_project(desired, name) for name in dict.fromkeys(projects)]
    return [
        finding
        for project in chosen or desired.projects.values()
        if project.repo and os.path.isdir(worktrees.folder(project))
        for finding in collector.sweep(project)
    ]


class _Collector:
    def __init__(self, caller: Caller, dry_run: bool) -> None:
        self._caller, self._dry_run = caller, dry_run
        self._standing = {unit.launch.cwd: unit.id for unit in caller.desired.units if unit.branch}

    def sweep(self, project: Project) -> Iterator[Finding]:
        folder = worktrees.folder(project)
        try:
            claims, base = Claims(repos.common_dir(project)), repos.base(project)
            names = sorted(os.listdir(folder), key=lambda name: (branches.item_of(f"fleet/{name}") or 0, name))
        except (FleetError, OSError) as error:
            yield Finding(project.name, folder, None, Kept.UNKNOWN, str(error))
            return
        for path in (f"{folder}/{name}" for name in names):
            claim = claims.read(path.removesuffix(worktrees.REMOVING))
            try:
                why = self._sweep_one(project, claims, claim, path, base)
            except FleetError as error:
                why = (Kept.IN_USE if error.problem.reason is Reason.BUSY else Kept.UNKNOWN), str(error)
            except OSError as error:
                why = Kept.UNKNOWN, f"cannot read {error.filename}: {error.strerror}"
            yield Finding(project.name, path, claim.branch if claim else None, *(why or ()))

    def _sweep_one(
        self, project: Project, claims: Claims, claim: Claim | None, path: str, base: tuple[str, str]
    ) -> Why | None:
        if claim is None or not (is_marked(path) or path == claim.path + worktrees.REMOVING):
            return Kept.NOT_OURS, "fleet did not make it"
        if claim.fleet != self._caller.state.path or not path.startswith(claim.path):
            return Kept.NOT_OURS, f"it was made as {claim.path} by the fleet in {claim.fleet}"
        if claims.is_locked(claim.path) or (claim.branch is None and claims.is_locked(SCRATCH)):
            return Kept.IN_USE, "another fleet command is working there"
        # A worker takes this lock before it begins, so an item that is reopened now gets a whole worktree or a new one.
        with nullcontext() if self._dry_run else claims.lock(claim.path, 1):
            if path != claim.path:
                if not self._dry_run:
                    worktrees.finish_removal(claim)
                return None
            why = self._wanted(claim) or self._occupied(path) or _unmerged(claim, *base) or _unsaved(claim)
            if why is None and not self._dry_run:
                worktrees.remove(project, claims, claim)
            return why

    def _wanted(self, claim: Claim) -> Why | None:
        if unit := self._standing.get(claim.path):
            return Kept.IN_USE, f"it is the worktree of {unit}"
        if os.path.exists(f"{private_dir(claim.path)}/locked"):
            return Kept.IN_USE, "it is locked with `git worktree lock`"
        if (number := branches.item_of(claim.branch)) is None:
            return None
        with database.reading(self._caller.state) as db:
            item, task = inbox.item(db, number), tasks.get(db, number)
        if item is None or item.branch != claim.branch:
            return Kept.UNKNOWN, "its item is not in the inbox"
        if task and task.parked:
            return Kept.PARKED, f"#{number} is parked"
        if task and task.live:
            return Kept.IN_USE, f"#{number} has a worker"
        return None if item.closed else (Kept.UNFINISHED, f"#{number} is {item.status}")

    def _occupied(self, path: str) -> Why | None:
        pid = self._occupants.get(os.path.realpath(path))
        return None if pid is None else (Kept.IN_USE, f"process {pid} runs there")

    @cached_property
    def _occupants(self) -> dict[str, int]:
        """Each directory that a process is in or under."""
        found: dict[str, int] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                folder = process.cwd()
                while folder and folder not in found:
                    found[folder], folder = process.pid, os.path.dirname(folder)
        return found


def _unmerged(claim: Claim, base: str, landed: str) -> Why | None:
    head = git.git(claim.path, "rev-parse", "HEAD")
    if claim.branch is None and head == claim.start:
        return None
    tip = git.tip(claim.path, claim.branch) if claim.branch else None
    if all(git.contains(claim.path, landed, commit) for commit in {head, tip or head}):
        return None
    if head == tip:
        # A squashed or rebased copy has other commits, but merging the branch would then change nothing.
        with suppress(commits.Conflict):
            if not git.git(claim.path, "diff-tree", landed, commits.merge(claim.path, landed, head, "it")):
                return None
    return Kept.UNMERGED, f"it has commits that {base} lacks"


def _unsaved(claim: Claim) -> Why | None:
    path = claim.path
    if claim.stage is Stage.MAKING:
        return Kept.UNKNOWN, "its checkout never finished"
    if files := repos.changed_files(path) + byproducts.new_work(path):
        return Kept.UNCOMMITTED, f"it has uncommitted files: {listing(files)}"
    private = private_dir(path)
    if any(os.path.exists(f"{private}/{name}") for name in _UNDER_WAY):
        return Kept.UNCOMMITTED, "a merge or rebase is under way there, and may have put changes aside"
    index = [entry.partition("\t") for entry in git.entries(path, "ls-files", "-v", "--stage")]
    if files := [name for about, _, name in index if about[0] != "H" and os.path.lexists(f"{path}/{name}")]:
        return Kept.UNCOMMITTED, f"git was told to overlook changes to {listing(files)}"
    # Git says nothing of the files in a submodule's folder, even where that is not checked out.
    submodules = (f"{path}/{name}" for about, _, name in index if about.startswith("H 160000"))
    if os.path.isdir(f"{private}/modules") or any(os.path.isdir(each) and os.listdir(each) for each in submodules):
        return Kept.UNKNOWN, "its submodules may hold work that exists nowhere else"
    if files := byproducts.unexplained(path):
        return Kept.IGNORED_FILES, f"it has ignored files that neither setup nor verify made: {listing(sorted(files))}"
    return None
