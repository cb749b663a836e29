"""Start each program that is named under a forked parent. At SIGTERM, have the parents stop them, and wait for all."""

import _signal as signal  # The enums of `signal` would make each parent larger.
import os
import sys

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
parents, env = [], dict(os.environb)
for program in sys.argv[1:]:
    if (parent := os.fork()) == 0:
        child = os.posix_spawn(program, [program, "86400"], env, setsigmask=())
        signal.sigwait([signal.SIGTERM])
        os.kill(child, signal.SIGTERM)
        os.waitpid(child, 0)
        os._exit(0)
    parents.append(parent)
signal.sigwait([signal.SIGTERM])
for parent in parents:
    os.kill(parent, signal.SIGTERM)
for parent in parents:
    os.waitpid(parent, 0)
os._exit(0)
