"""Faults of the machine. Each must give a clear message, lose nothing, and be over when its cause is.

Each meets the same fleet in mid-work: three services, an idle lead, a lead in a turn, and a worker on an item.
"""

import json
import os
import re
import resource
import signal
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

from tests.faults import census, product, rules

_AT_WORK = ("talk", "crew")
_HOUR, _YEAR = 3600, 365 * 86400


def at_work(rig):
    for name, backend in (("a", "process"), ("b", "process"), ("t", "tmux")):
        rig.add_service(name, backend=backend, on_change="restart")
    rig.add_lead("idle")
    rig.add_lead("talk")
    rig.add_workers("crew")
    rig.save()
    rig.watch("--prune")
    rules.converged(rig)
    for project in _AT_WORK:
        rig.occupy(project)


def recovers(rig):
    """With no help but the watcher's, old work ends and new work is done."""
    rig.release()
    rules.converged(rig)
    for project in ("idle", "crew"):
        rig.push(project)
    rules.conclude(rig, intact=_AT_WORK)


def _says(rig, command, *words, code=1):
    """Run a command until it has all these words to say."""

    def said():
        done = rig.run(*command.split(), code=None)
        last[:] = f"exit {done.returncode}", done.stdout, done.stderr
        return done.returncode == code and all(word in done.stdout + done.stderr for word in words)

    last = []
    try:
        rig.until(said, "a message")
    except AssertionError as error:
        raise AssertionError(f"`fleet {command}` should exit {code} with {words}: {last or error}") from None


def finish_work(rig):
    """Let the agents end while the fault lasts, so that their results have nowhere to go."""
    rig.release()
    rig.until(lambda: all(rig.notes("finished", project) for project in _AT_WORK), "the agents to finish")


def restarts(rig, unit):
    rig.kill("service", unit)
    rig.process("service", unit)


def _mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


@contextmanager
def _filled(disk):
    with open(disk / "filler", "wb", buffering=0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(4096))
    yield
    (disk / "filler").unlink()


def _cannot_write(rig, cause):
    """What must hold while nothing can be written, for whatever cause."""
    with rules.undisturbed(rig):
        rig.refuses("idle", str(rig.state), "Free some space", "permissions")
        for changed in ("b", "idle"):
            rig.change(changed)
            rig.save()
            rig.run("apply", code=None)
            time.sleep(3)  # The edit settles, and must not stop a unit that cannot then be started again.
        rig.add_service("new")
        rig.save()
        _says(rig, "apply", cause)
        rig.until(lambda: cause in rig.watcher_said(), "the watcher to name the cause")
    rig.kill("service", "a/lead")
    rig.until(lambda: rig.report("status")["a/lead"]["state"] != "covered", "`status` to miss the dead unit")
    finish_work(rig)
    time.sleep(3)


def full_disk(rig):
    """State, repositories and temporary files are all on it."""
    _mount("-t", "tmpfs", "-o", "size=24m", "small", rig.disk)
    at_work(rig)
    rig.git(rig.root, "init", "-q", rig.repo_of("new"))
    with _filled(rig.disk):
        _cannot_write(rig, "No space left on device")
    recovers(rig)
    return "commands and the watcher named the cause; a reply and a report were stored once there was room"


def unwritable(rig):
    at_work(rig)
    subprocess.run(["chmod", "-R", "a-w", rig.state], check=True)
    assert not os.access(rig.state / "runs", os.W_OK)
    _cannot_write(rig, "Permission denied")
    subprocess.run(["chmod", "-R", "u+w", rig.state], check=True)
    recovers(rig)
    return "commands and the watcher named the cause; all went on once the permissions were back"


def read_only(rig):
    """As after a disk error."""
    at_work(rig)
    _mount("--bind", "-o", "ro", rig.state, rig.state)
    _cannot_write(rig, "Read-only file system")
    subprocess.run(["umount", "--lazy", rig.state], check=True)
    recovers(rig)
    return "commands and the watcher named the cause; all went on once it could be written"


