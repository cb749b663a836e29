"""Small fleets of plain programs, and ways to find their processes from outside."""

import contextlib
import subprocess

import psutil

SLEEP = ["sleep", "3600"]
SCREEN = {
    "start": "screen -dmS {name} -L -Logfile {log} {command}",
    "stop": "screen -S {name} -X quit",
    "list": "screen -ls",
}
NOHUP = {"start": "nohup sh -c {command} >/dev/null 2>&1 &"}


def declare(box, leads, **top):
    """One project for each entry of `leads`. A list or a text stands for a lead's `command`."""
    projects = {}
    for name, lead in leads.items():
        if not (box.root / name).exists():
            subprocess.run(["git", "init", "-q", box.root / name], env=box.env, check=True)
        projects[name] = {"repo": name, "lead": lead if isinstance(lead, dict) else {"command": lead}}
    box.declare({**top, "projects": projects})


def argvs(box):
    """By pid, for those of the sandbox's processes that do not end meanwhile."""
    found = {}
    for process in box.processes():
        with contextlib.suppress(psutil.Error):
            found[process.pid] = process.cmdline()
    return found


def pids(box, *argv):
    """The sandbox's processes whose argv is exactly this."""
    return [pid for pid, found in argvs(box).items() if found == list(argv)]


def keeper_of(pid):
    keeper = psutil.Process(pid).parent()
    assert keeper.name() == "fleet-keeper"
    return keeper


def facts(row):
    return row["state"], row["action"], row["reason"]
