"""From a unit to the exact program, environment and order that its keeper gets."""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property

from reconciler import agents
from reconciler.control.loading import Fleet
from reconciler.core import failures, masking, names
from reconciler.core.codec import dumps
from reconciler.core.model import SECRET_PREFIX, Kind, Mode, Unit
from reconciler.core.observed import Run, Sighting
from reconciler.core.reasons import FleetError, Reason
from reconciler.host import keys, records
from reconciler.host.environment import base_environment, is_public, session_variables
from reconciler.host.limits import OPEN_FILES
from reconciler.host.state import StateDir, write_atomically, writing
from reconciler.keeper import files, tree
from reconciler.keeper.order import Order
lazy from reconciler.host.programs import own_program
lazy from reconciler.work import interactive, push_guard
lazy from reconciler.work.briefs import compose

_EXITS_KEPT = 5
_OWN_PROGRAMS = {Mode.WAKE: "reconciler.work.listener", Mode.ONCE: "reconciler.work.worker"}


class Launcher:
    """Holds what the starts of one declaration share. Methods raise FleetError for a unit that cannot start."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._state = fleet, fleet.state
        self._found: dict[tuple[str, str], str] = {}
        self._as_bytes = cache(os.fsencode)

    @cached_property
    def _base(self) -> dict[str, str]:
        return base_environment()

    def environment(self, unit: Unit) -> dict[str, str]:
        launch = unit.launch
        dispatcher = unit.kind is Kind.DISPATCHER
        env = self._base | (session_variables() if dispatcher else {})  # It runs the workers' backends.
        for cli in self._worker_clis() if dispatcher else filter(None, [launch.cli]):
            env |= agents.variables(cli, os.environ)
        # The dispatcher only carries its variables. One that is missing refuses the worker that needs it.
        if not dispatcher and (missing := [name for name in launch.pass_env if name not in os.environ]):
            fix = "Set it where `fleet apply` or `fleet watch` runs, or take it out of `pass_env`."
            raise FleetError(Reason.ENV_MISSING, f"{', '.join(missing)} is not set here", fix)
        env |= {name: os.environ[name] for name in launch.pass_env if name in os.environ}
        of_servers = [(SECRET_PREFIX + digest, digest) for server in launch.mcp for _, digest in server.env]
        for name, digest in (*launch.env, *of_servers):
            if (value := self._fleet.secrets().get(digest)) is None:
                raise FleetError(Reason.ENV_MISSING, f"the value of {name} is not at hand", "Run `fleet apply` again.")
            env[name] = value
        return env | {
            "PATH": f"{self._state.file('bin')}{os.pathsep}{env['PATH']}",
            "FLEET_NAME": self._state.name,
            "FLEET_UNIT": unit.id,
            "FLEET_STATE_DIR": os.path.dirname(self._state.path),
        }

    def directory(self, unit: Unit) -> str:
        return unit.launch.cwd or self._state.unit(unit.id)

    def find(self, program: str, path: str, directory: str) -> str:
        """Where a program is on the unit's own PATH."""
        if found := self._found.get((program, path)):
            return found
        places = [program] if "/" in program else [f"{folder or '.'}/{program}" for folder in path.split(os.pathsep)]
        for place in places:
            found = os.path.join(directory, place)
            if found == self._state.file("bin/fleet") or (os.access(found, os.X_OK) and os.path.isfile(found)):
                if found == place:
                    self._found[program, path] = found
                return found
        if "/" not in program:
            hint = " A list is argv: give each word as an item of its own." if " " in program else ""
            raise FleetError(
                Reason.COMMAND_NOT_FOUND, f"{program} is not on PATH", f"Install it, or give its path.{hint}"
            )
        if os.path.isfile(os.path.join(directory, program)):
            raise FleetError(
                Reason.COMMAND_NOT_FOUND, f"{program} is not executable", f"Run `chmod +x {shlex.quote(program)}`."
            )
        raise FleetError(Reason.COMMAND_NOT_FOUND, f"{program} does not exist", "Put it there, or correct the path.")

    def order(self, unit: Unit, seen: Sighting) -> Order:
        """Also writes what the unit expects to find: its brief, and `fleet` on its PATH."""
        state, launch, last = self._state, unit.launch, seen.run
        run = Run(
            id=os.urandom(8).hex(),
            digest=unit.digest,
            kind=unit.kind,
            mode=launch.mode,
            backend=launch.backend,
            failures=failures.count(seen, unit.digest),
            stop_timeout=unit.supervision.stop_timeout,
            busy=unit.supervision.busy,
            earlier=(*last.earlier, last.exit)[-_EXITS_KEPT:] if last and last.exit else (),
        )
        self._furnish(unit)
        argv, extra = self._program(unit)
        env = {**self.environment(unit), **extra, "FLEET_RUN": run.id}
        directory, as_bytes = self.directory(unit), self._as_bytes
        return Order(
            home=state.path,
            unit=unit.id,
            run=run.id,
            title=tree.entitle(state.path, unit.id, run.id, run.digest, run.kind, run.mode, run.backend),
            folder=state.unit(unit.id),
            record=state.record(unit.id),
            draft=state.draft(unit.id),
            log=state.log(unit.id),
            hold=records.mark_path(state, self._held_with(unit), records.Mark.HELD),
            previous=seen.record,
            previous_damaged=seen.damaged,
            head=records.head(run),
            launch=records.launch_line(launch, self._traces(unit, env)),
            program=as_bytes(self.find(argv[0], env["PATH"], directory)),
            argv=list(map(as_bytes, argv)),
            env={as_bytes(name): as_bytes(value) for name, value in env.items()},
            cwd=directory,
            stop_timeout=run.stop_timeout,
            # What the dispatcher starts, such as a tmux server for workers, has to outlive it.
            adopts=unit.kind is not Kind.DISPATCHER,
            open_files=OPEN_FILES,
        )

    def _traces(self, unit: Unit, env: Mapping[str, str]) -> masking.Traces:
        declared = {*dict(unit.launch.env), *unit.launch.pass_env}
        values = [value for name, value in env.items() if name in declared or not is_public(name)]
        return masking.traces(values, self._key) if values else {}

    @cached_property
    def _key(self) -> bytes:
        return keys.current(self._state)

    @staticmethod
    def _held_with(unit: Unit) -> str:
        return names.workers_of(unit.project) if unit.kind is Kind.WORKER and unit.project else unit.id

    def _program(self, unit: Unit) -> tuple[tuple[str, ...], Mapping[str, str]]:
        state, mode = self._state, unit.launch.mode
        if mode is Mode.SERVICE and unit.kind is not Kind.DISPATCHER:
            return tuple(unit.launch.command), self._guard
        if unit.kind is Kind.DISPATCHER:
            return own_program("reconciler.control.dispatcher", state.path), {}
        if mode is Mode.INTERACTIVE:
            argv, extra = interactive.program(state, unit)
            return tuple(argv), {**self._guard, **extra}
        return own_program(_OWN_PROGRAMS[mode], state.path, unit.id, dumps(unit.launch)), self._guard

    def _furnish(self, unit: Unit) -> None:
        state, launch = self._state, unit.launch
        _ = self._state_is_ready
        brief = names.brief_path(state.path, unit.id)
        wanted = launch.mode is not Mode.SERVICE or launch.brief or any(brief in word for word in launch.command)
        with writing(folder := state.unit(unit.id)), suppress(FileExistsError):
            os.mkdir(folder)
        if wanted:
            write_atomically(brief, compose(self._fleet.desired, unit).encode())

    @cached_property
    def _guard(self) -> dict[str, str]:
        return push_guard.environment(self._state)

    @cached_property
    def _state_is_ready(self) -> None:
        self._state.create()
        install_shim(self._state)

    def _worker_clis(self) -> set[str]:
        kinds = (kind for workforce in self._fleet.desired.workforces for kind in workforce.values())
        return {kind.launch.cli for kind in kinds if kind.launch.cli}


def install_shim(state: StateDir) -> None:
    """Our own directory of programs would also put its `python` ahead of the unit's. So `fleet` gets one to itself."""
    script = (
        f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} -E -P \"$0\" \"$@\" # '''\n"
        "from reconciler.cli.app import main\n\nmain()\n"
    ).encode()
    path = state.file("bin/fleet")
    with writing(path):
        if files.read(path) != script:
            os.makedirs(state.file("bin"), exist_ok=True)
            write_atomically(path, script, mode=0o700)
