"""`watch`: the pass, made again whenever something happens. It holds no unit, so killing it harms none."""

import gc
import os
import queue
import select
import threading
import time
from collections.abc import Collection
from typing import NoReturn, Protocol

from reconciler.backends.process import warm_up
from reconciler.control import acting, ownership, passes, upkeep
from reconciler.control.executor import Executor, Outcome
from reconciler.control.in_force import InForce
from reconciler.control.loading import Fleet
from reconciler.control.locate import require_owner
from reconciler.control.looking import Look, look
from reconciler.core import planner
from reconciler.core.frozen import replace
from reconciler.core.model import Kind, Mode
from reconciler.core.observed import Sighting
from reconciler.core.reasons import Action, Diagnostic, FleetError, Reason, Severity, State
from reconciler.core.report import ACTIONS, Request, Verdict
from reconciler.host import records, release, sources
from reconciler.host.exits import ExitWatch
from reconciler.host.locks import try_lock
from reconciler.host.state import writing
from reconciler.keeper import system
from reconciler.store import doorbell

Update = Fleet | tuple[Diagnostic, ...]
"""A new declaration, or why there is none."""
_POLL = 1.0
_STOPPING = (Action.STOP, Action.RESTART)


class Publish(Protocol):
    def __call__(self, update: Update, settled: bool = True) -> None: ...


class Source(Protocol):
    def first(self) -> Fleet: ...

    def follow(self, publish: Publish) -> None:
        """Runs for ever, on a thread of its own."""


class Audience(Protocol):
    def declaration(self, fleet: Fleet, first: bool) -> None: ...

    def unit(self, verdict: Verdict) -> None: ...

    def trouble(self, diagnostics: tuple[Diagnostic, ...], kept: bool) -> None:
        """With `kept`, they are why the last good declaration stays in force."""


def watch(source: Source, request: Request, audience: Audience, settled: bool) -> NoReturn:
    """`settled` says whether the first declaration can be trusted to be whole."""
    fleet = source.first()
    require_owner(fleet.state)
    ownership.check(fleet, request.adopt)
    passes.check_names(fleet, request)
    fleet.state.create()
    with writing(fleet.state.path):
        lock = try_lock(ownership.watcher_lock(fleet.state))
        for _ in range(10 if lock is None else 0):  # Another command may just be probing it.
            time.sleep(0.01)
            lock = lock or try_lock(ownership.watcher_lock(fleet.state))
    if lock is None:
        message = f"another `fleet watch` already runs for fleet {fleet.state.name}"
        raise FleetError(Reason.ALREADY_WATCHED, message, "Use that one, or stop it first. Its units keep running.")
    fleet = ownership.take(fleet, adopt=True)
    _Watcher(fleet, replace(request, unattended=True, adopt=False, settled=settled), audience).run(source, lock)


def full_pass_period(units: int) -> float:
    """Seconds between the passes that nothing prompts. They are only a safety net, so they share one budget of CPU."""
    return max(60, 0.3 * units)