def locked_database(rig):
    at_work(rig)
    with closing(sqlite3.connect(rig.state / "fleet.db", isolation_level=None, timeout=60)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with rules.undisturbed(rig):
            finish_work(rig)
            rig.refuses("idle", "store-unavailable", "locked")
            _says(rig, "status", "store-unavailable", "talk/lead")
            assert len(rig.json("feed")["items"]) == 2
        restarts(rig, "a/lead")
    recovers(rig)
    return "`push` and `status` named the lock; a unit restarted meanwhile; a reply and a report were kept"


def corrupt_database(rig):
    """Its bytes are overwritten, and later put back from a backup."""
    at_work(rig)
    file = rig.state / "fleet.db"
    with closing(sqlite3.connect(file, timeout=60)) as db:
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    backup = file.read_bytes()
    damaged = rig.random.randbytes(len(backup))
    with rules.undisturbed(rig):
        file.write_bytes(damaged)
        rig.refuses("idle", "store-unavailable", "damaged")
        _says(rig, "status", "damaged", "fleet.db")
        _says(rig, "feed", "damaged")
    restarts(rig, "a/lead")
    assert file.read_bytes() == damaged, "the damaged file was changed or replaced"
    file.write_bytes(backup)
    recovers(rig)
    return "commands called it damaged and left it as it was; all went on from a backup"


def lost_database(rig):
    """The owner follows the advice for a damaged database, and moves it aside."""
    at_work(rig)
    with rules.undisturbed(rig):
        (rig.state / "fleet.db").rename(rig.root / "fleet.db.damaged")
        rig.accepted.clear()
        for project in ("idle", "idle"):  # These take the numbers of the two items that agents are at work on.
            rig.push(project)
        rig.until(lambda: rig.notes("finished", "idle"), "the new inbox to be read")
    recovers(rig)
    return "no unit stopped; the old worker's commit and files were kept; a new inbox began"


def corrupt_records(rig):
    """Every small file that describes a run or the fleet, damaged in each of five ways, with and without a watcher."""
    at_work(rig)
    damages = {
        "deleted": None,
        "emptied": lambda _: b"",
        "halved": lambda old: old[: old.find(b"\n") // 2 if b"\n" in old else len(old) // 2],
        "mistyped": lambda old: re.sub(rb':"[^"]*"', b":[0]", old),
        "garbled": lambda old: rig.random.randbytes(len(old)),
    }
    count = 0
    with rules.undisturbed(rig):
        for name, damage in damages.items():
            if name == "halved":
                rig.watcher.kill()
                rig.watcher.wait()
            for file in (*rig.state.glob("runs/*"), *rig.state.glob("*.json"), *rig.state.glob("units/*/*.json")):
                file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
                count += 1
            garbage = {file.read_bytes() for file in rig.state.glob("runs/*")}
            rows = rig.report("apply", "--prune")
            assert {row["action"] for row in rows.values()} == {"none"}, f"with its records {name}: {rows}"
        rig.watch("--prune")

        def set_aside():
            return garbage <= {file.read_bytes() for file in rig.state.glob("units/*/damaged-record-*")}

        rig.release("talk")
        rig.until(lambda: rig.notes("finished", "talk"), "the lead's turn to end")
    recovers(rig)
    assert set_aside(), "the bytes of a damaged record were not kept"
    return f"{count} files damaged in five ways; no unit started or stopped; the bytes were set aside"


def foreign_records(rig):
    """One record is from a later release. Another is left by a dead unit, whose pids strangers now have."""
    at_work(rig)
    rig.kill("keeper", "a/lead")  # While it lives, it would set the record aside and write its own.
    record = rig.state / "runs/a+lead"
    ours = record.read_bytes()
    with rules.undisturbed(rig):
        _replace(record, newer := re.sub(rb'"version":\d+', b'"version":999', ours))
        for command in ("status", "apply --restart a/lead", "down --project a"):
            _says(rig, command, "newer-format")
        assert record.read_bytes() == newer
    _replace(record, ours)
    rig.watcher.kill()
    rig.watcher.wait()
    victims = rig.process("keeper", "b/lead"), rig.process("service", "b/lead")
    for victim in victims:
        victim.send()
    for pid in (victim.pid for victim in victims):
        # An agent's `sleep` may get there first, and soon gives the pid back.
        rig.until(lambda pid=pid: not census.stat(pid) and rig.strangers.add("b/lead", pid) == pid, f"pid {pid}")
    rig.run("down", "--force", "--project", "b")
    assert rig.report("apply", "--prune", code=0)["b/lead"]["action"] == "start"
    rig.watch("--prune")
    recovers(rig)
    return "the newer record was refused and left alone; the strangers got no signal"


def _replace(file, content):
    scratch = file.parent.with_name("scratch")
    scratch.write_bytes(content)
    scratch.replace(file)


def clock_jumps(rig):
    """The date jumps for all of the product's processes. The last jump is a laptop's sleep, in which none runs."""
    offset = rig.root / "offset"
    offset.write_bytes(bytes(8))
    _under_clock(rig, offset)
    rig.settings["limits"] |= {"timeout": "30m", "turn_timeout": "30m"}
    at_work(rig)

    def jump(seconds):
        with open(offset, "r+b") as file:
            file.write(struct.pack("q", seconds))

    jumps = (3 * _HOUR, -3 * _HOUR, _YEAR, -_YEAR, 0)
    for seconds in jumps:
        with rules.undisturbed(rig, rule=4):
            jump(seconds)
            item = rig.push("idle")
            reply = rig.until(lambda item=item: rig.json("show", item)["events"][1:], "a reply")[0]
            assert abs(reply["at"] - time.time() - seconds) < _HOUR / 2, "the listener's clock did not jump"
            rig.report("apply", code=0)
        restarts(rig, "a/lead")
    with rules.undisturbed(rig, rule=4):
        asleep = census.find()
        for number in (signal.SIGSTOP, signal.SIGCONT):
            rig.watcher.send_signal(number)
            for process in asleep:
                process.send(number)
            jump(9 * _HOUR)
        rig.report("status", code=0)
    jump(0)
    recovers(rig)
    return f"{len(jumps)} jumps of up to a year either way, and a sleep of 9 hours: nothing timed out or stalled"


def _under_clock(rig, offset):
    """Units get a clean environment, so the clock is preloaded by the `python` of an installation of its own."""
    library = rig.root / "clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", f'-DOFFSET="{offset}"', "-o", library, rig.bin / "clock.c"], check=True)
    venv = product.copy(rig.venv, rig.root / "venv")
    for link in venv.glob("bin/python*"):
        link.unlink()
        link.write_text(f'#!/bin/bash\nLD_PRELOAD="{library}" exec -a "$0" "{os.path.realpath(sys.executable)}" "$@"\n')
        link.chmod(0o755)
    rig.command = [str(venv / "bin/fleet")]


