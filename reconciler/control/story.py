"""Why one unit is as it is: what decided its settings, what was seen of it, how it last ended, and what comes next."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from reconciler.control import journal, passes
from reconciler.control.glance import Glance
from reconciler.control.loading import Fleet
from reconciler.control.looking import last_output
from reconciler.core.explanations import EXPLANATIONS
from reconciler.core.frozen import asdict, replace
from reconciler.core.model import Kind, Unit
from reconciler.core.names import item_of
from reconciler.core.observed import Exit, Sighting
from reconciler.core.reasons import Action, FleetError, Reason, State, UsageError
from reconciler.core.report import SCHEMA, Verdict, diagnostic_json, verdict_json
from reconciler.core.text import counted, plain, span
from reconciler.host import records
from reconciler.keeper import files
lazy from reconciler.backends.tmux import TmuxBackend

Json = dict[str, Any]

DEEDS = 5


def tell(looked: Glance, name: str) -> Json:
    fleet = looked.fleet
    verdicts = {verdict.unit: verdict for verdict in looked.status.units}
    name = name if name in verdicts else _named(fleet, name)
    item = item_of(name)
    ended = "its worker has ended" if item else "it is not declared, and no longer runs"
    verdict = verdicts.get(name) or Verdict(name, State.STOPPED, message=ended)
    explained = name in verdicts and not (item and verdict.state is State.COVERED)
    declared = fleet.desired.unit(name)
    seen = looked.observed.units.get(name) or Sighting()
    if not seen.run and not declared:
        record = files.read(f"{fleet.state.unit(name)}/last-run")
        seen = replace(seen, run=records.parse(record), record=record)
    deeds = []
    with suppress(FleetError):  # A broken database is among the diagnostics, and must not hide the rest.
        deeds = journal.read(fleet.state, name, limit=DEEDS)
    endings = (*seen.run.earlier, seen.run.exit) if seen.run else ()
    return {
        "schema": SCHEMA,
        "fleet": fleet.desired.name,
        "file": fleet.desired.file,
        **verdict_json(verdict),
        "ok": not verdict.failing,
        "meaning": EXPLANATIONS[verdict.reason or verdict.state].meaning if explained else "",
        "settings": _settings(declared) if declared else _started_with(name, seen),
        "evidence": list(_evidence(declared, seen, verdict, looked.observed.now)),
        "exits": [_exit(ending) for ending in reversed(endings) if ending],
        "output": last_output(fleet, name, seen).split("\n| ")[1:],
        "history": [asdict(deed) for deed in reversed(deeds)],
        "next": _next(looked, verdict),
        "diagnostics": [diagnostic_json(found) for found in looked.status.diagnostics],
    }


def _named(fleet: Fleet, name: str) -> str:
    try:
        return passes.unit_named(fleet, name)
    except UsageError:
        if item := item_of(name):
            raise UsageError(Reason.NOT_FOUND, f"no worker {name} has run", _see(item)) from None
        raise


def _see(item: int) -> str:
    return f"`fleet show {item}` tells where its item stands."


def screen(looked: Glance, name: str) -> str | None:
    """What the unit's pane shows, or None when it does not run on tmux."""
    run = looked.observed.units.get(name, Sighting()).live
    return plain(TmuxBackend(looked.fleet.state).capture(name)).rstrip() if run and run.backend == "tmux" else None


def _settings(unit: Unit) -> list[Json]:
    if unit.kind is Kind.DISPATCHER or (unit.absence and not unit.origins):
        return []
    values = _launch_values(unit) | _supervision_values(unit)
    if unit.absence:
        values = {name: value for name, value in values.items() if name in unit.origins}
    # Variables and briefs are only named: they may be secret, or long.
    values |= {name: "(set)" for name in unit.origins if name not in values and name not in ("tools", "restart")}
    if profile := unit.origins.get("profile"):
        used = (origin.path.split(".") for origin in unit.origins.values() if origin is not profile)
        values["profile"] = next((".".join(path[1:2]) for path in used if path[0] == "profiles"), "(set)")
    origins = {name: unit.origins.get(name) for name in values}
    return [
        {"name": name, "value": values[name], "decided_by": origin and origin.path, "line": origin and origin.line}
        for name, origin in origins.items()
    ]


