"""conda's Pythons, and many of uv's, are built against a C library from before pidfds and files in memory."""

import os
import signal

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
