"""Which project an item belongs to, and which unit hears of it. With any doubt it is unrouted: never guess."""

import re
lazy import unicodedata

from reconciler.core.model import DISPATCHER, ROUTER, Desired, Kind, Project, Unit
from reconciler.core.reasons import Diagnostic, Problem, Reason, Severity, UsageError
from reconciler.core.text import one_line, suggest
from reconciler.store import database, inbox
from reconciler.store.inbox import Item, Status
from reconciler.work.caller import Caller
lazy from reconciler.work import readers
lazy from reconciler.work.waiting import Queue

_WORD = re.compile(r"\w+")


def candidates(desired: Desired, text: str) -> list[str]:
    """The fleet's only project, or else those whose name or keywords are in the text as whole words."""
    if len(desired.projects) == 1:
        return list(desired.projects)
    folded = _folded(text)
    words = set(_WORD.findall(folded))

    def mentioned(term: str) -> bool:
        term = _folded(term)
        # The set settles nearly every term, so a long text is not searched once for each of a thousand projects.
        if not term or not words.issuperset(_WORD.findall(term)):
            return False
        return term in words or bool(re.search(rf"(?<!\w){re.escape(term)}(?!\w)", folded))

    return [name for name, project in desired.projects.items() if any(map(mentioned, (name, *project.keywords)))]


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def require_project(desired: Desired, name: str) -> Project:
    if name in desired.projects:
        return desired.projects[name]
    if name == ROUTER:
        raise UsageError(Reason.RESERVED_NAME, "the router is never a routing target", "Name a project.")
    fix = f"{suggest(name, list(desired.projects))} A project that is new in the file needs `fleet apply` first."
    raise UsageError(Reason.NOT_FOUND, f"there is no project {one_line(name, 80)}", fix.lstrip())


def stream_for(desired: Desired, project: str | None, role: str | None = None) -> str:
    """The named role, else the first of the project's pipeline, else its lead."""
    if project is None:
        return ROUTER
    if role is None:
        return f"{project}/{next(iter(desired.projects[project].pipeline), 'lead')}"
    standing = (unit for unit in desired.units if unit.project == project and unit.kind in (Kind.LEAD, Kind.AGENT))
    roles = [unit.id.partition("/")[2] for unit in standing]
    if role not in roles:
        raise UsageError(Reason.NOT_FOUND, f"{project} has no agent {one_line(role, 80)}", suggest(role, roles))
    return f"{project}/{role}"


def warning(caller: Caller, item: Item) -> Diagnostic | None:
    """For whoever has just sent an item on its way, when it will only wait there."""
    if item.status is Status.BLOCKED and _has_question(caller, item):
        message = f"#{item.id} still has a question open, which only an answer closes"
        return Diagnostic(
            Severity.WARNING, Reason.BLOCKED, message, f"See `fleet needs`, then `fleet answer {item.id} TEXT`."
        )
    unit = caller.desired.unit(item.assignee)
    if found := _unread(unit, item):
        return found
    if item.closed or unit is None:
        return None
    problem = _unstarted(caller, item) if unit.id == DISPATCHER else _unheard(caller, unit)
    if problem is None:
        return None
    return Diagnostic(Severity.WARNING, problem.reason, f"#{item.id} will wait: {problem.message}", problem.fix)


def _has_question(caller: Caller, item: Item) -> bool:
    with database.reading(caller.state) as db:
        return bool(inbox.open_needs(db, item.id))


def _unread(unit: Unit | None, item: Item) -> Diagnostic | None:
    """Its assignee is declared not to run."""
    if unit is None and item.assignee == DISPATCHER:
        message = f"#{item.id} will wait, as this fleet has no dispatcher to start a worker"
        fix = f"Declare projects.{item.project}.worker, and run `fleet apply`."
        return Diagnostic(Severity.WARNING, Reason.QUEUE_UNREAD, message, fix)
    if item.closed or unit is None or unit.absence is None:
        return None
    if unit.id == ROUTER:
        message = f"#{item.id} matches no single project, and no router reads such items"
        return Diagnostic(Severity.WARNING, Reason.QUEUE_UNREAD, message, f"Run `fleet route {item.id} PROJECT`.")
    message = f"#{item.id} will wait, as {unit.id} is {unit.absence.state}: {unit.absence.why}"
    return Diagnostic(Severity.WARNING, Reason.QUEUE_UNREAD, message)


def _unheard(caller: Caller, unit: Unit) -> Problem | None:
    return readers.obstacle(caller, unit)


def _unstarted(caller: Caller, item: Item) -> Problem | None:
    with database.reading(caller.state) as db:
        wait = Queue(caller.state, caller.desired, db).closed(item.project or "", item.type or "")
    return Problem(wait.reason, wait.message, wait.fix) if wait and wait.reason else None
