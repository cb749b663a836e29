"""A keeper records its unit's pid just after the unit starts. Whatever happens in between, no second copy starts."""

import os
import signal
import subprocess

import pytest

from reconciler.host import runs
from reconciler.host.state import StateDir
from reconciler.host.table import Table
from reconciler.keeper import system
from tests.support.fleets import NOHUP, SLEEP, declare, facts, keeper_of, pids
from tests.support.sandbox import alive, until


def start_unrecorded(box, command=SLEEP):
    declare(box, {"a": command})
    pid = box.units("apply", code=0)["a/lead"]["pid"]
    record = box.state / "runs/a+lead"
    os.truncate(record, record.read_bytes().index(b',"pid":'))
    return pid


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid))


@pytest.mark.parametrize("keeper_lives", [True, False])
def test_the_unit_is_found_and_can_be_stopped(box, keeper_lives):
    pid = start_unrecorded(box, "sleep 3601 & exec sleep 3600")
    if not keeper_lives:
        kill(keeper_of(pid).pid)
    row = box.units("apply", code=0)["a/lead"]
    assert (*facts(row), row["pid"], row["owned"]) == ("covered", "none", None, pid, True)
    box.run("down")
    assert not pids(box, *SLEEP) + pids(box, "sleep", "3601")
    report = box.json("apply", code=0)
    assert (report["units"][0]["action"], report["diagnostics"]) == ("start", [])


def test_the_unit_is_found_when_its_keeper_is_killed_during_the_look(box):
    pid = start_unrecorded(box)
    keeper, table = keeper_of(pid).pid, Table(str(box.state))
    assert table.stat(keeper)
    kill(keeper)
    seen = runs.sight(StateDir(str(box.state)), table, ["a/lead"])["a/lead"]
    assert seen.live and (seen.live.pid, seen.live.keeper, seen.damaged) == (pid, 0, False)


def test_the_unit_is_found_while_the_kernel_frees_its_killed_keeper(box, monkeypatch):
    """For that fraction of a millisecond the keeper is in the process table, with no argv."""
    pid = start_unrecorded(box)
    keeper, argv = keeper_of(pid).pid, system.argv
    monkeypatch.setattr(system, "argv", lambda asked: [""] if asked == keeper else argv(asked))
    seen = runs.sight(StateDir(str(box.state)), Table(str(box.state)), ["a/lead"])["a/lead"]
    assert seen.live and seen.live.pid == pid


def test_the_unit_is_found_wherever_its_record_is_cut_short(box):
    pid = start_unrecorded(box)
    record = box.state / "runs/a+lead"
    whole = record.read_bytes() + b',"pid":%d' % pid
    for length in range(len(whole) + 1):
        record.write_bytes(whole[:length])
        seen = runs.sight(StateDir(str(box.state)), Table(str(box.state)), ["a/lead"], scan=False)["a/lead"]
        assert seen.live and seen.live.pid == pid, whole[:length]


def test_a_unit_that_has_ended_too_is_started_again(box):
    pid = start_unrecorded(box)
    kill(keeper_of(pid).pid)
    kill(pid)
    assert box.units("apply", code=0)["a/lead"]["action"] == "start"


def test_what_it_left_behind_is_not_taken_for_it(box):
    pid = start_unrecorded(box, "sleep 3601 & exec sleep 3600")
    kill(keeper_of(pid).pid)
    kill(pid)
    left = pids(box, "sleep", "3601")[0]
    assert box.units(code=1)["a/lead"]["state"] == "uncovered"
    box.run("apply")
    assert not alive(left) and len(pids(box, *SLEEP)) == 1


def test_once_it_has_been_found_a_leftover_that_leads_a_group_is_not_taken_for_it(box):
    pid = start_unrecorded(box, "timeout 3601 sleep 3601 & exec sleep 3600")
    kill(keeper_of(pid).pid)
    box.run("apply")
    kill(pid)
    assert box.units(code=1)["a/lead"]["state"] == "uncovered"


def test_a_process_that_cannot_be_told_from_a_stranger_is_neither_doubled_nor_signalled(box):
    pid = start_unrecorded(box, ["env", "-u", "FLEET_RUN", *SLEEP])
    kill(keeper_of(pid).pid)
    for command in ("apply", "down"):
        row = box.units(command, code=1)["a/lead"]
        assert facts(row) == ("unknown", "refuse", "cannot-observe") and f"pid {pid}" in row["message"]
    assert pids(box, *SLEEP) == [pid]
    kill(pid)
    assert box.units("apply", code=0)["a/lead"]["action"] == "start"


@pytest.mark.parametrize("backend", ["process", "tmux", "nohup"])
def test_a_program_that_cannot_be_executed_says_why(box, backend):
    (program := box.root / "program").write_bytes(b"\0\1\2")
    program.chmod(0o755)
    declare(box, {"a": {"command": [str(program)], "backend": backend}}, backends={"nohup": NOHUP})
    row = box.units("apply", code=1)["a/lead"]
    assert row["reason"] == "start-failed" and "code 127" in row["message"] and "Exec format error" in row["message"]


def test_keepers_that_are_forked_together_hold_only_their_own_files(box):
    declare(box, {f"p{number}": SLEEP for number in range(40)})
    for name, row in box.units("apply", code=0).items():
        if row["pid"]:
            held = {os.path.dirname(file.path) for file in keeper_of(row["pid"]).open_files()}
            assert held == {str(box.state / "units" / name.replace("/", "+"))}


def test_few_descriptors_are_enough_for_a_batch(box):
    declare(box, {f"p{number}": SLEEP for number in range(40)})
    limited = ["sh", "-c", 'ulimit -n 24; exec "$@"', "-", *box.command, "apply"]
    assert box.start(limited, stdout=subprocess.DEVNULL).wait() == 0
    assert len(pids(box, *SLEEP)) == 40
