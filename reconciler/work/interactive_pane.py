"""What an interactive CLI is doing, from its hooks first and its screen second.

Hooks are exact but incomplete: Codex runs none for us, none fires before a start-up dialog, and none fires when the
owner interrupts a turn. So a hook's "busy" holds for as long as the terminal keeps drawing, as a working CLI's does.
"""

import os
import shlex
import time
from contextlib import suppress

from reconciler import agents
from reconciler.agents import screen
from reconciler.agents.results import Outcome
from reconciler.agents.screen import Dialog, Phase, Screen, Sight
from reconciler.backends.tmux import TmuxBackend
from reconciler.core.frozen import Frozen, replace
from reconciler.host.state import StateDir

_STILL = {Phase.BUSY: 3.0, Phase.ASKING: 3.0, None: 1.0}
"""For how many seconds the terminal must have drawn nothing before a prompt on it counts as idle."""


class Look(Frozen):
    screen: Screen
    still: float
    """Seconds since the terminal last drew anything."""
    outcome: Outcome
    """How the latest turn ended, or what it is retrying."""
    phase: Phase | None

    @property
    def at_prompt(self) -> bool:
        return self.screen.sight in (Sight.EMPTY, Sight.DRAFT)


class Pane:
    def __init__(self, state: StateDir, unit: str, cli: str) -> None:
        self.unit, self.agent, self.tmux = unit, agents.get(cli), TmuxBackend(state)
        self._phase_file, self._log = f"{state.unit(unit)}/phase", state.log(unit)

    def report(self, phase: Phase) -> str:
        """A hook's input holds prompts and tool output, which are not ours to keep."""
        return f"cat >/dev/null; printf {phase} >{shlex.quote(self._phase_file)}"

    def forget_phase(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._phase_file)

    def look(self) -> Look:
        """Raises BackendError when tmux does not answer."""
        phase, seen = self._phase(), screen.read(self.agent.markers, self.tmux.capture(self.unit))
        still = self._still()
        if seen.sight is Sight.UNKNOWN and phase is Phase.ASKING:
            seen = Screen(Sight.DIALOG, dialog=Dialog.PERMISSION)
        elif seen.sight is Sight.UNKNOWN and phase is Phase.BUSY:
            seen = Screen(Sight.BUSY)
        elif seen.sight in (Sight.EMPTY, Sight.DRAFT) and still < _STILL.get(phase, 0):
            seen = replace(seen, sight=Sight.BUSY)
        if phase is Phase.IDLE and self.agent.hooks_tell_failure:
            seen = replace(seen, complaint="")  # It was the agent, quoting an error.
        failed = seen.complaint or phase is Phase.FAILED
        return Look(seen, still, self.agent.classify([seen.complaint])[0] if failed else Outcome.OK, phase)

    def _phase(self) -> Phase | None:
        try:
            with open(self._phase_file, encoding="utf-8") as reported:
                return Phase(reported.read())
        except OSError, ValueError:
            return None

    def _still(self) -> float:
        """All that the terminal draws is copied to the unit's log."""
        try:
            return abs(time.time() - os.stat(self._log).st_mtime)
        except OSError:
            return float("inf")
