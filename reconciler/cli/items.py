"""The commands that give work, read it and do it."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from reconciler.cli import item_text
from reconciler.cli.item_options import Id, Remark, StatusLine, Text, Title, item_number, read_text
from reconciler.cli.item_text import print_item
from reconciler.cli.options import File, FleetName, Json, Projects, valued
from reconciler.cli.output import Painter, diagnostic_lines, print_json
from reconciler.control.locate import find_state
from reconciler.core.reasons import Reason, UsageError
from reconciler.store.inbox import LIVE, Filter, Item, NeedType, Status
from reconciler.work import closing, items, routing, views
from reconciler.work import needs as questions
from reconciler.work.caller import Caller
from reconciler.work.threads import Labels
lazy from reconciler.work import orders
lazy from reconciler.work.batch_files import MAX_BYTES
lazy from reconciler.work.batches import push_batch
lazy from reconciler.work.orders import Order

Project = Annotated[str | None, valued("--project", "NAME", "The project that it belongs to.", "-p")]
Role = Annotated[str | None, valued("--to", "ROLE", "One of the project's agents, or its lead.")]
Before = Annotated[int | None, valued("--before", "N", "Go on from where the last page ended.")]
Limit = Annotated[int, typer.Option("--limit", "-n", metavar="N", help="How many to show. 0 shows all.")]


def push(
    text: Text = None,
    project: Project = None,
    to: Role = None,
    key: Annotated[str | None, valued("--key", "KEY", "A second push with this key adds nothing.")] = None,
    type: Annotated[str | None, valued("--type", "TYPE", "Give it straight to a worker of this type.")] = None,
    after: Annotated[list[str] | None, valued("--after", "ID", "Start once this item is done. Repeatable.")] = None,
    priority: Annotated[int, valued("--priority", "N", "Higher goes first. The default is 0.")] = 0,
    writes: Annotated[list[str] | None, valued("--writes", "PATH", "A path that it changes. Repeatable.")] = None,
    batch: Annotated[str | None, valued("--batch", "FILE", "Push a whole graph from a file. - is stdin.")] = None,
    title: Title = None,
    status_line: StatusLine = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Add an item. Without --project it goes to the one project that its words match."""
    caller = Caller(find_state(file, fleet))
    order = orders.Order(type, [item_number(number) for number in after or ()], priority, writes or ())
    if batch is not None:
        if text or to or title or status_line:
            fix = "Leave out TEXT, --to, --title and --status-line."
            raise UsageError(Reason.INVALID_VALUE, "--batch takes its items from its file", fix)
        _push_batch(caller, batch, order, project, key, json)
        return
    labels = Labels(title, status_line)
    item, new = orders.push(caller, read_text(text), order, project=project, role=to, key=key, labels=labels)
    if json:
        print_json(views.pushed(item, new))
    else:
        print(item_text.headline(views.item_json(item), Painter()) + ("" if new else " (pushed before)"))
        _warn_if_unread(caller, item)


def _push_batch(caller: Caller, path: str, order: Order, project: str | None, key: str | None, json: bool) -> None:
    try:
        with open(0 if path == "-" else path, "rb") as source:
            data = source.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(Reason.TOO_LARGE, f"a batch is at most {MAX_BYTES >> 20} MiB", "Split it.")
        text = data.decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(Reason.INVALID_VALUE, f"cannot read {path}: {error}", "Give a file in UTF-8.") from error
    pushed = push_batch(caller, text, order, source="stdin" if path == "-" else path, project=project, key=key)
    listed = {"items": [{"ref": ref, **views.pushed(item, new)} for ref, item, new in pushed]}
    _print(listed, json, lambda _, paint: [item_text.headline(views.item_json(each.item), paint) for each in pushed])


