"""The operating system's view of processes."""

import sys

if sys.platform == "linux":
    from reconciler.keeper import linux as _system
else:
    from reconciler.keeper import portable as _system

Stat = tuple[int, int, str, bool]
Self = _system.Self
age = _system.age
argv = _system.argv
boot = _system.boot
born = _system.born
closing = _system.closing
is_keeper_name = _system.is_keeper_name
open_pidfd = _system.open_pidfd
owner = _system.owner
pids = _system.pids
signal_pidfd = _system.signal_pidfd
stat = _system.stat
