"""git, tmux and the agent CLIs: whether each is there, is new enough and, for a CLI, is logged in."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from shutil import which

from reconciler import agents
from reconciler.core.model import Launch
from reconciler.core.reasons import FleetError, Problem, Reason
from reconciler.core.text import one_line, some
from reconciler.host import programs
from reconciler.host.environment import base_environment
from reconciler.onboarding.checks.findings import Finding, fine, wrong

OLDEST_GIT = "2.38"
TESTED_TMUX = "3.3"
TIMEOUT = 20.0

User = tuple[str, Launch, Mapping[str, str]]
"""A unit that runs a CLI: its id, its launch and its environment."""


def git() -> Finding:
    fix = f"Install git {OLDEST_GIT} or later."
    try:
        version = _version("git", "--version", fix)
    except FleetError as error:
        return wrong("git", error.problem)
    if _numbers(version) < _numbers(OLDEST_GIT):
        return wrong("git", Problem(Reason.OLD_VERSION, f"{version} cannot merge branches for fleet", fix))
    return fine("git", version)


def tmux(needed: bool) -> Finding:
    if not needed and not which("tmux"):
        return fine("tmux", "not installed; only `backend: tmux` and `mode: interactive` need it")
    fix = f"Install tmux {TESTED_TMUX} or later."
    try:
        return _against_tested("tmux", _version("tmux", "-V", fix), TESTED_TMUX, fix)
    except FleetError as error:
        return wrong("tmux", error.problem, needed)


def no_cli() -> Finding:
    fix = f"Install one of {', '.join(agents.NAMES)}, as with `{_install(agents.NAMES[0])}`, or give units a `command`."
    return wrong("agent CLI", Problem(Reason.COMMAND_NOT_FOUND, "none is on PATH", fix), needed=False)


def cli(name: str, users: Sequence[User]) -> list[Finding]:
    """With no users, it is judged as a new unit would find it, and nothing about it is an error."""
    agent = agents.get(name)
    path = users[0][2]["PATH"] if users else None
    fix = f"Run `{_install(name)}`."
    try:
        version = _version(name, "--version", fix, path)
    except FleetError as error:
        return [wrong(name, error.problem, bool(users))]
    stand_in = ("", Launch(cli=name), base_environment() | agents.variables(name, os.environ))
    return [_against_tested(name, version, agent.tested_version, fix), *_logins(name, users or [stand_in])]


def _logins(name: str, users: Sequence[User]) -> Iterator[Finding]:
    """Asking takes up to a second, so units that would get the same answer share one."""
    alike: dict[object, list[User]] = {}
    for user in users:
        _, launch, env = user
        own = tuple(sorted(agents.variables(name, env).items()))
        alike.setdefault((launch.args, own, env.get("HOME"), frozenset(env)), []).append(user)
    answers: dict[bool | None, list[str]] = {}
    for group in alike.values():
        try:
            answer = agents.get(name).logged_in(*group[0][1:])
        except OSError, subprocess.TimeoutExpired:
            answer = None
        answers.setdefault(answer, []).extend(unit for unit, _, _ in group if unit)
    check, fix = f"{name} login", agents.get(name).login_fix
    for answer, units in answers.items():
        who = f", for {some(units)}" if units else ""
        if answer:
            yield fine(check, f"has a credential{who}")
        elif answer is None:
            message = f"cannot be told without calling a model{who}"
            hint = f"If `fleet status` says not-logged-in after a turn: {fix}"
            yield wrong(check, Problem(Reason.CANNOT_OBSERVE, message, hint), needed=False)
        else:
            yield wrong(check, Problem(Reason.NOT_LOGGED_IN, f"has no credential{who}", fix), bool(units))


def _against_tested(name: str, version: str, tested: str, fix: str) -> Finding:
    if _numbers(version) < _numbers(tested):
        message = f"{version} is older than {tested}, which fleet is tested with"
        return wrong(name, Problem(Reason.OLD_VERSION, message, fix), needed=False)
    return fine(name, version + f" (fleet is tested with {tested})" * (_numbers(version) != _numbers(tested)))


def _version(name: str, flag: str, fix: str, path: str | None = None) -> str:
    if not (program := which(name, path=path)):
        raise FleetError(Reason.COMMAND_NOT_FOUND, f"{name} is not on PATH", fix)
    try:
        done = programs.run([program, flag], TIMEOUT, env=base_environment() | ({"PATH": path} if path else {}))
    except subprocess.TimeoutExpired:
        said = f"it did not end within {TIMEOUT:g}s"
    except OSError as error:
        said = str(error.strerror)
    else:
        if not done.returncode and (found := re.search(r"\b\d{1,9}(\.\d{1,9})+[a-z]?", done.stdout[:4096])):
            return found[0]
        said = one_line(done.stderr or done.stdout) or f"exit code {done.returncode}"
    raise FleetError(Reason.START_FAILED, f"`{program} {flag}` gave no version: {said}", fix)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _install(name: str) -> str:
    return f"npm install -g {agents.get(name).package}"