def feed(
    projects: Projects = None,
    unrouted: Annotated[bool, typer.Option("--unrouted", help="Items that have no project.")] = False,
    status: Annotated[
        list[Status] | None, typer.Option(help="Only this status. Repeatable.", show_default=False)
    ] = None,
    active: Annotated[bool, typer.Option("--active", help="Only items that are not closed.")] = False,
    search: Annotated[str, valued("--search", "TEXT", "Only items with this in their title.")] = "",
    limit: Limit = views.FEED_PAGE,
    before: Before = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """List items, newest first."""
    wanted = Filter(projects or (), unrouted, status or (LIVE if active else ()), search=search)
    _print(views.feed(Caller(find_state(file, fleet)), wanted, limit, before), json, item_text.feed)


def show(
    number: Id,
    limit: Limit = views.THREAD_PAGE,
    before: Before = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Show an item and its thread."""
    _print(views.show(Caller(find_state(file, fleet)), number, limit, before), json, item_text.show)


def needs(projects: Projects = None, file: File = None, fleet: FleetName = None, json: Json = False) -> None:
    """List the questions that wait for you."""
    _print(views.needs(Caller(find_state(file, fleet)), tuple(projects or ())), json, item_text.needs)


def _saying(action: Callable[[Caller, int, str, Labels], Item], help: str, wakes: bool = False) -> Callable[..., None]:
    """A command that takes an item and some text. One that `wakes` its agent warns when nothing will come of that."""

    def command(
        number: Id,
        text: Text = None,
        title: Title = None,
        status_line: StatusLine = None,
        file: File = None,
        fleet: FleetName = None,
        json: Json = False,
    ) -> None:
        labelled = title is not None or status_line is not None
        said = "" if text is None and labelled else read_text(text)
        caller = Caller(find_state(file, fleet))
        item = action(caller, number, said, Labels(title, status_line))
        print_item(item, json)
        if wakes and not json:
            _warn_if_unread(caller, item)

    command.__doc__ = help
    return command


def _marking(action: Callable[[Caller, int, str, Labels], Item], help: str) -> Callable[..., None]:
    """A command that takes an item, and perhaps a remark."""

    def command(
        number: Id,
        text: Remark = "",
        title: Title = None,
        status_line: StatusLine = None,
        file: File = None,
        fleet: FleetName = None,
        json: Json = False,
    ) -> None:
        print_item(action(Caller(find_state(file, fleet)), number, read_text(text), Labels(title, status_line)), json)

    command.__doc__ = help
    return command


reply = _saying(items.reply, "Write on an item's thread, and wake its agent.", wakes=True)
answer = _saying(questions.answer, "Answer an item's question. An option can be given by its number.", wakes=True)
note = _saying(items.note, "Write on an item's thread, and wake nobody.")
accept = _marking(items.accept, "Say that work on an item has begun.")
done = _marking(closing.done, "Close an item as done. An agent's commits are verified first.")
drop = _marking(items.drop, "Close an item without doing it.")
reopen = _marking(items.reopen, "Open a closed item again.")


def route(
    number: Id,
    project: Annotated[
        str | None, typer.Argument(metavar="PROJECT", help="The project that it belongs to.", show_default=False)
    ] = None,
    text: Remark = "",
    named: Annotated[str | None, valued("--project", "NAME", "The same as PROJECT.", "-p")] = None,
    to: Role = None,
    title: Title = None,
    status_line: StatusLine = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Give an item to a project."""
    if named:
        project, text = named, project or text
    if not project:
        raise UsageError(Reason.INVALID_VALUE, "which project?", f"Run `fleet route {number} PROJECT`.")
    caller = Caller(find_state(file, fleet))
    item = items.route(caller, number, project, read_text(text), to, Labels(title, status_line))
    print_item(item, json)
    if not json:
        _warn_if_unread(caller, item)


def need(
    number: Id,
    question: Text = None,
    type: Annotated[NeedType | None, typer.Option(help="By default `decide` with options, else `answer`.")] = None,
    option: Annotated[list[str] | None, valued("--option", "TEXT", "A possible answer. Repeatable.")] = None,
    title: Title = None,
    status_line: StatusLine = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Ask the owner a question. The item is blocked until it is answered."""
    caller = Caller(find_state(file, fleet))
    asked = questions.ask(caller, number, read_text(question), type, option or (), labels=Labels(title, status_line))
    _print(views.need(caller, asked), json, lambda *_: [f"#{number} is blocked until the owner answers."])


def _print(value: views.Json, json: bool, render: Callable[[views.Json, Painter], list[str]]) -> None:
    if json:
        print_json(value)
    else:
        print("\n".join(render(value, Painter())))


def _warn_if_unread(caller: Caller, item: Item) -> None:
    if warning := routing.warning(caller, item):
        print("\n".join(diagnostic_lines([warning], Painter(sys.stderr))), file=sys.stderr)
