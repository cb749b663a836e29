"""One headless turn of an agent CLI or of a plain command. The listener and the worker both run theirs here."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from reconciler import agents
from reconciler.agents import child
from reconciler.agents.results import NO_USAGE, Outcome, TurnResult, Usage
from reconciler.core.frozen import replace
from reconciler.core.model import Launch
from reconciler.core.text import one_line, span
lazy from reconciler.agents.setting import Setting
lazy from reconciler.agents.stream import Stream

MAX_REPLY = 2**20
"""Bytes of a command's output that are kept. Its end is what counts."""


def run_turn(
    launch: Launch,
    prompt: str,
    *,
    session: str | None = None,
    cwd: str,
    folder: str,
    timeout: float,
    usage_so_far: Usage = NO_USAGE,
    env: Mapping[str, str] | None = None,
    verify: Sequence[str] = (),
    started: Callable[[int], None] | None = None,
) -> TurnResult:
    """Give the prompt on stdin, and wait until the agent and everything that it started have ended.

    `folder` is a private directory for the settings that a CLI reads from files. `env` is the whole environment,
    by default the caller's. The agent's stderr and a line for each of its steps go to the caller's stderr.
    `verify` is the project's, which an agent that may edit may also run. `started` gets the pid of the process that
    heads the turn's tree.
    """
    env = os.environ if env is None else env
    errors = _Tail(16384, echo=True)
    given = prompt.encode(errors="replace")
    run = partial(child.run, stdin=given, err=errors.add, cwd=cwd, folder=folder, timeout=timeout, started=started)

    def step(line: str) -> None:
        # A complaint that the agent got past, such as a rate limit that it retried, is not why it fails later.
        errors.clear()
        _log(f"{one_line(line)}\n".encode())

    try:
        if launch.cli:
            agent = agents.get(launch.cli)
            stream = Stream(agent, session, usage_so_far if session else NO_USAGE, step)
            argv, added = agent.headless(Setting(launch, cwd, folder, env, verify), session)
            code = run(argv, out=stream.add, env={**env, **added}, interrupt=agent.interrupt)
            result = stream.result(code, errors.text())
        else:
            reply = _Tail(MAX_REPLY)
            code = run(launch.command, out=reply.add, env=env)
            last_words = errors.text().rstrip().rpartition("\n")[2]
            result = TurnResult(Outcome.FAILED if code else Outcome.OK, reply.text().strip(), detail=last_words)
    except OSError as error:
        detail = one_line(f"cannot start {launch.cli or launch.command[0]}: {error}")
        return TurnResult(Outcome.FAILED, session=session, usage_so_far=usage_so_far, detail=detail)
    return _explained(replace(result, exit_code=code), timeout)


def _explained(result: TurnResult, timeout: float) -> TurnResult:
    code, detail = result.exit_code, one_line(result.detail, 400)
    # A CLI may spend all of its time trying again.
    if code is None and result.outcome not in (Outcome.RATE_LIMITED, Outcome.UNREACHABLE):
        return replace(result, outcome=Outcome.TIMED_OUT, detail=f"timed out after {span(timeout)}")
    if code and result.outcome is Outcome.FAILED:
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        detail = f"{how}: {detail}" if detail else how
    return replace(result, detail="" if result.outcome is Outcome.OK else detail)


def _log(data: bytes) -> None:
    """A full disk must not fail the turn."""
    with suppress(OSError):
        os.write(2, data)


class _Tail:
    """The last bytes of a stream."""

    def __init__(self, size: int, echo: bool = False) -> None:
        self._size, self._echo = size, echo
        self._kept = bytearray()
        self._cut = False

    def add(self, data: bytes) -> None:
        if self._echo:
            _log(data)
        self._kept += data
        self._cut |= len(self._kept) > self._size
        del self._kept[: -self._size]

    def clear(self) -> None:
        self._kept.clear()
        self._cut = False

    def text(self) -> str:
        return "[earlier output was cut]\n" * self._cut + self._kept.decode(errors="replace")
