"""One role's worktree, which holds one item after another, and must carry nothing from one into the next."""

import os

from reconciler.core.frozen import Frozen
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.work import byproducts, commits, git, leftovers
from reconciler.work.worktree_claims import is_marked, private_dir

_GIVEN = "refs/worktree/fleet-given"
"""The commit that the role was last given. It may be a batch's merge, which is on no other branch and is no work."""


class RoleWorktree(Frozen):
    project: Project
    path: str
    branch: str
    env_files: tuple[str, ...]

    def commit(self, message: str) -> str:
        """Commit what is left, on the role's own branch, wherever the agent has wandered."""
        if not is_marked(self.path):
            message = f"{self.path} is no longer the worktree that this fleet made"
            raise FleetError(Reason.NOT_OURS, message, "Restart the role with `fleet apply --restart`.")
        if git.current_branch(self.path) != self.branch:
            self.keep()
            git.git(self.path, "update-ref", f"refs/heads/{self.branch}", "HEAD")
            git.git(self.path, "symbolic-ref", "HEAD", f"refs/heads/{self.branch}")
        return leftovers.commit_leftovers(self.project, self.path, self.branch, message, self.env_files)

    def result(self, start: str, message: str) -> str:
        """Commit a turn that began at `start`."""
        stayed = git.current_branch(self.path) == self.branch
        head = self.commit(message)
        if git.contains(self.path, head, start) or not stayed or git.resolve(self.path, _GIVEN) != start:
            return head
        # It amended or rebased what it was given. Its files are its answer, and both histories are kept.
        joined = commits.commit(self.path, f"{head}^{{tree}}", (head, start), message)
        git.git(self.path, "update-ref", "HEAD", joined, head)
        return joined

    def keep(self) -> str | None:
        """Give a branch of their own to commits that only the role's branch holds. Its name, if there were any."""
        tip = git.tip(self.path, self.branch)
        others = ("--not", f"--exclude={self.branch}", "--branches", "--ignore-missing", _GIVEN, "--")
        if tip is None or not git.git(self.path, "rev-list", "--max-count=1", tip, *others):
            return None
        kept = f"{self.branch}-kept-{tip[:8]}"
        git.git(self.path, "update-ref", f"refs/heads/{kept}", tip)
        return kept

    def move_to(self, commit: str) -> str | None:
        """Hold exactly this commit. Returns the branch that keeps whatever else was here."""
        head = self.commit(f"Keep what was left in {self.branch}")
        kept = None if head == commit else self.keep()
        git.git(self.path, "update-ref", _GIVEN, commit)
        if head != commit:
            byproducts.make_way(self.path, commit)
            git.git(self.path, "checkout", "--quiet", "--no-overwrite-ignore", "-B", self.branch, commit, "--")
        if os.path.isdir(f"{private_dir(self.path)}/modules"):
            # A submodule that stayed behind would be committed as this role's change.
            git.git(self.path, "submodule", "--quiet", "update", "--checkout", "--recursive")
        return kept
