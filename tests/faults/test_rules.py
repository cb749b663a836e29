"""Each of the harness's checks notices the harm that it is there for, and sees none where there is none."""

import os
import signal

import pytest

from tests.faults import census, isolation, rules
from tests.faults.rig import Broken


def broken(rule, words=""):
    return pytest.raises(Broken, match=f"rule {rule}: .*{words}")


def harm(rig):
    rig.add_service("a")
    rig.add_lead("talk")
    rig.add_workers("crew")
    rig.save()
    rig.run("apply")
    task = rig.push("crew")
    rules.converged(rig)
    rules.nothing_lost(rig)
    rules.work_kept(rig)

    os.kill(rig.strangers.add("a/lead"), signal.SIGCONT)
    with broken(2, "SIGCONT"):
        rules.always(rig)

    rig.start(["sh", "-c", "service; exit"], env=rig.env | {"FLEET_UNIT": "a/lead"})
    rig.until(lambda: rig.notes("double") and rig.lookout.doubles, "both looks for doubles to find this one")
    with broken(1, "a/lead"):
        rules.always(rig)

    unanswered = rig.occupy("talk")
    with broken(3, "talk/lead"), rules.undisturbed(rig):
        rig.run("down", "--force", "--project", "talk")
    with broken(4):
        rules.never_cut_short(rig, "talk")

    rig.projects["unsaved"] = {}
    with broken(6):
        rig.report("status")

    with broken(7, f"never reached.*, {unanswered}"):
        rules.nothing_lost(rig)
    rig.accepted["token-99"] = unanswered
    with broken(7, "stored 0 times"):
        rules.nothing_lost(rig)

    worktree = rig.json("show", task)["worktree"]
    for words in ("files that workers wrote", "on no branch"):
        rig.git(worktree, "reset", "--hard", "HEAD^")
        with broken(8, words):
            rules.work_kept(rig)


@pytest.mark.timeout(900)
def test_each_check_notices_its_harm(venv):
    result = isolation.play(harm, venv)
    assert result.passed, str(result)


def endless_upgrades(rig):
    (script := rig.root / "again").write_text('exec sh "$0" "$@"')
    argv = ["sh", "-c", 'sh "$@"; exit', "parent", str(script), "reconciler.control.dispatcher"]
    rig.start(argv, env=rig.env | {"FLEET_UNIT": "dispatcher"})
    dispatcher = rig.process("dispatcher")
    for _ in range(500):
        assert census.find(*census.RUNS) == [dispatcher]
    with broken(3, "ended.*dispatcher"), rules.undisturbed(rig):
        rig.kill("dispatcher", "dispatcher")


def test_a_run_that_starts_afresh_under_its_pid_has_not_ended(venv):
    result = isolation.play(endless_upgrades, venv)
    assert result.passed, str(result)
