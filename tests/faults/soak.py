"""100 units under steady churn: memory, descriptors, zombies and disk use must stay flat."""

import itertools
import os
import re
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

from tests.faults import census, rules
from tests.faults.mcp_client import McpClient

_PACE = 2.0
"""Seconds between two acts of churn."""
_SAMPLES, _FEWEST_SAMPLES = 60, 12
_SLACK = {
    "KiB": 1024,
    "descriptors": 4,
    "threads": 1,
    "zombies": 0,
    "processes": 2,
    "files": 32,
    "bytes": 64 * 1024,
    "worktrees": 1,
}
"""How far a figure may rise from the second quarter of the run to the last, by the last word of its name."""
_BYTES_AN_ACT = 2048
"""Threads and history are kept, so the database may grow, but only with what was done."""


def soak(rig, seconds):
    services = [f"service{number}" for number in range(94)]
    for number, name in enumerate(services):
        rig.add_service(name, on_change="restart", backend="tmux" if number < 10 else "process")
    leads = [f"lead{number}" for number in range(5)]
    for name in leads:
        rig.add_lead(name)
    rig.add_workers("crew")
    rig.save()
    rig.watch("--prune")
    rules.converged(rig)
    rig.until(lambda: len(census.find(*census.RUNS)) == 100, "100 units to run")
    _age(rig)
    tasks = []

    def kill():
        rig.process("service", f"{rig.random.choice(services)}/lead").send()

    def edit():
        rig.change(rig.random.choice(services))
        rig.save()

    def talk():
        rig.write("reply", rig.push(rig.random.choice(leads)))

    def work():
        if tasks and rig.json("show", tasks[0])["status"] == "done":
            rig.run("land", tasks.pop(0))
            rig.run("gc")
        tasks.append(rig.push("crew"))

    def look():
        rig.report(rig.random.choice(("status", "apply")))

    # A process loads what it needs at its first piece of work, and a unit gets a lock file at its first restart.
    for name in leads:
        rig.push(name)
    for name in services:
        rig.change(name)
    rig.save()
    rules.converged(rig)
    # Keepers that are forked together share more memory than those that replace them one by one. How much they share
    # settles only once each has been replaced several times, in no order.
    for name in services + rig.random.choices(services, k=seconds // 2):
        rig.kill("service", f"{name}/lead")
        rig.process("service", f"{name}/lead")
    acts = itertools.cycle((kill, talk, kill, edit, kill, look, kill, talk, kill, work))
    began, samples, done = time.monotonic(), [], 0
    while (now := time.monotonic() - began) < seconds or len(samples) < _FEWEST_SAMPLES:
        if now >= len(samples) * seconds / _SAMPLES:
            samples.append({"acts": done, **_measure(rig)})
            print(f"{now:.0f}s {samples[-1]}", flush=True)
        next(acts)()
        done += 1
        rules.always(rig)
        time.sleep(max(began + done * _PACE - time.monotonic(), 0))
    rules.conclude(rig, intact=[*leads, "crew"])
    return f"{done} acts; {_judge(samples)}"


def _age(rig):
    """A fleet keeps the logs of its last 100 closed items. It starts with that many, as one that has run for days."""
    first = rig.push("crew")
    rules.converged(rig)
    rig.run("land", first)
    with McpClient(rig) as client:
        for _ in range(100):
            number = client.call("push", text="Old", project="crew")["id"]
            client.call("drop", id=number)
            shutil.copytree(rig.state / f"units/crew+#{first}", rig.state / f"units/crew+#{number}")


def _judge(samples):
    quarter = len(samples) // 4
    early, late = (
        {name: median(sample[name] for sample in part) for name in samples[0]}
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    acts = late.pop("acts") - early.pop("acts")
    slack = {name: _SLACK[name.split()[-1]] for name in early}
    slack["keeper KiB"] = early["keeper KiB"] * 0.02  # A sum over 100 processes.
    slack["database bytes"] += acts * _BYTES_AN_ACT
    told = {name: f"{name} {early[name]:,.0f} to {late[name]:,.0f}" for name in early}
    grown = [told[name] for name in early if late[name] > early[name] + slack[name]]
    assert not grown, f"not flat: {', '.join(grown)}. All: {', '.join(told.values())}"
    return ", ".join(told.values())


def _measure(rig):
    """Workers come and go, so only what stands is measured."""
    standing = [each for each in census.find() if "/#" not in each.unit and each.role != "agent"]
    groups = {"watcher": [rig.watcher.pid]}
    for role in ("dispatcher", "listener", "keeper", "tmux"):
        groups[role] = [each.pid for each in standing if each.role == role]
    everyone = [pid for group in groups.values() for pid in group]
    # Unlike rglob, walk passes over a folder that is removed meanwhile, as an old worker's is.
    paths = [rig.state / folder / name for folder, _, names in os.walk(rig.state) for name in names]
    files = {path: _size(path) for path in paths if not path.name.startswith("fleet.db")}
    return {
        **{f"{name} KiB": sum(map(_memory, group)) for name, group in groups.items()},
        "descriptors": sum(_entries(pid, "fd") for pid in everyone),
        "watcher threads": _entries(rig.watcher.pid, "task"),
        "processes": len(standing),
        "zombies": _zombies(),
        "state files": len(files),
        "state bytes": sum(files.values()),
        "database bytes": _database_bytes(rig),
        "worktrees": len(list(rig.repo_of("crew-worktrees").glob("*"))),
    }


def _database_bytes(rig):
    """Its log is left out once it is known to be within its bound: it is a ring that takes a while to fill."""
    assert _size(rig.state / "fleet.db-wal") <= 8 * 2**20, "the database's log has outgrown 8 MiB"
    with closing(sqlite3.connect(f"file:{rig.state}/fleet.db?mode=ro", uri=True)) as db:
        return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def _memory(pid):
    """Its share of anonymous memory. Its share of files depends on what else the machine runs."""
    with suppress(OSError, TypeError):
        return int(re.search(r"Pss_Anon:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
    return 0


def _entries(pid, folder):
    with suppress(OSError):
        return len(os.listdir(f"/proc/{pid}/{folder}"))
    return 0


def _size(path):
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _zombies():
    """Those that nobody is about to reap."""
    found = [pid for pid in census.pids() if census.stat(pid)[:1] == ["Z"]]
    time.sleep(0.5 if found else 0)
    return sum(census.stat(pid)[:1] == ["Z"] for pid in found)