@contextmanager
def _suspended(process):
    assert process.send(signal.SIGSTOP)
    yield process
    process.send(signal.SIGCONT)


def stopped_processes(rig):
    """SIGSTOP for each kind of process in turn."""
    at_work(rig)
    for role, unit in (("service", "a/lead"), ("listener", "idle/lead"), ("dispatcher", "dispatcher")):
        with rules.undisturbed(rig), _suspended(rig.process(role, unit)) as process:
            rig.push("idle")
            _says(rig, "status", f"pid {process.pid} is suspended", "stalled")
            rig.report("apply")
    with rules.undisturbed(rig), _suspended(rig.process("worker")) as process:
        _says(rig, "status", f"pid {process.pid} is suspended")
    with rules.undisturbed(rig), _suspended(rig.process("tmux")):
        rig.add_service("u", backend="tmux")
        rig.watcher.send_signal(signal.SIGSTOP)
        rig.save()
        _says(rig, "apply", "tmux did not answer")
    rig.watcher.send_signal(signal.SIGCONT)
    rig.process("service", "u/lead")
    with _suspended(rig.process("keeper", "b/lead")):
        rig.kill("service", "b/lead")
        rig.until(lambda: rig.report("status")["b/lead"]["state"] != "covered", "`status` to miss the dead unit")
        rig.report("apply")
        rig.process("service", "b/lead")
    with _suspended(rig.process("spawner")):
        restarts(rig, "a/lead")
    with _suspended(rig.process("service", "a/lead")) as old:
        rig.report("apply", "--restart", "a/lead", code=0)
        assert not old.is_alive()
    recovers(rig)
    return "a service, a listener, the dispatcher, a worker, tmux, a keeper, a spawner and the watcher"


def unreadable(rig):
    """Nothing that cannot be read may be taken for missing. A missing key makes each unit with `env` look changed."""
    at_work(rig)
    rig.add_service("secret", env={"TOKEN": "value"}, on_change="restart")
    rig.save()
    rig.process("service", "secret/lead")
    with rules.undisturbed(rig):
        for name in ("key", "source.json", "runs", "marks"):
            mode = (path := rig.state / name).stat().st_mode
            path.chmod(0)
            rig.save()
            _says(rig, "apply --prune", "Permission denied")
            path.chmod(mode)
    recovers(rig)
    return "`apply` named the cause, and nothing was started or stopped"