def _started_with(name: str, seen: Sighting) -> list[Json]:
    """For a worker or an orphan, no line of the file can be named."""
    launch = records.launch(seen.record)
    values = _launch_values(Unit(name, launch=launch)) if launch else {}
    return [{"name": name, "value": value, "decided_by": "its run", "line": None} for name, value in values.items()]


def _launch_values(unit: Unit) -> dict[str, str]:
    launch = unit.launch
    values = {
        "repo": launch.cwd,
        "cli": launch.cli,
        "command": shlex.join(launch.command),
        "model": launch.model,
        "mode": launch.mode,
        "backend": launch.backend,
        "permissions": launch.permissions,
        "args": shlex.join(launch.args),
        "tools.allow": ", ".join(launch.allow),
        "tools.deny": ", ".join(launch.deny),
        "mcp": ", ".join(server.name for server in launch.mcp),
        "pass_env": ", ".join(launch.pass_env),
    }
    return {name: value for name, value in values.items() if value}


def _supervision_values(unit: Unit) -> dict[str, str]:
    rules = unit.supervision
    values = {
        "listens": shlex.join(rules.listens),
        "busy": shlex.join(rules.busy),
        "on_change": rules.on_change,
        "grace": span(rules.grace),
        "stop_timeout": span(rules.stop_timeout),
        "restart.backoff": span(rules.backoff),
        "restart.limit": str(rules.limit),
    }
    return {name: value for name, value in values.items() if value}


def _evidence(unit: Unit | None, seen: Sighting, verdict: Verdict, now: float) -> Iterator[str]:
    if seen.unknown:
        yield seen.unknown.message
        return
    if run := seen.live:
        if run.pid:
            suspended = ", but suspended" * seen.suspended
            yield f"pid {run.pid} is in the process table{suspended}; it started {span(now - run.started)} ago"
        yield (
            f"its keeper is pid {run.keeper}" if run.keeper else "its keeper is gone, so no exit code will be recorded"
        )
        if unit and not unit.absence:
            yield f"it was started with {'the current' if run.digest == unit.digest else 'an earlier'} declaration"
    elif seen.run:
        yield f"its last run (pid {seen.run.pid}) {seen.run.exit}, and is not in the process table"
    else:
        yield "it has no run on record, and no keeper in the process table"
    if unit and unit.supervision.listens and not seen.own_listeners + seen.other_listeners:
        yield f"no process matches `{shlex.join(unit.supervision.listens)}`" + ", though one did" * seen.heard
    yield from (f"pid {pid} listens, and is part of its run" for pid in seen.own_listeners)
    yield from (f"pid {pid} listens, and fleet did not start it" for pid in seen.other_listeners)
    if presence := seen.presence:
        listens = "waits for events" if presence.listening else "does not wait for events"
        yield f"its listener {listens}, and is {presence.activity} {presence.detail}".rstrip()
    if seen.held:
        yield "`fleet down` left a hold on it"
    if seen.damaged:
        yield "its run record is missing or damaged"
    if seen.handle:
        yield f"its backend knows it as {seen.handle}"
    if verdict.queue:
        yield f"its queue holds {counted(verdict.queue, 'item')}"


def _exit(ending: Exit) -> Json:
    return {
        "at": ending.at or None,
        "how": str(ending),
        "code": ending.code,
        "signal": ending.signal,
        "ran": ending.ran,
    }


def _next(looked: Glance, verdict: Verdict) -> Json:
    watched, step = looked.watched, looked.pending.get(verdict.unit)
    if step is None:
        usual = _see(item) if (item := item_of(verdict.unit)) else "Nothing is pending."
        advice = EXPLANATIONS[verdict.reason].fix if verdict.reason else usual
        return {"action": verdict.action, "message": verdict.fix or advice, "watched": watched}
    if step.action is Action.WAIT:
        message = f"It is left running: {step.message}. {step.fix}"
    elif verdict.state in (State.HELD, State.BACKOFF):
        message = verdict.fix
    else:
        what = f"{step.action}s it{' once it is idle' * step.if_idle}"
        message = f"`fleet watch` is running, and {what}." if watched else f"The next `fleet apply` {what}."
    return {"action": step.action, "message": message, "watched": watched}
