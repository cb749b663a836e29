"""The keeper and its record, under damage."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import reconciler
from reconciler.keeper.files import LOG_LIMIT
from tests.support.fleets import SLEEP, declare, facts, keeper_of, pids
from tests.support.sandbox import alive, until

NO_ROOM = """
import errno, os
def no_room(program, *arguments, **options):
    raise OSError(errno.EAGAIN, "no room") if program else ValueError()
os.posix_spawn = no_room
"""


def rewrite(box, **fields):
    record = box.state / "runs/a+lead"
    first, rest = record.read_text().split("\n", 1)
    record.write_text(json.dumps(json.loads(first) | fields) + "\n" + rest)


def start(box, command=SLEEP):
    declare(box, {"a": command})
    return box.units("apply", code=0)["a/lead"]["pid"]


def crash(pid):
    """End a unit and its keeper with no chance to record it, as a power cut would."""
    keeper = keeper_of(pid)
    keeper.kill()
    until(lambda: not alive(keeper.pid))
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid))


@pytest.mark.parametrize("garbage", [b"", b"\0\xff{", b"[1]\n", b'{"version": 1, "pid": "x"}\n'])
def test_a_corrupt_record_is_set_aside_and_rebuilt(box, garbage):
    pid = start(box)
    (box.state / "runs/a+lead").write_bytes(garbage)
    report = box.json("apply", code=0)
    assert (report["units"][0]["pid"], report["diagnostics"][0]["reason"]) == (pid, "record-damaged")
    until(lambda: not box.json("status")["diagnostics"])
    assert [path.read_bytes() for path in box.state.glob("units/a+lead/damaged-*")] == [garbage]
    assert pids(box, *SLEEP) == [pid]


def test_a_corrupt_record_of_a_dead_unit_does_not_keep_it_down(box):
    crash(start(box))
    (box.state / "runs/a+lead").write_bytes(b"junk")
    assert box.units("apply", code=0)["a/lead"]["action"] == "start"
    assert [path.read_bytes() for path in box.state.glob("units/a+lead/damaged-*")] == [b"junk"]


def test_a_lost_state_directory_causes_no_duplicate(box):
    pid = start(box)
    shutil.rmtree(box.state_root)
    assert box.units("apply", code=0)["a/lead"]["pid"] == pid
    box.run("down")
    assert not pids(box, *SLEEP)


def test_a_record_from_a_newer_release_is_left_alone(box):
    crash(start(box))
    rewrite(box, version=99)
    assert facts(box.units("apply", code=1)["a/lead"]) == ("unknown", "refuse", "newer-format")
    assert not pids(box, *SLEEP)


def test_a_record_that_points_at_a_stranger_sends_no_signal(box):
    crash(start(box))
    stranger = box.start(["sleep", "3601"])
    rewrite(box, pid=stranger.pid, keeper=stranger.pid, born=1, keeper_born=1)
    box.run("down", "--force")
    assert box.units("apply", "--restart", "a", code=0)["a/lead"]["action"] == "start"
    assert stranger.poll() is None


def test_a_reboot_counts_no_failure(box):
    crash(start(box, {"command": SLEEP, "restart": {"limit": 1}}))
    assert box.units()["a/lead"]["state"] == "crash-loop"
    rewrite(box, boot="an-earlier-boot/1")
    assert facts(box.units("plan")["a/lead"]) == ("uncovered", "start", None)


def test_from_another_pid_namespace_a_unit_is_unknown(box):
    pid = start(box)
    box.command = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--mount-proc", *box.command]
    for command in ("apply", "down"):
        assert facts(box.units(command, code=1)["a/lead"]) == ("unknown", "refuse", "cannot-observe")
    assert pids(box, *SLEEP) == [pid]


def test_apply_killed_just_after_it_spawns_starts_nothing_twice(box):
    declare(box, {f"p{number}": SLEEP for number in range(30)})
    apply = box.spawn("apply", stdout=subprocess.DEVNULL)
    while not (box.state / "runs/p0+lead").exists():
        assert apply.poll() is None
    apply.kill()
    box.run("apply")
    until(lambda: len(pids(box, *SLEEP)) >= 30)
    assert len(pids(box, *SLEEP)) == 30


def test_what_a_unit_leaves_behind_ends_with_it(box):
    pid = start(box, "(setsid sleep 3601 &); exec sleep 3600")
    left = until(lambda: pids(box, "sleep", "3601"))[0]
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(left))
    until(lambda: "signal 9" in box.units()["a/lead"]["message"])


def test_a_unit_inherits_no_descriptor_or_ignored_signal(box):
    declare(box, {"a": SLEEP})
    box.command = ["sh", "-c", 'trap "" HUP INT; exec "$@" 7</dev/null', "-", *box.command]
    pid = box.units("apply")["a/lead"]["pid"]
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
    with open(f"/proc/{pid}/status") as status:
        masks = [line.split()[1] for line in status if line.startswith(("SigIgn", "SigBlk"))]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in masks] == [0, 0]


def test_signals_are_forwarded(box):
    pid = start(box, "trap 'touch reloaded' HUP; touch up; while :; do sleep 0.05; done")
    until((box.root / "a/up").exists)
    keeper_of(pid).send_signal(signal.SIGHUP)
    until((box.root / "a/reloaded").exists)
    assert alive(pid)


def test_a_flooded_log_is_bounded_and_keeps_its_end(box):
    flood = "import os,time; [print('x' * 1023) for _ in range(40_000)]; print('the end', flush=True); open('done','w'); time.sleep(99)"  # noqa: E501
    pid = start(box, [sys.executable, "-c", flood])
    until((box.root / "a/done").exists)
    until(lambda: sum(path.stat().st_size for path in box.state.glob("units/a+lead/output*")) <= 1.5 * LOG_LIMIT)
    assert box.run("logs", "a", "-n", "1").stdout == "the end\n"
    assert psutil.Process(pid).is_running()


def test_apply_bounds_the_log_of_a_unit_that_has_lost_its_keeper(box):
    keeper = keeper_of(start(box))
    keeper.kill()
    until(lambda: not alive(keeper.pid))
    (box.state / "units/a+lead/output.log").write_bytes(b"x\n" * LOG_LIMIT + b"the end\n")
    box.run("apply")
    assert sum(path.stat().st_size for path in box.state.glob("units/a+lead/output*")) <= LOG_LIMIT
    assert box.run("logs", "a", "-n", "1").stdout == "the end\n"


def test_a_stream_of_orphans_does_not_put_off_the_kill(box):
    restless = "trap '' TERM; touch up; while :; do (true &); done"
    pid = start(box, {"command": restless, "stop_timeout": "1s"})
    until((box.root / "a/up").exists)
    keeper = keeper_of(pid)
    keeper.terminate()
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while alive(pid):
            assert time.monotonic() < deadline
            keeper.send_signal(signal.SIGCHLD)
    until(lambda: not alive(pid))


def test_a_record_of_several_blocks_is_whole_before_the_unit_runs(box):
    declare(box, {"a": ["sh", "-c", 'cp "$FLEET_STATE_DIR"/*/runs/a+lead seen; exit 75', "y" * 70_000]})
    box.run("apply", code=1)
    until(lambda: box.units()["a/lead"]["state"] == "superseded")
    assert (box.root / "a/seen").read_text().count("\n") == 2


def test_a_machine_with_no_room_for_a_process_counts_no_failure(box):
    declare(box, {"a": {"command": SLEEP, "restart": {"limit": 1}}})
    source = Path(reconciler.__file__).parent
    copy = shutil.copytree(source, box.root / "site/reconciler", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(source.parent / "schemas", copy / "schemas")
    with (copy / "keeper/start.py").open("a") as module:
        module.write(NO_ROOM)
    row = box.units("apply", code=1, env={"PYTHONPATH": str(copy.parent)})["a/lead"]
    assert (row["reason"], row["message"]) == ("start-failed", "no room")
    assert facts(box.units("apply", code=0)["a/lead"]) == ("covered", "start", None)
