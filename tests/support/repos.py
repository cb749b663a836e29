"""A project and a fleet's state, for tests that call the git side in this process."""

from pathlib import Path

import pytest

from reconciler.core.frozen import replace
from reconciler.core.model import Project
from reconciler.host.state import StateDir
from reconciler.work import branches, leftovers


class Site:
    def __init__(self, box):
        self.box = box
        self.repo = box.repo("api", {"README.md": "one\n", ".gitignore": "build/\n*.local\n.venv/\n"})
        self.state = StateDir(str(box.state))
        self.state.create()
        self.project = Project("api", str(self.repo))

    def declare(self, **scripts):
        self.project = replace(self.project, **{name: ("sh", "-c", text) for name, text in scripts.items()})

    def prepare(self, item, **dependencies):
        where = branches.place(self.state, self.project, item, 1.0)
        branches.prepare(self.state, self.project, where, dependencies, self.box.env)
        return where

    def commit(self, where, env_files=()):
        return leftovers.commit_leftovers(self.project, where.path, where.branch, "Work", env_files)

    def work(self, item, files, **dependencies):
        """An item's worktree, with these files committed."""
        where = self.prepare(item, **dependencies)
        write(where.path, files)
        self.commit(where)
        return where


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


@pytest.fixture
def site(box, monkeypatch):
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return Site(box)
