"""Start a program again as soon as it has ended."""

import os
import sys

while True:
    os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)
