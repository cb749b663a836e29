"""Start each program that is named, and exit. With `kept`, each gets a forked parent that waits for it."""

import os
import sys

how, *programs = sys.argv[1:]
env = dict(os.environb)  # As every tool passes it on. With a locale, a unit costs more to start and to end.
for program in programs:
    if how != "kept":
        os.posix_spawn(program, [program, "86400"], env)
    elif os.fork() == 0:
        os.waitpid(os.posix_spawn(program, [program, "86400"], env), 0)
        os._exit(0)
