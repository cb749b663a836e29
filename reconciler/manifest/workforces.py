"""Task types, merged with each project's `worker`: the type wins, then `worker` and `limits`, then built-in values."""

import json
from collections.abc import Mapping

from reconciler.core import placeholders
from reconciler.core.frozen import replace
from reconciler.core.model import Context, Limits, OnExhaust, Origin, Permissions, Supervision, TaskType
from reconciler.core.quantities import duration, size
from reconciler.core.reasons import Problem, Reason
from reconciler.manifest.document import Table
from reconciler.manifest.launches import Draft
from reconciler.manifest.settings import Precedence, Settings, overlay, refuse_zero
from reconciler.manifest.sources import MAX_UNITS, Sources

BUILT_IN = ("feature", "bug", "refactor", "qa", "review", "research", "plan")
_READ_ONLY = ("review", "research", "plan")
_FOR_STANDING_UNITS = {
    "mode": "a worker runs once",
    "listens": "a worker does not listen",
    "busy": "a live worker is always busy",
}


class Workforces:
    def __init__(self, types: Table, limits: Limits, precedence: Precedence, sources: Sources) -> None:
        self.chose_cli = False
        self._types = types
        self._limits = limits
        self._precedence = precedence
        self._sources = sources
        self._own = {name: precedence.own(types.table(name), f"types.{name}") for name in (*BUILT_IN, *types)}
        self._contexts = {name: self._context(name) for name in self._own}
        self._indexes: dict[str, int] = {}
        self._workers: list[Settings] = []
        for name in types:
            refuse_zero(types.table(name), "timeout", f"types.{name}", sources.findings)
            if types.table(name).keys() >= {"prompt", "prompt_file"}:
                message = f"types.{name} has both prompt and prompt_file"
                sources.findings.error(Reason.INVALID_VALUE, message, "Keep one of them.", types.lines[name])

    def index(self, worker: Table, project: str) -> int:
        """Projects whose `worker` says the same share one workforce."""
        key = json.dumps([worker, worker.table("env").nulls], sort_keys=True) if worker else ""
        if key not in self._indexes:
            self._indexes[key] = len(self._workers)
            self._workers.append(self._precedence.own(worker, f"projects.{project}.worker"))
        return self._indexes[key]

    def build(self, active: set[int]) -> tuple[Mapping[str, TaskType], ...]:
        """`active` has the indexes of those that can get work here."""
        if len(self._workers) * len(self._types) > MAX_UNITS:
            raise self._sources.findings.too_large(f"there are over {MAX_UNITS:,} pairs of a type and a `worker`", 1)
        return tuple(self._workforce(worker, index in active) for index, worker in enumerate(self._workers))

    def _workforce(self, worker: Settings, active: bool) -> dict[str, TaskType]:
        """The built-in types that the file does not mention differ only in whether they may edit."""
        found = {}
        plain: dict[bool, TaskType] = {}
        for name in self._own:
            if name in self._types:
                found[name] = self._type(name, worker, active)
            elif (read_only := name in _READ_ONLY) in plain:
                found[name] = replace(plain[read_only], name=name)
            else:
                found[name] = plain[read_only] = self._type(name, worker, active)
        return found

    def _type(self, name: str, worker: Settings, active: bool) -> TaskType:
        table, own = self._types.table(name), self._own[name]
        settings = overlay(overlay(self._precedence.resolve(worker), self._precedence.profile(own)), own)
        draft = Draft(settings, self._sources, active)
        if parked := settings.get("parked"):
            fix = f"Remove {parked.origin.path}."
            draft.refuse(Problem(Reason.HELD, f"workers are parked: {parked.value}", fix, parked.origin.line))
        for setting, why in _FOR_STANDING_UNITS.items():
            if setting in worker:
                draft.cannot_apply(setting, why)
        draft.drop(*_FOR_STANDING_UNITS)
        permissions = Permissions.READ_ONLY if name in _READ_ONLY else Permissions.EDIT
        # A built-in value never refuses: editing tools that `worker` allows are just denied to a review.
        launch = draft.launch("", permissions, None, judged_as=None if "tools.allow" in own else Permissions.EDIT)
        self.chose_cli |= active and not settings.keys() & {"cli", "command"}
        prompt = table.get("prompt", "")
        if active and "prompt_file" in table:
            origin = Origin(f"types.{name}.prompt_file", table.lines["prompt_file"])
            prompt = self._sources.text_file(table["prompt_file"], origin)
            if isinstance(prompt, Problem):
                draft.refuse(prompt)
                prompt = ""
        return TaskType(
            name=name,
            launch=launch,
            stop_timeout=draft.get("stop_timeout", Supervision().stop_timeout),
            prompt=self._sources.text(prompt),
            attempts=int(table.get("attempts", self._limits.attempts)),
            timeout=duration(table["timeout"]) if "timeout" in table else self._limits.timeout,
            on_exhaust=OnExhaust(table.get("on_exhaust", OnExhaust.ASK)),
            context=self._contexts[name],
            refusal=draft.refusal,
        )

    def _context(self, name: str) -> tuple[Context, ...]:
        entries = self._types.table(name).get("context", ())
        found = []
        for index, entry in enumerate(entries):
            if isinstance(entry, str):
                found.append(Context(file=entry))
                continue
            origin = Origin(f"types.{name}.context[{index}]", entries.lines[index])
            if ("file" in entry) == ("command" in entry):
                message = f"{origin.path} must have either file or command"
                self._sources.findings.error(Reason.INVALID_VALUE, message, "Keep exactly one of them.", origin.line)
            command = self._sources.command(entry.get("command", ()), origin, placeholders.OF_UNIT, beside=False)
            context = Context(entry.get("file"), command)
            if "timeout" in entry:
                context = replace(context, timeout=duration(entry["timeout"]))
            if "max_size" in entry:
                context = replace(context, max_size=size(entry["max_size"]))
            found.append(context)
        return tuple(found)
