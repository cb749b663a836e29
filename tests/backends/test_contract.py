"""What every backend must do, through the installed command."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.support.fleets import NOHUP, SCREEN, SLEEP, argvs, declare, facts, keeper_of, pids
from tests.support.sandbox import alive, until

PLUG_IN = """
import subprocess
from reconciler.backends import Backend

class Detached(Backend):
    def place(self, placements):
        for placement in placements:
            quiet = subprocess.DEVNULL
            subprocess.Popen(placement.command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        return {}
"""


@pytest.fixture(params=["process", "tmux", "screen", "nohup", "detached"])
def fleet(request, box):
    """Declares leads on one backend."""
    (box.root / "screens").mkdir(mode=0o700)
    site = box.root / "site"
    (site / "detached-1.dist-info").mkdir(parents=True)
    (site / "detached.py").write_text(PLUG_IN)
    (site / "detached-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: detached\nVersion: 1\n")
    (site / "detached-1.dist-info/entry_points.txt").write_text("[fleet.backends]\ndetached = detached:Detached\n")
    box.env |= {"SCREENDIR": str(box.root / "screens"), "PYTHONPATH": str(site)}
    top = {"backends": {"screen": SCREEN, "nohup": NOHUP}, "defaults": {"backend": request.param}}
    return lambda leads: declare(box, leads, **top)


def test_starts_once_and_down_leaves_nothing(box, fleet):
    fleet({"a": SLEEP, "b": SLEEP})
    first = box.units("apply", code=0)
    assert facts(first["a/lead"]) == ("covered", "start", None)
    assert sorted(pids(box, *SLEEP)) == sorted(first[name]["pid"] for name in ("a/lead", "b/lead"))
    second = box.units("apply", code=0)
    assert (second["a/lead"]["action"], second["a/lead"]["pid"]) == ("none", first["a/lead"]["pid"])
    assert facts(box.units("down", code=0)["a/lead"]) == ("held", "stop", None)
    until(lambda: not box.processes(), what="every process to end")


def test_racing_applies_start_each_unit_once(box, fleet):
    fleet({name: f"echo x >> {box.root}/{name}.starts; exec sleep 3600" for name in "abc"})
    applies = [box.spawn("apply", stdout=-1) for _ in range(5)]
    assert [(apply.communicate()[0], apply.returncode)[1] for apply in applies] == [0] * 5
    until(lambda: len(pids(box, *SLEEP)) == 3)
    assert [(box.root / f"{name}.starts").read_text() for name in "abc"] == ["x\n"] * 3


def test_argv_directory_and_environment_arrive_intact(box, fleet):
    words = ["a b", "", "$HOME", "it's;", "#(true)", "ünï", "x" * 40_000]
    dump = "import json,os,sys,time; json.dump([sys.argv[1:], os.getcwd(), dict(os.environ)], open('seen','w')); os.rename('seen','done'); time.sleep(99)"  # noqa: E501
    fleet({"a": {"command": [sys.executable, "-c", dump, *words], "env": {"TOKEN": "hunter2-hunter2"}}})
    report = box.run("apply", env={"CALLERS_SECRET": "mine"}).stdout
    until((box.root / "a/done").exists)
    argv, directory, env = json.loads((box.root / "a/done").read_text())
    assert (argv, directory) == (words, str(box.root / "a"))
    assert (env["TOKEN"], env["FLEET_UNIT"], env["FLEET_NAME"]) == ("hunter2-hunter2", "a/lead", "default")
    assert not {"CALLERS_SECRET", "TMUX", "PYTHONPATH"} & env.keys()
    stored = b"".join(path.read_bytes() for path in box.state.rglob("*") if path.is_file())
    shown = " ".join(word for argv in argvs(box).values() for word in argv)
    assert "hunter2" not in report + shown + stored.decode(errors="replace")


def test_a_unit_that_dies_at_once_is_reported_with_its_output(box, fleet):
    fleet({"a": "echo no such model >&2; exit 3", "b": SLEEP})
    rows = box.units("apply", code=1)
    assert rows["a/lead"]["reason"] == "start-failed"
    assert "code 3" in rows["a/lead"]["message"]
    assert "no such model" in rows["a/lead"]["message"]
    assert rows["b/lead"]["state"] == "covered"


def test_down_ends_detached_and_stubborn_descendants(box, fleet):
    tree = "(setsid sleep 3601 &); (trap '' TERM HUP; exec sleep 3602) & exec sleep 3600"
    fleet({"a": {"command": tree, "stop_timeout": "300ms"}})
    box.run("apply")
    members = [until(lambda n=n: pids(box, "sleep", n))[0] for n in ("3600", "3601", "3602")]
    box.run("down")
    assert not any(map(alive, members))


def test_a_stop_is_a_term_that_the_unit_can_act_on(box, fleet):
    fleet({"a": "trap 'echo saved > state; exit' TERM; touch ready; while :; do sleep 1; done"})
    box.run("apply")
    until((box.root / "a/ready").exists)
    box.run("down")
    assert (box.root / "a/state").read_text() == "saved\n"


def test_a_name_that_is_a_prefix_of_another_never_touches_it(box, fleet):
    fleet({"a": SLEEP, "ab": SLEEP})
    rows = box.units("apply")
    os.kill(rows["a/lead"]["pid"], signal.SIGKILL)
    until(lambda: box.units()["a/lead"]["pid"] is None)
    box.run("attach", "a", code=1)
    box.run("down", "--project", "a")
    assert box.units("apply", code=0)["ab/lead"]["pid"] == rows["ab/lead"]["pid"]


def test_a_restart_replaces_the_run(box, fleet):
    fleet({"a": SLEEP})
    old = box.units("apply")["a/lead"]["pid"]
    new = box.units("apply", "--restart", "a/lead", code=0)["a/lead"]
    assert new["action"] == "restart"
    assert pids(box, *SLEEP) == [new["pid"]] != [old]


def test_a_killed_keeper_causes_no_second_copy(box, fleet):
    fleet({"a": "trap '' HUP; exec sleep 3600"})
    pid = box.units("apply")["a/lead"]["pid"]
    keeper = keeper_of(pid)
    keeper.kill()
    psutil.wait_procs([keeper], timeout=0.2)
    assert box.units("apply", code=0)["a/lead"]["pid"] == pid
    assert pids(box, *SLEEP) == [pid]
    box.run("down")
    assert not alive(pid)
