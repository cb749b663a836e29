"""Telling work from by-products among a worktree's untracked files.

A by-product is what `setup` or `verify` made and nobody has changed since, or a well-known cache that git ignores.
By-products are never committed for an agent, and they are all that `gc` may delete.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reconciler.core.frozen import Frozen
from reconciler.host.state import read_json, write_json
from reconciler.work.git import entries
from reconciler.work.worktree_claims import private_dir

VERSION = 1
CACHES = frozenset(
    {
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv"),
        *("node_modules", ".next", ".turbo", ".parcel-cache", ".eslintcache", ".gradle", ".DS_Store"),
    }
)


class _Made(Frozen):
    files: dict[str, str]


@contextmanager
def recording(worktree: str) -> Iterator[None]:
    """Note the files that appear while `setup` or `verify` runs."""
    made = _made(worktree)
    work = {name for name, stamp in _untracked(worktree).items() if made.get(name) != stamp}
    yield
    if folder := private_dir(worktree):
        files = {name: stamp for name, stamp in _untracked(worktree).items() if name not in work}
        write_json(f"{folder}/fleet-byproducts.json", VERSION, _Made(files))


def new_work(worktree: str) -> list[str]:
    """Untracked files that git does not ignore, by-products aside. A repository inside it ends in a slash."""
    made = _made(worktree)
    return [
        name
        for name in entries(worktree, "ls-files", "--others", "--exclude-standard")
        if "__pycache__" not in name.split("/") and not _was_made(worktree, name, made)
    ]


def unexplained(worktree: str) -> list[str]:
    """Untracked files, ignored ones included, that are neither in a cache nor as `setup` or `verify` left them."""
    made = _made(worktree)
    return [name for name, stamp in _untracked(worktree).items() if stamp and made.get(name) != stamp]


def make_way(worktree: str, commit: str) -> None:
    """Delete the by-products that a commit has files of its own for, such as a lock file that `setup` also writes."""
    if made := _made(worktree):
        for name in entries(worktree, "diff-tree", "-r", "--name-only", "--diff-filter=A", "HEAD", commit):
            if made.get(name) == _stamp(path := f"{worktree}/{name}"):
                with suppress(OSError):
                    os.unlink(path)


def _was_made(worktree: str, name: str, made: dict[str, str]) -> bool:
    parts = name.rstrip("/").split("/")
    if any(made.get("/".join(parts[:depth])) == "" for depth in range(1, len(parts) + 1)):
        return True
    return name in made and made[name] == _stamp(f"{worktree}/{name}")


def _made(worktree: str) -> dict[str, str]:
    stored = read_json(f"{private_dir(worktree)}/fleet-byproducts.json", VERSION, _Made)
    return stored.files if stored else {}


def _untracked(worktree: str) -> dict[str, str]:
    """Each file's stamp. A cache is one entry with an empty stamp, so its thousands of files are never read."""
    found = {}
    pending = [name.rstrip("/") for name in entries(worktree, "ls-files", "--others", "--directory")]
    while pending:
        name = pending.pop()
        path = f"{worktree}/{name}"
        if not CACHES.isdisjoint(name.split("/")) or name.endswith(".pyc") or os.path.isfile(f"{path}/CACHEDIR.TAG"):
            found[name] = ""
        elif os.path.isdir(path) and not os.path.islink(path) and os.access(path, os.R_OK):
            with suppress(FileNotFoundError):
                pending += (f"{name}/{child}" for child in os.listdir(path))
        else:
            found[name] = _stamp(path)
    return found


def _stamp(path: str) -> str:
    try:
        found = os.lstat(path)
    except OSError:
        return "unreadable"
    return f"{found.st_size}@{found.st_mtime_ns}"
