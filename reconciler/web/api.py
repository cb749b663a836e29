"""The routes that read. Each answers with plain JSON values, which FastAPI need not walk and convert again."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from reconciler.control import journal, passes, story, summary
from reconciler.control.glance import glance
from reconciler.core.frozen import asdict
from reconciler.core.report import SCHEMA, verdict_json
from reconciler.host import logs as log_files
from reconciler.store.inbox import LAST_ID, Filter, Status
from reconciler.web import shapes
from reconciler.web.observer import Observer
from reconciler.web.responses import JSONResponse
from reconciler.work import graphs, landing, views

router = APIRouter()

BEARER = Depends(HTTPBearer(auto_error=False, description="The token that `fleet web` prints."))
"""Only describes the token. `access.Guard` checks it."""
MOST = 1000
"""Rows in one answer."""
GRAPH_ITEMS = 200


async def _observer(request: Request) -> Observer:
    observer: Observer = request.app.state.observer
    return observer


Observing = Annotated[Observer, Depends(_observer)]
Id = Annotated[int, Path(ge=1, le=LAST_ID, description="The item's number.")]
Projects = Annotated[tuple[str, ...], Query(max_length=100, description="Only these projects.")]
UnitName = Annotated[str, Query(max_length=200, description="Such as api/lead, or just api.")]
Limit = Annotated[int, Query(ge=1, le=MOST)]
Before = Annotated[int | None, Query(description="The `next` of the previous page.")]


@router.get("/status", responses=shapes.STATUS)
def status(observer: Observing) -> JSONResponse:
    """Every unit's state, as `fleet status` reports it."""
    return JSONResponse(observer.glance().status.as_json())


@router.get("/plan", responses=shapes.PLAN)
def plan(observer: Observing) -> JSONResponse:
    """The units that `fleet apply` would act on. No unit is asked whether it is idle; `if_idle` says who would be."""
    steps = observer.glance().pending.values()
    return JSONResponse({"schema": SCHEMA, "units": [verdict_json(step) | {"if_idle": step.if_idle} for step in steps]})


@router.get("/why", responses=shapes.STORY)
def why(observer: Observing, unit: UnitName) -> JSONResponse:
    """A unit's settings, the evidence for its state, its last exits and what comes next, as `fleet why`."""
    return JSONResponse(story.tell(observer.glance(), unit))


@router.get("/logs", responses=shapes.LOG)
def logs(observer: Observing, unit: UnitName, lines: Limit = 200) -> JSONResponse:
    """The last lines that a unit wrote, as `fleet logs`."""
    name = passes.unit_named(observer.fleet(), unit)
    log = observer.state.log(name)
    return JSONResponse({"unit": name, "file": log, "lines": log_files.last_lines(log, lines)})


@router.get("/pane", responses=shapes.PANE)
def pane(observer: Observing, unit: UnitName) -> JSONResponse:
    """What a unit's tmux pane shows. `screen` is null for a unit that does not run on tmux."""
    looked = observer.glance()
    name = passes.unit_named(looked.fleet, unit)
    return JSONResponse({"unit": name, "screen": story.screen(looked, name)})


@router.get("/history", responses=shapes.HISTORY)
def history(observer: Observing, unit: UnitName = "", project: Projects = (), limit: Limit = 50) -> JSONResponse:
    """What was done to which unit, oldest first, as `fleet history`."""
    return JSONResponse(journal.listing(observer.state, unit or None, project, limit))


@router.get("/report", responses=shapes.SUMMARY)
def report(
    observer: Observing,
    since: Annotated[str, Query(description="A duration such as 12h or 7d, or a date.")] = "24h",
    project: Projects = (),
) -> JSONResponse:
    """The morning summary, as `fleet report`."""
    start = summary.moment(since)
    if project:
        status = glance(observer.fleet(), project, unattended=True).status
        return JSONResponse(summary.gather(observer.reader(), status, start, project))
    observer.prepare()
    work = observer.work() if since == "24h" else summary.of_work(observer.reader(), start)
    return JSONResponse(summary.summarize(observer.glance().status, work, observer.ready()))


@router.get("/spending", responses=shapes.DAYS)
def spending(observer: Observing, days: Annotated[int, Query(ge=1, le=366)] = summary.DAYS) -> JSONResponse:
    """Runs, tokens and cost for each 24 hours back from now, oldest first, and the daily caps."""
    caller = observer.reader()
    return JSONResponse({"budget": summary.allowance(caller), "days": summary.by_day(caller, days)})


@router.get("/needs", responses=shapes.NEEDS)
def needs(observer: Observing, project: Projects = ()) -> JSONResponse:
    """The questions that wait for you, as `fleet needs`."""
    return JSONResponse(views.needs(observer.reader(), project))


@router.get("/items", responses=shapes.FEED)
def feed(
    observer: Observing,
    project: Projects = (),
    unrouted: bool = False,
    status: Annotated[tuple[Status, ...], Query(max_length=len(Status))] = (),
    search: Annotated[str, Query(description="Part of the title.")] = "",
    limit: Limit = views.FEED_PAGE,
    before: Before = None,
) -> JSONResponse:
    """Items, newest first, as `fleet feed`."""
    return JSONResponse(views.feed(observer.reader(), Filter(project, unrouted, status, search=search), limit, before))


@router.get("/items/{id}", responses=shapes.THREAD)
def show(observer: Observing, id: Id, limit: Limit = views.THREAD_PAGE, before: Before = None) -> JSONResponse:
    """An item and its thread, as `fleet show`."""
    return JSONResponse(views.show(observer.reader(), id, limit, before))


@router.get("/items/{id}/changes", responses=shapes.CHANGES)
def changes(observer: Observing, id: Id) -> JSONResponse:
    """The work on an item's branch, as figures and as a patch."""
    figures, patch = landing.changes(observer.reader(), id)
    return JSONResponse({"id": id, **asdict(figures), "patch": patch})


@router.get("/graph", responses=shapes.GRAPH)
def graph(
    observer: Observing,
    item: Annotated[tuple[int, ...], Query(max_length=100, description="Only the graphs of these.")] = (),
    project: Projects = (),
    all: Annotated[bool, Query(description="Also graphs in which every item is closed.")] = False,
    limit: Limit = GRAPH_ITEMS,
) -> JSONResponse:
    """Workers' items and what each comes after, as `fleet graph`."""
    return JSONResponse(graphs.show(observer.reader(), item, project, all, limit).as_json())
