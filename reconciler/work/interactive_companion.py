"""The program of an interactive unit: it runs the CLI's terminal UI, and listens on the agent's behalf.

No CLI stays parked on a tail without calling its model again and again, and two of the three cannot be woken by one.
So the listener of `wake` mode runs here, with every guard, and its turn is a fixed sentence typed at an empty prompt.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import partial

from reconciler.agents.rate_limits import retry_after
from reconciler.agents.results import Outcome, TurnResult
from reconciler.agents.screen import Sight
from reconciler.agents.setting import Setting
from reconciler.core import names
from reconciler.core.codec import loads
from reconciler.core.failures import SUPERSEDED_EXIT
from reconciler.core.model import Launch, Unit
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import span
from reconciler.host import applied, release
from reconciler.host.state import StateDir
from reconciler.store import database
from reconciler.work import interactive_events, turn_text
from reconciler.work.caller import Caller
from reconciler.work.intake import Batch
from reconciler.work.interactive_pane import Look, Pane
from reconciler.work.listener import Listener
from reconciler.work.wake_turn import Conversation, Turn

NUDGE = "Fleet events are waiting. Call the events tool."
_GLANCE = 0.25
_BEFORE_ENTER = 0.5
"""An Enter that comes sooner after other keys is taken for part of a paste."""
_ECHO_TIMEOUT = 10.0
_KEYS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_RUNNING_CLI = "FLEET_RUNNING_CLI"
"""The variable in which the CLI's pid passes from one release to the next."""


class Doorman:
    """Says when the prompt is free. A draft or scrolling keeps events waiting, which is told once `patience` ends."""

    def __init__(self, pane: Pane, patience: float) -> None:
        self._pane, self._patience = pane, patience
        self._since: float | None = None

    def hold_off(self) -> float | None:
        pane, seen = self._pane, self._pane.look().screen
        if seen.sight is Sight.DRAFT and seen.draft != NUDGE:
            cause = "a draft at its prompt"
        elif pane.tmux.in_mode(pane.unit):
            cause = "its terminal, which is scrolled back"
        else:
            self._since = None
            return {Sight.EMPTY: None, Sight.DRAFT: None, Sight.BUSY: 2 * _GLANCE}.get(seen.sight, 2.0)
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since < self._patience:
            return 1.0
        raise FleetError(Reason.BLOCKED, f"events wait behind {cause}", f"Run `fleet attach {pane.unit}` and clear it.")


class NudgedTurn(Turn):
    def __init__(self, pane: Pane, caller: Caller, unit: Unit, launch: Launch, batch: Batch) -> None:
        super().__init__(caller, unit, launch, batch)
        self._pane = pane

    def converse(self, conversation: Conversation, extra: Mapping[int, str], lost: str = "") -> TurnResult:
        state, unit = self.caller.state, self.caller.actor
        with database.reading(state) as db:
            text = turn_text.describe(db, unit, self.batch, {}, extra)
        with interactive_events.offering(state, unit, text) as was_read:
            if not self._nudge():
                fix = f"Run `fleet attach {unit}` to see why."
                return TurnResult(Outcome.FAILED, detail="its prompt did not take the nudge", fix=fix)
            limit = self.caller.desired.limits.turn_timeout
            ended = self._await_end(limit, was_read)
            if not ended.at_prompt and ended.outcome not in (Outcome.RATE_LIMITED, Outcome.UNREACHABLE):
                return TurnResult(Outcome.TIMED_OUT, detail=f"timed out after {span(limit)}")
            if ended.outcome is Outcome.OK and not was_read():
                return TurnResult(Outcome.FAILED, detail="ended without reading its events", exit_code=0)
            complaint = ended.screen.complaint
            return TurnResult(
                ended.outcome,
                detail=complaint,
                fix=self._pane.agent.fix(ended.outcome),
                retry_after=retry_after(complaint) if ended.outcome is Outcome.RATE_LIMITED else None,
                exit_code=0,
                answered=was_read(),
            )

    def _nudge(self) -> bool:
        """Enter is pressed only on a box that holds our sentence alone, so it answers no dialog and sends no draft."""
        pane = self._pane
        if pane.look().screen.sight is Sight.EMPTY:
            pane.tmux.type_text(pane.unit, NUDGE)
        deadline, pressed = time.monotonic() + _ECHO_TIMEOUT, False
        while time.monotonic() < deadline:
            time.sleep(_GLANCE if pressed else _BEFORE_ENTER)
            if (look := self._look()) and look.screen.draft == NUDGE and not pressed:
                pane.forget_phase()
                pressed = True
                # If tmux fails, the key may have arrived all the same. The box will tell.
                with suppress(FleetError):
                    pane.tmux.press(pane.unit, "Enter")
            elif look and look.screen.draft != NUDGE and pressed:
                return True
        return False

    def _await_end(self, limit: float, was_read: Callable[[], bool]) -> Look:
        """The last look, which at the time limit is a busy one. Time at a dialog is the owner's, and is not counted."""
        began = last = time.monotonic()
        while not ((look := self._look()) and _has_ended(look, was_read())):
            now = time.monotonic()
            working = look is not None and look.screen.sight is Sight.BUSY
            limit, last = limit - (now - last) * working, now
            if look and limit < 0:
                with suppress(FleetError):
                    self._pane.tmux.press(self._pane.unit, "Escape")
                return look
            time.sleep(_GLANCE if now - began < 20 else 1.0)
        return look

    def _look(self) -> Look | None:
        """A turn that is under way is waited out even while tmux fails, so that it is counted."""
        with suppress(FleetError):
            return self._pane.look()
        return None