def deleted_repo(rig):
    """Each repository goes, and later comes back from a copy."""
    at_work(rig)
    repos, away = rig.repo_of(""), rig.disk / "away"
    with rules.undisturbed(rig):
        away.mkdir()
        for name in ("a", "idle", "crew"):
            subprocess.run(["cp", "-a", repos / name, away], check=True)
            subprocess.run(["rm", "-rf", repos / name], check=True)
        for command in ("status", "apply --prune"):
            _says(rig, command, "repo-missing", "a/lead", "idle/lead")
        rig.push("idle")
    waiting = rig.push("crew")
    rig.kill("service", "a/lead")
    finish_work(rig)
    rig.until(lambda: "repo-missing" in rig.watcher_said(), "the watcher to name the cause")
    _says(rig, f"show {waiting}", "does not exist", code=0)
    for name in ("a", "idle", "crew"):
        (away / name).rename(repos / name)
    recovers(rig)
    return "reports said `repo-missing`; nothing was stopped; all went on when the repositories were back"


def few_descriptors(rig):
    """Commands run under each limit from 4 to 12. Then the watcher, the dispatcher and a listener get a limit of 4."""
    at_work(rig)
    plain, refusals = rig.command, 0
    with rules.undisturbed(rig):
        for limit in range(4, 13):
            rig.command = ["prlimit", f"--nofile={limit}", *plain]
            for command in (("status",), ("apply", "--prune"), rig.pushing("idle", token := rig.token())):
                done = rig.run(*command, "--json", code=None)
                if done.returncode == 0 and command[0] == "push":
                    rig.accepted[token] = json.loads(done.stdout)["id"]
                refusals += done.returncode != 0
                clear = "open files" in done.stdout + done.stderr
                assert clear or not done.returncode, f"{command[0]} with {limit}: {done.stdout}{done.stderr}"
    rig.command = plain
    starved = (rig.watcher.pid, rig.process("dispatcher").pid, rig.process("listener", "idle/lead").pid)
    usual = [resource.prlimit(pid, resource.RLIMIT_NOFILE) for pid in starved]
    for pid, (_, hard) in zip(starved, usual, strict=True):
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (4, hard))
    rig.kill("service", "a/lead")
    with rules.undisturbed(rig):
        rig.push("idle")
        rig.push("crew")
        rig.add_service("new")
        rig.save()
        rig.until(lambda: "open files" in rig.watcher_said(), "the watcher to name the cause")
        time.sleep(3)
    for pid, limits in zip(starved, usual, strict=True):
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    recovers(rig)
    return f"{refusals} commands named the limit; the watcher, the dispatcher and a listener waited it out"


def power_cut(rig):
    """Everything ends at once, with no time to clear up, and a git that the worker's agent ran leaves its lock."""
    at_work(rig)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in set(census.pids()) - {1, os.getpid()}:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    rig.watcher.wait()
    (private,) = rig.repo_of("crew").glob(".git/worktrees/*")
    (private / "index.lock").touch()
    assert not [row for row in rig.report("status", code=1).values() if row["state"] == "covered"]
    rig.release()
    rig.watch("--prune")
    rules.conclude(rig)
    return "a new watcher started every unit; the turn and the item were taken up again"


def log_flood(rig):
    """On each backend, a unit writes as fast as it can to a disk that would be full in moments."""
    written, most = 1024 * 2**20, 0
    _mount("-t", "tmpfs", "-o", "size=512m", "small", rig.disk)
    at_work(rig)
    rig.script("flood", 'yes "$(printf %0200d 0)" | head -c "$1"; echo; echo "flood over: $?"; exec service')
    with_tmux = 40 * 2**20  # A terminal is slower.
    rig.add_service("loud", command=["flood", str(written)])
    rig.add_service("pane", command=["flood", str(with_tmux)], backend="tmux")
    rig.save()
    rig.push("idle")
    while len(rig.notes("start", "loud") + rig.notes("start", "pane")) < 2:
        assert not rig.notes("double") and rig.watcher.poll() is None
        found = os.statvfs(rig.disk)
        most = max(most, (found.f_blocks - found.f_bfree) * found.f_frsize)
        assert found.f_bfree, "the flood filled the disk"
        time.sleep(0.02)
    for name in ("loud", "pane"):
        _says(rig, f"logs {name}", "flood over", code=0)
        logs = rig.state / f"units/{name}+lead"
        rig.until(lambda logs=logs: sum(log.stat().st_size for log in logs.iterdir()) < 13 * 2**20, "a small log")
    recovers(rig)
    return f"1 GiB and 40 MiB written; the disk held at most {most >> 20} MiB, and each log ended under 13 MiB"
