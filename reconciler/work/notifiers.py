"""Telling the owner, without waiting for a notifier and without losing sight of one that fails.

Each notifier has a queue of files, and a courier process while that queue is not empty. So its messages keep their
order, a slow one delays nobody else, and delivery outlives the command that asked for it.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
lazy from subprocess import TimeoutExpired

from reconciler.core.frozen import Frozen
from reconciler.core.model import SECRET_PREFIX, Desired, Notifier, Secrets
from reconciler.core.names import digest
from reconciler.core.reasons import Diagnostic, FleetError, Reason, Severity
from reconciler.core.text import one_line, span
from reconciler.host import applied, errands
from reconciler.host.state import StateDir, read_json, write_json
lazy from reconciler.host.programs import own_program, run

VERSION = 1
SLOW = 5.0
TIMEOUT = 30.0
URL_VARIABLE = "FLEET_NOTIFY_URL"


class _Message(Frozen):
    notifier: Notifier
    event: dict[str, Any]


class _Delivery(Frozen):
    trouble: str | None = None


def send(state: StateDir, desired: Desired, secrets: Secrets, event: dict[str, Any]) -> None:
    """Queue `event` for every notifier. It has the keys `event` and `message`, and may have `fix` and others."""
    whole = {"schema": 1, "fleet": desired.name, "at": time.time(), **event}
    for notifier in desired.notify:
        folder = _folder(state, notifier)
        # With no room to queue a message there is none to record that either, and the pass reports a full disk.
        with suppress(OSError, FleetError):
            os.makedirs(f"{folder}/queue", mode=0o700, exist_ok=True)
            name = f"{time.time_ns():020}-{os.getpid()}"
            write_json(f"{folder}/queue/{name}", VERSION, _Message(notifier, whole))
            _start_courier(folder, notifier, secrets)


def resume(state: StateDir, desired: Desired, secrets: Callable[[], Secrets]) -> None:
    """Deliver what was still queued when a courier was killed, or the machine went down."""
    for notifier in desired.notify:
        if _queued(folder := _folder(state, notifier)):
            _start_courier(folder, notifier, secrets())


def _start_courier(folder: str, notifier: Notifier, secrets: Secrets) -> None:
    env = environment({})
    if notifier.url and notifier.url in secrets:
        env[URL_VARIABLE] = secrets[notifier.url]
    errands.start(f"{folder}/lock", "reconciler.work.notifiers", [folder], env)


def environment(secrets: Secrets) -> dict[str, str]:
    """The caller's environment, with only these of the fleet's secrets."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(SECRET_PREFIX)}
    return kept | {SECRET_PREFIX + key: value for key, value in secrets.items()}


def troubles(state: StateDir) -> tuple[Diagnostic, ...]:
    """A warning for each declared notifier whose last delivery failed or was slow, or whose current one is."""
    try:
        folders = [entry.path for entry in os.scandir(state.file("notify"))]
    except OSError:
        return ()
    found = {folder: trouble for folder in folders if (trouble := _trouble(folder))}
    desired = applied.read(state) if found else None
    return tuple(
        Diagnostic(Severity.WARNING, Reason.NOTIFY_FAILED, f"notifier {notifier.label} {trouble}", _fix(notifier))
        for notifier in (desired.notify if desired else ())
        if (trouble := found.get(_folder(state, notifier)))
    )


def _fix(notifier: Notifier) -> str:
    check = "Check its URL under `notify`" if notifier.url else "Run it by hand with an event on its standard input"
    return f"{check}. This warning ends with its next good delivery."


def _folder(state: StateDir, notifier: Notifier) -> str:
    return state.file(f"notify/{digest(ascii((notifier.command, notifier.url)).encode())}")


def _queued(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(f"{folder}/queue") if name[0].isdigit())
    except OSError:
        return []


def _trouble(folder: str) -> str | None:
    if queued := _queued(folder):
        waited = time.time() - int(queued[0].partition("-")[0]) / 1e9
        if waited > SLOW:
            return f"is slow: a message has waited for {span(waited)} ({len(queued)} in all)"
    last = read_json(f"{folder}/last.json", VERSION, _Delivery)
    return last.trouble if last else None


def _deliver(notifier: Notifier, event: dict[str, Any]) -> str | None:
    """What went wrong, if anything."""
    argv = own_program("reconciler.work.apprise_notifier") if notifier.url else notifier.command
    began = time.monotonic()
    try:
        done = run(argv, TIMEOUT, cwd=os.path.expanduser("~"), stdin=json.dumps(event) + "\n")
    except TimeoutExpired:
        return f"was stopped after {span(TIMEOUT)}"
    except OSError as error:
        return f"could not be run: {error.strerror}"
    if done.returncode:
        # A program such as curl may quote its webhook, whose path is the credential.
        said = one_line(re.sub(r"://\S+", "://***", done.stderr.strip().rpartition("\n")[2]))
        return f"failed: {said or f'exit code {done.returncode}'}"
    took = time.monotonic() - began
    return f"is slow: its last message took {span(took)}" if took > SLOW else None


def _empty_queue(folder: str) -> None:
    for name in _queued(folder):
        path = f"{folder}/queue/{name}"
        if queued := read_json(path, VERSION, _Message):
            trouble = _deliver(queued.notifier, queued.event)
            with suppress(FleetError):
                write_json(f"{folder}/last.json", VERSION, _Delivery(trouble))
        os.unlink(path)


if __name__ == "__main__":
    errands.serve(f"{sys.argv[1]}/lock", lambda: _queued(sys.argv[1]), lambda: _empty_queue(sys.argv[1]))
