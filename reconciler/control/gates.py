"""Asking a running unit whether it is idle, without ever blocking the caller."""

import os
import subprocess
import time
from typing import ClassVar

from reconciler.control.launching import Launcher
from reconciler.control.loading import Fleet
from reconciler.control.observe import presence
from reconciler.core.model import Launch, Mode, Unit
from reconciler.core.observed import Activity, Sighting
from reconciler.core.reasons import FleetError, Reason
from reconciler.host import programs, records, turns
from reconciler.host.table import Table
from reconciler.keeper import tree

BUSY_TIMEOUT = 10.0
_AT_ONCE = 32
_PAUSE = 0.25

Answer = tuple[Activity, str]
"""With a few words on what it is busy with, or on why that is unknown."""
_IDLE: Answer = (Activity.IDLE, "")


class Gate:
    """Once it has said idle, a `wake` unit stays idle until `close`. So a stop cannot land in a turn."""

    _probes: ClassVar[int] = 0

    def __init__(self, fleet: Fleet, name: str, unit: Unit | None, seen: Sighting, patience: float = 0.0) -> None:
        assert seen.run is not None
        self._fleet, self._name, self._run, self._record = fleet, name, seen.run, seen.record
        self._unit = unit if unit and not unit.absence else None
        declared = unit.supervision.busy if unit else ()
        self._command = declared if self._unit else declared or self._run.busy
        self._lost = seen.damaged and not self._unit and not declared
        self._patient_until = time.monotonic() + patience
        self._due = 0.0
        self._probe: subprocess.Popen[bytes] | None = None
        self._probe_deadline = 0.0
        self._drain: int | None = None
        self._idle: int | None = None

    def poll(self) -> Answer | None:
        """None until the unit is idle, or is not and the patience has run out."""
        now = time.monotonic()
        if now < self._due:
            return None
        try:
            answer = self._ask(now)
        except (OSError, FleetError) as error:
            answer = (Activity.UNKNOWN, f"its check could not run: {error}")
        if answer and answer[0] is not Activity.IDLE and now < self._patient_until:
            self._due = now + _PAUSE
            return None
        return answer

    def close(self) -> None:
        if self._probe:
            self._end_probe(self._probe)
        for descriptor in (self._drain, self._idle):
            if descriptor is not None:
                os.close(descriptor)
        self._drain = self._idle = None

    def _ask(self, now: float) -> Answer | None:
        run, state = self._run, self._fleet.state
        if not tree.is_alive(run.pid, run.born):
            return _IDLE
        if run.mode is Mode.ONCE:
            return Activity.BUSY, "with its item"
        if self._lost:
            return Activity.UNKNOWN, "its record, which holds its check, is damaged"
        takes_turns = run.mode is not Mode.SERVICE
        if takes_turns and self._drain is None and now < self._patient_until:
            self._drain = turns.hold_drain(state, self._name)
        if self._command and (said := self._ask_command(now)) != _IDLE:
            return said
        if not takes_turns:
            return _IDLE
        if (idle := turns.hold_idle(state, self._name)) is None:
            return Activity.BUSY, turns.announced(state, self._name, run.id).detail
        self._idle = idle
        # Between our turns, the owner may be talking to an interactive agent.
        asks_screen = run.mode is Mode.INTERACTIVE and not self._command
        found = presence(state, self._name, run, Table(state.path)) if asks_screen else None
        if found is None or found.activity is Activity.IDLE:
            return _IDLE
        os.close(idle)
        self._idle = None
        return found.activity, found.detail

    def _ask_command(self, now: float) -> Answer | None:
        if self._probe is None:
            if Gate._probes < _AT_ONCE:
                self._probe, self._probe_deadline = self._start_probe(), now + BUSY_TIMEOUT
                Gate._probes += 1
            return None
        code = self._probe.poll()
        if code is None and now < self._probe_deadline:
            return None
        self._end_probe(self._probe)
        if code is None:
            return Activity.UNKNOWN, f"its `busy` command gave no answer within {BUSY_TIMEOUT:g}s"
        return {0: (Activity.BUSY, ""), 1: _IDLE}.get(
            code, (Activity.UNKNOWN, f"its `busy` command exited with {code}")
        )

    def _start_probe(self) -> subprocess.Popen[bytes]:
        """The check is about the run as it is, so it gets that run's directory and, where it can, its variables."""
        launch = records.launch(self._record)
        directory = (launch and launch.cwd) or self._fleet.state.unit(self._name)
        return programs.start(
            self._command,
            cwd=directory,
            env=self._environment(launch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def _environment(self, launch: Launch | None) -> dict[str, str]:
        if "FLEET_UNIT" in (running := Table.environment(self._run.pid)):
            return running
        if self._unit:
            return Launcher(self._fleet).environment(self._unit)
        if launch is None or launch.env or launch.pass_env:
            raise FleetError(Reason.ENV_MISSING, "the unit's variables can no longer be read")
        return Launcher(self._fleet).environment(Unit(self._name))

    def _end_probe(self, probe: subprocess.Popen[bytes]) -> None:
        if probe.returncode is None:
            programs.kill_group(probe)
        self._probe = None
        Gate._probes -= 1
