"""How a unit stands, before any question of what to do about it."""

from reconciler.core import failures
from reconciler.core.frozen import replace
from reconciler.core.model import Mode, Unit
from reconciler.core.observed import Activity, Run, Sighting
from reconciler.core.reasons import Reason, State
from reconciler.core.report import Verdict
from reconciler.core.text import span


def of_live(unit: Unit, seen: Sighting, run: Run, now: float) -> Verdict:
    presence = seen.presence
    activity = Activity.BUSY if run.mode is Mode.ONCE else presence.activity if presence else None

    def verdict(
        state: State, reason: Reason | None, message: str, fix: str = "", again: float | None = None
    ) -> Verdict:
        return Verdict(
            unit.id,
            state,
            reason=reason,
            message=message,
            fix=fix,
            pid=run.pid or None,
            owned=True,
            activity=activity,
            handle=seen.handle,
            again=again,
        )

    def failing(state: State, message: str, fix: str = "") -> Verdict:
        restart = f"Read `fleet logs {unit.id}`, then `fleet apply --restart {unit.id}`."
        return verdict(state, Reason(state), message, fix or restart, again=now + 5)

    if run.leftovers:
        return failing(
            State.UNCOVERED, f"it has ended, and left pid {run.leftovers[0][0]} behind", "Run `fleet apply`."
        )
    if not run.pid and run.born:
        return failing(State.UNCOVERED, "it has ended, and its keeper is stopping what it left", "Run `fleet apply`.")
    if not run.pid:
        return verdict(State.STARTING, None, "its keeper is starting it", again=now + 0.05)
    if seen.suspended:
        return suspended(verdict(State.STALLED, None, "", again=now + 5))
    if presence and presence.state and presence.problem:
        problem = presence.problem
        return verdict(presence.state, problem.reason, problem.message, problem.fix, again=now + 5)
    listeners = seen.own_listeners + seen.other_listeners
    if len(listeners) > 1:
        return failing(State.DOUBLED, _doubled(listeners), "Stop the extra one; fleet signals only what it started.")
    if seen.other_listeners:
        message = f"pid {listeners[0]} is listening, but is no part of its run (pid {run.pid})"
        return verdict(State.COVERED, Reason.NOT_OURS, message)
    if listeners or (presence and presence.listening and not unit.supervision.listens):
        doing = f", {presence.activity} {presence.detail}".rstrip() if presence else ""
        return verdict(State.COVERED, None, f"pid {listeners[0] if listeners else run.pid} is listening{doing}")
    if not presence and not unit.supervision.listens:
        return verdict(State.COVERED, None, f"pid {run.pid} is running")
    if seen.heard or (presence and presence.heard):
        return failing(State.TAIL_DOWN, f"pid {run.pid} lives, but has stopped listening")
    waited, grace = now - run.started, unit.supervision.grace
    if waited < grace:
        again = min(now + min(max(waited / 2, 0.1), 5), run.started + grace)
        return verdict(State.STARTING, None, f"pid {run.pid} is not listening yet", again=again)
    return failing(State.STALLED, f"pid {run.pid} has not listened within {span(grace)}")


def suspended(running: Verdict) -> Verdict:
    message, fix = f"pid {running.pid} is suspended", f"Continue it with `kill -CONT {running.pid}`."
    return replace(running, state=State.STALLED, reason=Reason.STALLED, message=message, fix=fix)


def of_absent(unit: Unit, seen: Sighting, now: float) -> Verdict:
    def failing(state: State, message: str, fix: str, again: float | None = None) -> Verdict:
        return Verdict(unit.id, state, reason=Reason(state), message=message, fix=fix, again=again)

    strangers = seen.other_listeners
    if len(strangers) > 1:
        return failing(State.DOUBLED, _doubled(strangers), "Stop the extra one; fleet started neither.", now + 5)
    if strangers:
        message = f"pid {strangers[0]} is listening; fleet did not start it"
        return Verdict(unit.id, State.COVERED, reason=Reason.NOT_OURS, message=message, pid=strangers[0])
    run = seen.run
    if failures.is_superseded(seen):
        message = "it exited with code 75: another listener took its place"
        return failing(State.SUPERSEDED, message, f"To take it back, run `fleet reset {unit.id}`.")
    failed = failures.count(seen, unit.digest)
    if run and failed >= unit.supervision.limit:
        fix = f"Read `fleet logs {unit.id}`. Then change its declaration, or run `fleet reset {unit.id}`."
        return failing(State.CRASH_LOOP, f"it failed {failed} times in a row, and last {run.exit}", fix)
    if seen.held:
        return failing(State.HELD, "stopped by `fleet down`", "Run `fleet apply` to start it.")
    if run and (due := failures.next_try(run, failed, unit.supervision)) > now:
        message = f"it {run.exit}; failure {failed} of {unit.supervision.limit}, next try in {span(due - now)}"
        return failing(State.BACKOFF, message, "`fleet watch` starts it then, and `fleet apply` at once.", due)
    return failing(State.UNCOVERED, f"not running; it {run.exit}" if run else "not running", "Run `fleet apply`.")


def _doubled(listeners: tuple[int, ...]) -> str:
    return f"{len(listeners)} listeners: pids {', '.join(map(str, sorted(listeners)))}"
