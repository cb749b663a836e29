"""The psutil path that serves macOS, run here on a copy of the package that does not know Linux."""

import os
import shutil
import signal
import sys
from pathlib import Path

import psutil

import reconciler
from tests.support.fleets import declare, facts, pids
from tests.support.sandbox import alive, until
from tests.support.watchers import Watch


def test_a_fleet_runs_on_psutil_alone(box):
    source = Path(reconciler.__file__).parent
    copy = shutil.copytree(source, box.root / "site/reconciler", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(source.parent / "schemas", copy / "schemas")
    (copy / "keeper/linux.py").unlink()
    for module in copy.rglob("*.py"):
        text = module.read_text().replace('sys.platform == "linux"', "False")
        module.write_text(text.replace("sys.path.append(", "sys.path.insert(0, "))
    box.env["PYTHONPATH"] = str(copy.parent)
    box.command = [sys.executable, "-m", "reconciler"]
    listener = ["sleep", f"3600.{os.getpid()}"]
    declare(box, {"a": {"command": f"{' '.join(listener)} & wait", "listens": listener}})

    first = box.units("apply", "--wait", "1m", code=0)["a/lead"]["pid"]
    assert facts(box.units("apply", code=0)["a/lead"]) == ("covered", "none", None)
    watch = Watch(box)
    second = box.units("apply", "--restart", "a", "--wait", "1m", code=0)["a/lead"]["pid"]
    assert not alive(first)
    os.killpg(second, signal.SIGKILL)
    third = watch.expect(unit="a/lead", action="start")["pid"]
    until(lambda: box.units()["a/lead"]["state"] == "covered")
    box.run("down")
    assert not alive(third) and not pids(box, *listener)


def test_psutil_on_macos_still_has_the_switch_that_keeps_start_times_fixed():
    source = Path(psutil.__file__).with_name("_psosx.py").read_text()
    assert "    if INIT_BOOT_TIME == 0:\n        return ctime\n" in source