def _has_ended(look: Look, read: bool) -> bool:
    """A slow CLI shows its prompt for a while before it begins, and a second nudge would cost a second turn."""
    begun = read or look.phase is not None or look.outcome is not Outcome.OK
    return look.at_prompt and (begun or look.still > _ECHO_TIMEOUT)


def _await(pane: Pane, sights: Container[Sight]) -> None:
    pause = _GLANCE
    while True:
        with suppress(FleetError):
            if pane.look().screen.sight in sights:
                return
        time.sleep(pause)
        pause = min(pause * 1.03, 2.0)


def _start_cli(state: StateDir, pane: Pane, launch: Launch, verify: Sequence[str], prompt: str) -> int:
    folder, brief = state.unit(pane.unit), names.brief_path(state.path, pane.unit)
    setting = Setting(launch, launch.cwd or folder, folder, os.environ, verify)
    argv, added = pane.agent.interactive(setting, brief, pane.report, prompt or None)
    pane.forget_phase()
    interactive_events.withdraw(state, pane.unit)
    return os.posix_spawnp(argv[0], argv, os.environ | added, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))


def _end_with(cli: int, superseded: threading.Event) -> None:
    code = 1
    # The release before this one may have reaped it in its last moment.
    with suppress(ChildProcessError):
        code = os.waitstatus_to_exitcode(os.waitpid(cli, 0)[1])
    os._exit(SUPERSEDED_EXIT if superseded.is_set() else code if code >= 0 else 128 - code)


def _follow_upgrade(cli: int) -> None:
    """The CLI runs on as our child. The keys' signals stay blocked until the new release has its handlers."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _KEYS)
    release.follow(**{_RUNNING_CLI: str(cli)})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _KEYS)


def main(state_dir: str, unit: str, cli: str, prompt: str, launch_json: str) -> int:
    state, launch = StateDir(state_dir), loads(Launch, launch_json)
    pane, desired = Pane(state, unit, cli), applied.require(state)
    declared = desired.unit(unit) or Unit(unit)
    project = desired.projects.get(declared.project or "")
    # Keys at the terminal are meant for the CLI. A handler, unlike ignoring, is not inherited.
    for number in _KEYS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _KEYS)
    running = int(os.environ.pop(_RUNNING_CLI, 0))
    child = running or _start_cli(state, pane, launch, project.verify if project else (), prompt)
    superseded = threading.Event()
    waiter = threading.Thread(target=_end_with, args=(child, superseded), daemon=True)
    waiter.start()
    if not running:
        # The listener's lines would be drawn over the CLI's screen, and in the unit's log they would look like drawing.
        with open(f"{state.unit(unit)}/companion.log", "w") as log:
            os.dup2(log.fileno(), 2)
        _await(pane, {Sight.EMPTY, Sight.DRAFT, *([Sight.BUSY] if prompt else [])})
    doorman = Doorman(pane, declared.supervision.grace)
    Listener(state, unit, launch, partial(NudgedTurn, pane), doorman.hold_off).run(partial(_follow_upgrade, child))
    superseded.set()
    _await(pane, set(Sight) - {Sight.BUSY})
    os.kill(child, signal.SIGTERM)
    waiter.join(declared.supervision.stop_timeout)
    return SUPERSEDED_EXIT


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
