"""Knowing which worktrees and branches are ours.

A claim is written before its branch and directory are made, so a crash at any point leaves nothing unaccounted for.
Claims live in the repository's git directory, where they outlast the fleet's state and other fleets see them.
"""

import os
from contextlib import AbstractContextManager, suppress
from enum import StrEnum

from reconciler.core.frozen import Frozen, replace
from reconciler.host.locks import is_locked, locked
from reconciler.host.state import read_json, write_atomically, write_json, writing

VERSION = 1


class Stage(StrEnum):
    MAKING = "making"
    CHECKED_OUT = "checked-out"
    READY = "ready"
    REMOVED = "removed"
    """The directory is gone. The branch is still ours."""


class Claim(Frozen):
    fleet: str
    """The fleet's state directory."""
    path: str
    branch: str | None
    """None for a scratch worktree, whose HEAD is detached."""
    start: str
    """The commit that holds everything but this worktree's own work."""
    stage: Stage = Stage.MAKING
    step: tuple[int, int, str] | None = None
    """The pid, start time and boot of the checkout or `setup` that is under way."""


class _Stored(Frozen):
    claim: Claim


class Claims(Frozen):
    """The claims in one repository."""

    common_dir: str

    def read(self, path: str) -> Claim | None:
        stored = read_json(self._file(path, "json"), VERSION, _Stored)
        return stored.claim if stored else None

    def write(self, claim: Claim) -> Claim:
        write_json(self._file(claim.path, "json"), VERSION, _Stored(claim))
        return claim

    def reach(self, claim: Claim, stage: Stage) -> Claim:
        return self.write(replace(claim, stage=stage, step=None))

    def forget(self, scratch: Claim) -> None:
        """Its name is never used again, so its lock can go too."""
        for suffix in ("json", "lock"):
            with suppress(OSError):
                os.unlink(self._file(scratch.path, suffix))

    def lock(self, path: str, timeout: float) -> AbstractContextManager[None]:
        """Held while one worktree is made, set up or removed."""
        return self._lock(self._file(path, "lock"), timeout)

    def is_locked(self, path: str) -> bool:
        return is_locked(self._file(path, "lock"))

    def lock_repo(self) -> AbstractContextManager[None]:
        """Held briefly: git trips over a worktree that another git is halfway through adding."""
        return self._lock(f"{self.common_dir}/fleet/+worktrees.lock", 300)

    def _lock(self, file: str, timeout: float) -> AbstractContextManager[None]:
        with writing(file):
            os.makedirs(os.path.dirname(file), exist_ok=True)
        return locked(file, timeout)

    def _file(self, path: str, suffix: str) -> str:
        return f"{self.common_dir}/fleet/{os.path.basename(path)}.{suffix}"


def private_dir(worktree: str) -> str | None:
    """The git directory of this worktree alone. Git deletes it with the worktree."""
    try:
        with open(f"{worktree}/.git", "rb") as link:
            target = os.fsdecode(link.read(8192)).removeprefix("gitdir: ").rstrip("\n")
    except OSError:
        return None
    folder = os.path.join(worktree, target)
    return folder if os.path.isfile(f"{folder}/HEAD") else None


def mark(worktree: str) -> None:
    """Tell the worktree that we made from one that someone puts in its place later."""
    write_atomically(f"{private_dir(worktree)}/fleet-made-this", b"")


def is_marked(worktree: str) -> bool:
    folder = private_dir(worktree)
    return folder is not None and os.path.exists(f"{folder}/fleet-made-this")
