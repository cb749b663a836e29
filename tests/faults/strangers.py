"""Look-alikes of units that the fleet did not start. They block every signal, so the kernel keeps any that is sent."""

import os
import signal
from pathlib import Path

from tests.faults import census


class Strangers:
    def __init__(self, env):
        self._env = env
        self.pids = []

    def add(self, unit, pid=None):
        """It has a service's argv and the unit's variables. With `pid`, it gets that one unless someone is quicker."""
        if pid:
            Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))  # Of this pid namespace alone.
        env = self._env | {"FLEET_NAME": "default", "FLEET_UNIT": unit}
        argv = ["setsid", *census.SERVICE]
        self.pids.append(os.posix_spawnp("setsid", argv, env, setsigmask=signal.valid_signals()))
        return self.pids[-1]

    def signalled(self):
        return [f"pid {pid}: {sign}" for pid in self.pids if (sign := _sign(pid))]


def _sign(pid):
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    if status["State"][0] in "ZT":
        return status["State"]
    pending = int(status["SigPnd"], 16) | int(status["ShdPnd"], 16)
    return ", ".join(number.name for number in signal.Signals if pending >> (number - 1) & 1)