class _Watcher:
    def __init__(self, fleet: Fleet, request: Request, audience: Audience) -> None:
        self._in_force, self._request, self._audience = InForce(fleet, request.settled), request, audience
        self._executor = Executor()
        self._exits = ExitWatch()
        self._bell = doorbell.Bell(fleet.state, passes.WATCHER)
        self._updates: queue.SimpleQueue[tuple[Update | BaseException, bool]] = queue.SimpleQueue()
        self._news, self._announce = os.pipe()
        self._due: dict[str, float] = {}
        self._full_pass_due = 0.0
        self._put_off: dict[str, tuple[float, int, Verdict]] = {}
        """Units whose action was just tried in vain: until when, how often, and what came of it."""
        self._started: dict[str, Verdict] = {}
        self._told: dict[str, tuple[object, ...]] = {}
        self._trouble: dict[str, tuple[Diagnostic, ...]] = {}

    @property
    def _fleet(self) -> Fleet:
        return self._in_force.fleet

    def run(self, source: Source, lock: int) -> NoReturn:
        self._audience.declaration(self._fleet, first=True)
        self._complain("source", self._fleet.errors)
        self._complain("warnings", self._fleet.desired.warnings)
        warm_up(self._fleet.state)
        threading.Thread(target=self._follow, args=(source,), daemon=True).start()
        poller = select.poll()
        for descriptor in (self._exits.fileno(), self._bell.fileno(), self._news):
            poller.register(descriptor, select.POLLIN)
        while True:
            ready = {descriptor for descriptor, _ in poller.poll(self._sleep() * 1000)}
            if not self._executor.active:
                release.follow()
                if os.fstat(lock).st_nlink == 0:  # The state directory was removed, and our bell with it.
                    release.start_afresh()
            if not self._still_ours():
                raise FleetError(
                    Reason.FLEET_OWNED_ELSEWHERE, "another source has adopted this fleet", "Watch that one."
                )
            self._guarded_turn(ready)

    def _turn(self, ready: set[int]) -> None:
        now = time.monotonic()
        names = self._take_exits(now) | {name for name, moment in self._due.items() if moment <= now}
        if self._bell.fileno() in ready:
            self._bell.clear()
            self._put_off.clear()
            self._full_pass_due = now
        if self._news in ready:
            os.read(self._news, 4096)
            names |= self._take_updates()
        # What is known to need attention comes first; a full pass can take a hundred times as long.
        if names:
            self._pass(names)
            self._advance()
        if full := self._full_pass_due <= time.monotonic():
            self._pass(None)
            self._full_pass_due = time.monotonic() + full_pass_period(len(self._fleet.desired.units))
        self._advance()
        self._in_force.store()
        if full:
            gc.collect(1)  # DeepDiff leaves cycles, and the command line makes collections too rare for a long life.

    def _take_exits(self, now: float) -> set[str]:
        """The units that need a look at once. Those that `down` is stopping can wait, and leave it the processor."""
        ended = self._exits.ended()
        held = {name for name in ended if records.is_held(self._fleet.state, name)}
        self._due |= dict.fromkeys(held, int(now) + 2)  # On a whole second, so that they share one look.
        if held and held == ended:
            time.sleep(0.02)  # More are about to end.
        return ended - held

    def _guarded_turn(self, ready: set[int]) -> None:
        """A full disk or a lack of descriptors is told once, and tried again."""
        try:
            self._turn(ready)
            self._complain("pass", ())
            return
        except BrokenPipeError:
            raise
        except FleetError as error:
            self._complain("pass", error.diagnostics)
        except OSError as error:
            self._complain(
                "pass", (Diagnostic(Severity.ERROR, Reason.CANNOT_OBSERVE, str(error), "It is tried again."),)
            )
        self._full_pass_due = time.monotonic() + 2
        time.sleep(0.1)

    def _still_ours(self) -> bool:
        try:
            owner = sources.owner(self._fleet.state)
        except FleetError as error:
            if error.problem.reason is not Reason.CANNOT_OBSERVE:
                raise
            return True
        return owner is None or sources.same_source(owner.source, self._fleet.source)

    def _sleep(self) -> float:
        due = min(self._full_pass_due, min(self._due.values(), default=self._full_pass_due))
        sleep = max(due - time.monotonic(), 0)
        return min(sleep, self._executor.pause) if self._executor.active else sleep

    def _follow(self, source: Source) -> None:
        def publish(update: Update | BaseException, settled: bool = True) -> None:
            self._updates.put((update, settled))
            os.write(self._announce, b"!")

        try:
            source.follow(publish)
        except BaseException as error:  # A watcher that has gone deaf must not look as if it were watching.
            publish(error)

    def _take_updates(self) -> set[str]:
        """Returns the units that are new, changed or removed."""
        before = self._fleet
        while not self._updates.empty():
            update, settled = self._updates.get()
            if isinstance(update, BaseException):
                raise RuntimeError("the source of the declaration failed") from update
            errors = self._accept(update, settled) if isinstance(update, Fleet) else update
            if errors:
                self._in_force.reject()
            self._complain("source", errors)
        self._full_pass_due = 0.0
        if self._fleet is before:
            return set()
        self._executor.withdraw()
        self._put_off.clear()
        old, new = ({(unit.id, unit.digest) for unit in fleet.desired.units} for fleet in (before, self._fleet))
        return {name for name, _ in old ^ new}

    def _accept(self, fleet: Fleet, settled: bool) -> tuple[Diagnostic, ...]:
        """Returns why it was not accepted."""
        old, mended = self._fleet, self._in_force.rejected
        try:
            self._in_force.accept(fleet, settled)
        except FleetError as error:
            return error.diagnostics
        if mended or (fleet.inputs, fleet.desired.revision) != (old.inputs, old.desired.revision):
            self._audience.declaration(fleet, first=False)
            self._complain("warnings", fleet.desired.warnings)
        return ()

    def _pass(self, names: Collection[str] | None) -> None:
        fleet, active = self._fleet, self._executor.active
        if names is not None and self._request.prune:
            # Whether a removal is a mass removal can be judged only over all the orphans.
            declared = {unit.id for unit in fleet.desired.units}
            if not declared.issuperset(names):
                names = {*names, *(name for name, told in self._told.items() if State.ORPHAN in told)}
        new = tuple(set(names) - self._told.keys()) if names and self._told else ()
        found = look(fleet, replace(self._request, settled=self._in_force.settled, new=new), only=names)
        for name in {*self._due, *self._told} if names is None else names:
            self._due.pop(name, None)
        verdicts = [self._unless_put_off(verdict) for verdict in found.verdicts if verdict.unit not in active]
        behind = any(verdict.action in _STOPPING for verdict in verdicts) and self._in_force.is_behind()
        verdicts = [self._unless_too_soon(verdict, found, behind) for verdict in verdicts]
        # A restart is not begun while nothing can be written, as its start would fail after its stop.
        if any(verdict.action is Action.RESTART or self._reads_applied(found, verdict) for verdict in verdicts):
            self._in_force.store(needed=True)
        self._executor.submit(fleet, verdicts, found.units, found.observed.units)
        upkeep.tidy(fleet.state, found, self._in_force.settled)
        standing = [verdict for verdict in verdicts if verdict.action not in ACTIONS]
        for verdict in standing:
            self._keep_an_eye_on(verdict, found.observed.units.get(verdict.unit))
        acted = [told for verdict in verdicts if (told := self._tell(verdict))]
        for name in (
            (self._told.keys() if names is None else set(names)) - {v.unit for v in found.verdicts} - active.keys()
        ):
            self._told.pop(name, None)
            self._exits.watch(name, ())
        upkeep.tell(fleet, acted, standing)

    @staticmethod
    def _reads_applied(found: Look, verdict: Verdict) -> bool:
        unit = found.units.get(verdict.unit)
        ours = unit is not None and (unit.launch.mode is not Mode.SERVICE or unit.kind is Kind.DISPATCHER)
        return ours and verdict.action is Action.START

    def _unless_too_soon(self, verdict: Verdict, found: Look, behind: bool) -> Verdict:
        now = time.monotonic()
        if behind and verdict.action in _STOPPING:
            return replace(planner.unsettled(verdict), again=now + _POLL)
        if verdict.action is Action.START and records.is_being_restarted(self._fleet.state, verdict.unit):
            # That command starts it with its own variables, and reports on it.
            return replace(verdict, action=Action.WAIT, message="another command is restarting it", again=now + 0.05)
        return self._in_force.unless_cut_short(verdict, found.units.get(verdict.unit))

    def _unless_put_off(self, verdict: Verdict) -> Verdict:
        if verdict.action not in ACTIONS:
            self._put_off.pop(verdict.unit, None)
        elif entry := self._put_off.get(verdict.unit):
            until, _, outcome = entry
            if until > time.monotonic() and outcome.pid == verdict.pid:
                return replace(outcome, again=until)
        return verdict

    def _keep_an_eye_on(self, verdict: Verdict, seen: Sighting | None) -> None:
        processes = []
        again = verdict.again
        if seen:
            if run := seen.live:
                processes.append(run.outermost)
            for pid in (*seen.own_listeners, *seen.other_listeners):
                processes.append((pid, found[1] if (found := system.stat(pid)) else 0))
        if not self._exits.watch(verdict.unit, processes):
            gone = any(not system.stat(pid) for pid, _ in processes if pid)
            again = min(again or float("inf"), time.monotonic() + (0.01 if gone else _POLL))
        if again is not None:
            # Rounded up, so that many units that each want a look share one.
            tick = 1.0 if again - time.monotonic() > 2 else 0.05
            self._due[verdict.unit] = (again // tick + 1) * tick

    def _advance(self) -> None:
        outcomes = self._executor.step()
        done = [verdict for outcome in outcomes if (verdict := self._conclude(outcome))]
        if outcomes:
            upkeep.tell(self._fleet, done, ())

    def _conclude(self, outcome: Outcome) -> Verdict | None:
        """Returns the verdict if it is for the history. A start is told after the next look, which finds its pid."""
        verdict, now = outcome.verdict, time.monotonic()
        self._due[verdict.unit] = now
        if verdict.action in (Action.WAIT, Action.REFUSE):
            _, tries, last = self._put_off.get(verdict.unit, (0.0, 0, None))
            if busy := verdict.action is Action.WAIT:
                verdict = replace(verdict, fix="The change goes ahead once it is idle.")
            pause = 1 + len(self._put_off) / 100 if busy else min(2.0 ** min(tries, 10), 300)
            self._put_off[verdict.unit] = (now + pause, 0 if busy else tries + 1, verdict)
            return None if busy or (last and last.message == verdict.message) else verdict
        self._put_off.pop(verdict.unit, None)
        if verdict.action is Action.STOP:
            verdict = acting.stopped(verdict, self._fleet.desired.unit(verdict.unit), self._request)
            self._told[verdict.unit] = (verdict.state, Action.NONE, None, None)
            self._audience.unit(verdict)
            return verdict
        if verdict.action in ACTIONS:
            self._started[verdict.unit] = verdict
        return None

    def _tell(self, verdict: Verdict) -> Verdict | None:
        """One line for each change. Returns the verdict if it tells of a start."""
        facts = (verdict.state, verdict.action, verdict.reason, verdict.pid)
        if planned := self._started.pop(verdict.unit, None):
            ended = verdict.pid is None
            told = planned if ended else acting.started(planned, verdict)
            self._audience.unit(told)
            self._told[verdict.unit] = () if ended or verdict.failing else facts
            self._tell(verdict)
            return told
        known = self._told.get(verdict.unit)
        if verdict.action not in ACTIONS and facts != known:
            self._told[verdict.unit] = facts
            if known is not None or verdict.failing or verdict.reason:
                self._audience.unit(verdict)
        return None

    def _complain(self, about: str, diagnostics: tuple[Diagnostic, ...]) -> None:
        if diagnostics and diagnostics != self._trouble.get(about):
            self._audience.trouble(diagnostics, kept=about == "source")
        self._trouble[about] = diagnostics
