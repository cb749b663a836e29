"""Carrying a long-lived process over an upgrade of this package.

Modules are imported when first needed, so a process that stayed as it was would mix two releases, and would start
keepers and workers of another release than its own.
"""

import os
import resource
import sys
import time
from typing import NoReturn
lazy from importlib import metadata

import reconciler
from reconciler.host.limits import OPEN_FILES

_DISTRIBUTION = "fleet-reconciler"
_PATIENCE = 60.0
"""Seconds that an installer gets. After that the package is taken to be removed, and the process goes on as it is."""


def installed() -> int | None:
    """Differs for each installation. None while there is none."""
    try:
        return os.stat(reconciler.__file__).st_mtime_ns
    except FileNotFoundError:
        return None


_known = installed()


def is_replaced() -> bool:
    return installed() != _known


def follow(**variables: str) -> None:
    """After an upgrade, run this program afresh under the same pid, with these added to its environment.

    Call it only while no work is under way.
    """
    global _known
    if not is_replaced():
        return
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        if installed() and _is_whole():
            start_afresh(**variables)
        time.sleep(0.2)
    _known = installed()


def start_afresh(**variables: str) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_NOFILE, OPEN_FILES)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)


def _is_whole() -> bool:
    """Whether the installer's list of files is there, and each file on it. A checkout has no installer."""
    folder = os.path.dirname(os.path.dirname(reconciler.__file__))
    if os.path.exists(f"{folder}/pyproject.toml"):
        return True
    files = [file for found in metadata.distributions(name=_DISTRIBUTION, path=[folder]) for file in found.files or ()]
    # The `fleet` script is made after the list is first written.
    paths = [sys.argv[0], *(f"{folder}/{file}" for file in files if file.suffix != ".pyc")]
    return bool(files) and all(map(os.path.exists, paths))
