# ruff: noqa: F811
import shutil
import sys
from pathlib import Path

import pytest

from reconciler.core.frozen import replace
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.state import StateDir
from reconciler.work import git, repos, worktrees
from tests.support.repos import site  # noqa: F401
from tests.support.sandbox import alive, until

ENSURE = """
import os, sys
from reconciler.core.model import Project
from reconciler.host.state import StateDir
from reconciler.work.worktrees import ensure
state, repo, name, setup = sys.argv[1:]
project = Project("api", repo, setup=("sh", "-c", setup))
ensure(StateDir(state), project, f"{repo}-worktrees/{name}", f"fleet/{name}", os.environ)
"""


def coder(site):
    return Path(f"{site.repo}-worktrees/coder")


def ensure(site, state=None):
    worktrees.ensure(state or site.state, site.project, str(coder(site)), "fleet/coder", site.box.env)


def ensure_elsewhere(site, setup, name="coder"):
    return site.box.start([sys.executable, "-c", ENSURE, site.state.path, site.repo, name, setup])


def refusal(call):
    with pytest.raises(FleetError) as caught:
        call()
    return caught.value.problem


def test_many_at_once_make_each_worktree_and_run_its_setup_once(box, site):
    racers = [ensure_elsewhere(site, "echo ran >> ran", name) for name in ("coder", "qa") * 3]
    assert [racer.wait() for racer in racers] == [0] * 6
    assert (coder(site) / "ran").read_text() == (coder(site).with_name("qa") / "ran").read_text() == "ran\n"
    assert box.git(coder(site), "status", "-sb") == "## fleet/coder\n?? ran"


def test_a_failed_setup_says_why_and_runs_again(box, site):
    site.declare(setup=f"echo try >> tries; test -e {box.root}/fixed || {{ echo no network; exit 3; }}")
    problem = refusal(lambda: ensure(site))
    assert problem.reason is Reason.SETUP_FAILED and "exited 3" in problem.message and "no network" in problem.message
    (box.root / "fixed").touch()
    ensure(site)
    ensure(site)
    assert (coder(site) / "tries").read_text() == "try\ntry\n"


@pytest.mark.parametrize("during", ["checkout", "setup"])
def test_a_kill_halfway_is_repaired_and_the_abandoned_step_ends(box, site, during):
    pid = box.root / "pid"
    hang = f"test -e {pid} || {{ echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600; }}"
    if during == "checkout":
        (site.repo / ".git/info/attributes").write_text("README.md filter=slow\n")
        box.git(site.repo, "config", "filter.slow.smudge", f"{hang}; cat")
    first = ensure_elsewhere(site, hang)
    until(lambda: pid.exists() and "step" in (site.repo / ".git/fleet/coder.json").read_text())
    first.kill()
    site.declare(setup="touch ready")
    ensure(site)
    assert box.git(coder(site), "status", "-s") == "?? ready"
    until(lambda: not alive(int(pid.read_text())))


def test_a_kill_just_after_git_registered_it_is_repaired(box, site, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(worktrees, "mark", sys.exit)
        ensure(site)
    ensure(site)
    assert (coder(site) / "README.md").exists()
    assert len(box.git(site.repo, "worktree", "list").splitlines()) == 2


def test_a_checkout_that_was_whole_is_not_made_again_over_later_work(site, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(worktrees.Claims, "reach", lambda *_: sys.exit())
        ensure(site)
    (coder(site) / "README.md").write_text("unsaved")
    ensure(site)
    assert (coder(site) / "README.md").read_text() == "unsaved"


def test_a_deleted_worktree_comes_back_with_its_commits(box, site):
    ensure(site)
    box.git(coder(site), "commit", "--allow-empty", "-m", "Mine")
    shutil.rmtree(coder(site))
    ensure(site)
    assert box.git(coder(site), "log", "-1", "--format=%s") == "Mine"


def test_a_directory_or_branch_that_is_not_ours_is_refused(box, site):
    coder(site).mkdir(parents=True)
    assert refusal(lambda: ensure(site)).reason is Reason.NOT_OURS
    coder(site).rmdir()
    box.git(site.repo, "branch", "fleet/coder")
    assert refusal(lambda: ensure(site)).reason is Reason.NOT_OURS
    box.git(site.repo, "branch", "-m", "fleet/coder", "fleet")
    assert "git branch -m fleet " in refusal(lambda: ensure(site)).fix
    assert not coder(site).exists()


def test_the_owners_worktree_in_the_place_of_ours_is_refused(box, site):
    ensure(site)
    box.git(site.repo, "worktree", "remove", coder(site))
    box.git(site.repo, "worktree", "add", "-b", "mine", coder(site))
    assert refusal(lambda: ensure(site)).reason is Reason.NOT_OURS


def test_another_fleet_is_refused_until_the_first_is_gone(box, site):
    ensure(site)
    other = StateDir(str(box.root / "other/default"))
    assert site.state.path in refusal(lambda: ensure(site, other)).message
    shutil.rmtree(site.state.path)
    ensure(site, other)


@pytest.mark.parametrize(("options", "words"), [((), "no branch with a commit"), (("--bare",), "with a working tree")])
def test_an_empty_or_bare_repository_is_refused(box, site, options, words):
    box.git(box.root, "init", *options, "odd")
    site.project = Project("odd", str(box.root / "odd"))
    assert words in refusal(lambda: ensure(site)).message
    assert not coder(site).parent.exists()


def test_the_base_is_not_the_topic_that_the_owner_has_open(box, site):
    box.git(site.repo, "switch", "-c", "topic")
    assert repos.base(site.project)[0] == "main"
    assert repos.base(replace(site.project, base="topic"))[0] == "topic"
    box.git(site.repo, "branch", "-m", "main", "stable")
    box.git(site.repo, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/stable")
    assert repos.base(site.project)[0] == "stable"


def test_inherited_git_variables_point_nowhere_else(box, site, monkeypatch):
    other = box.repo("other")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    ensure(site)
    assert (coder(site) / "README.md").read_text() == "one\n"
    assert box.git(other, "status", "-sb") == "## main"


def test_a_git_that_hangs_is_ended(box, site):
    problem = refusal(lambda: git.git(str(site.repo), "-c", "alias.hang=!sleep 600", "hang", timeout=0.2))
    assert "git hang did not end" in problem.message
