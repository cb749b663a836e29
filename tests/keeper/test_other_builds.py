"""conda's Pythons, and many of uv's, are built against a C library from before pidfds and `close_range`."""

import os
import signal
import subprocess
import sys

import pytest

from reconciler.keeper import linux
from tests.support.inboxes import WakeFleet
from tests.support.sandbox import alive, until
from tests.support.watchers import Watch

OLD_LIBRARY = """
import _signal, os
for module, name in ((os, "pidfd_open"), (os, "memfd_create"), (_signal, "pidfd_send_signal")):
    vars(module).pop(name, None)
def posix_spawn(*arguments, setsid=False, spawn=os.posix_spawn, **options):
    if setsid:
        raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
    return spawn(*arguments, **options)
os.posix_spawn = posix_spawn
"""


def test_a_fleet_runs_without_the_calls_that_they_lack(box):
    (site := box.root / "site").mkdir()
    (site / "sitecustomize.py").write_text(OLD_LIBRARY)
    box.env["PYTHONPATH"] = str(site)
    WakeFleet(box, "echo answer")
    watch = Watch(box)
    name, first = next((name, row["pid"]) for name, row in box.units().items() if name.endswith("/lead"))
    os.kill(first, signal.SIGKILL)
    second = watch.expect(unit=name, action="start")["pid"]
    until(lambda: alive(second))
    assert "git" in box.run("doctor", code=None).stdout
    box.run("down")
    assert not alive(second)


TURN = """
import os, sys
from reconciler.agents import child
from reconciler.keeper import linux
linux._CLOSES_RANGES = sys.argv[1] == "True"
def closerange(first, end, close=os.closerange):
    assert not linux._CLOSES_RANGES and end <= 201
    close(first, end)
os.closerange = closerange
os.dup2(1, 3), os.dup2(1, 200)
show = sys.stdout.buffer.write
listing = ["sh", "-c", "ls /proc/$$/fd; true"]
sys.exit(child.run(listing, b"", show, show, cwd="/", env=os.environ, folder=sys.argv[2], timeout=60))
"""


@pytest.mark.parametrize("at_once", [True, False], ids=["by one call", "on an older kernel"])
def test_a_turn_inherits_no_descriptor_and_none_is_closed_by_counting(tmp_path, at_once):
    if at_once and not linux._CLOSES_RANGES:
        pytest.skip("needs Linux 5.9")
    done = subprocess.run([sys.executable, "-c", TURN, str(at_once), tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["0", "1", "2"]), done.stderr
