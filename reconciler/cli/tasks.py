"""The commands that start, stop and order workers."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Annotated

import typer

from reconciler.cli import item_text
from reconciler.cli.item_options import Id, Remark, StatusLine, Title, item_number, read_text
from reconciler.cli.item_text import print_item
from reconciler.cli.options import DryRun, File, FleetName, Json, Projects
from reconciler.cli.output import Painter, print_json
from reconciler.control.locate import find_state
from reconciler.core.reasons import Reason, UsageError
from reconciler.store import database
from reconciler.store.tasks import Task
from reconciler.work import delegation, graph_formats, graphs, views
from reconciler.work.caller import Caller
from reconciler.work.threads import Labels

After = Annotated[list[str] | None, typer.Option("--after", metavar="ID", help="An earlier item. Repeatable.")]
Earlier = Annotated[list[str] | None, typer.Argument(metavar="EARLIER", help="The same as --after.")]
Note = Annotated[str, typer.Option("--note", metavar="TEXT", help="For the next worker. - reads stdin.")]


class Format(StrEnum):
    TEXT = "text"
    DOT = "dot"
    MERMAID = "mermaid"
    JSON = "json"


def spawn(
    number: Id,
    brief: Annotated[str, typer.Option(metavar="TEXT", help="What to do, and how to check it. - reads stdin.")] = "",
    type: Annotated[str | None, typer.Option("--type", metavar="TYPE", help="By default its own, or feature.")] = None,
    fan_out: Annotated[int | None, typer.Option(metavar="N", help="Try it in 2 to 8 worktrees at once.")] = None,
    allow_dirty: Annotated[bool, typer.Option("--allow-dirty", help="Go on without your uncommitted files.")] = False,
    title: Title = None,
    status_line: StatusLine = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Give an item to a worker, which does it on a branch of its own."""
    caller, labels = Caller(find_state(file, fleet)), Labels(title, status_line)
    item = delegation.spawn(
        caller, number, read_text(brief), type=type, fan_out=fan_out, allow_dirty=allow_dirty, labels=labels
    )
    print_item(item, json)


def _stopping(
    action: Callable[[Caller, int, str, Labels, bool], list[Task]], done: str, help: str
) -> Callable[..., None]:
    def command(
        number: Id,
        reason: Remark = "",
        title: Title = None,
        status_line: StatusLine = None,
        dry_run: DryRun = False,
        file: File = None,
        fleet: FleetName = None,
        json: Json = False,
    ) -> None:
        chosen = action(Caller(find_state(file, fleet)), number, read_text(reason), Labels(title, status_line), dry_run)
        if json:
            print_json(delegation.held_json(number, done, chosen, dry_run))
            return
        for task in chosen:
            worker = f"; its worker {'would be' if dry_run else 'is being'} stopped" if task.live else ""
            print(f"#{task.id} {'would be' if dry_run else 'is'} {done}{worker}.")

    command.__doc__ = help
    return command


cancel = _stopping(delegation.cancel, "cancelled", "Stop an item's worker and start no other. Its work is kept.")
park = _stopping(delegation.park, "parked", "Stop an item's worker, and keep its worktree and conversation.")


def unpark(
    number: Id,
    note: Remark = "",
    title: Title = None,
    status_line: StatusLine = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Let a parked item go on from where it was."""
    caller = Caller(find_state(file, fleet))
    print_item(delegation.unpark(caller, number, read_text(note), Labels(title, status_line)), json)


def retry(
    numbers: Annotated[list[str], typer.Argument(metavar="ID", help="One item or more.", show_default=False)],
    note: Note = "",
    title: Title = None,
    status_line: StatusLine = None,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Give a blocked, cancelled or failed item all of its attempts again."""
    caller, note = Caller(find_state(file, fleet, owner=True)), read_text(note)
    with database.writing(caller.state):
        items = [delegation.retry(caller, number, note, Labels(title, status_line)) for number in _numbers(numbers)]
    if json and len(items) > 1:
        print_json({"items": [views.item_json(item) for item in items]})
        return
    for item in items:
        print_item(item, json)


def approve(number: Id, file: File = None, fleet: FleetName = None, json: Json = False) -> None:
    """Let a plan's tasks start, or a pipeline's item go on to its next role."""
    caller = Caller(find_state(file, fleet, owner=True))
    print_item(delegation.approve(caller, number), json)


def _editing(action: Callable[[Caller, int, Sequence[int]], list[int]], help: str) -> Callable[..., None]:
    def command(
        number: Id,
        earlier: Earlier = None,
        after: After = None,
        file: File = None,
        fleet: FleetName = None,
        json: Json = False,
    ) -> None:
        if not (named := _numbers([*(earlier or ()), *(after or ())])):
            raise UsageError(Reason.INVALID_VALUE, "which earlier item?", "Add --after ID.")
        now = action(Caller(find_state(file, fleet, owner=True)), number, named)
        if json:
            print_json({"id": number, "after": now})
        else:
            print(f"#{number} comes after {_listed(now) or 'nothing'}.")

    command.__doc__ = help
    return command


link = _editing(graphs.link, "Have an item's worker wait until other items are done, and start from their work.")
unlink = _editing(graphs.unlink, "Have an item no longer wait for others.")


def graph(
    numbers: Annotated[list[str] | None, typer.Argument(metavar="ID", help="Only the graphs of these.")] = None,
    projects: Projects = None,
    everything: Annotated[bool, typer.Option("--all", help="Also graphs in which every item is closed.")] = False,
    format: Annotated[Format, typer.Option(help="How to print it.")] = Format.TEXT,
    dot: Annotated[bool, typer.Option("--dot", help="Print Graphviz DOT.")] = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    file: File = None,
    fleet: FleetName = None,
    json: Json = False,
) -> None:
    """Show workers' items by level, and the critical path."""
    flags = {Format.DOT: dot, Format.MERMAID: mermaid, Format.JSON: json}
    asked = {each for each, given in flags.items() if given} | ({format} - {Format.TEXT})
    if len(asked) > 1:
        raise UsageError(Reason.INVALID_VALUE, f"{' and '.join(sorted(asked))} were both asked for", "Choose one.")
    found = graphs.show(Caller(find_state(file, fleet)), _numbers(numbers or ()), projects or (), everything)
    if Format.JSON in asked:
        print_json(found.as_json())
    elif asked:
        print((graph_formats.dot if Format.DOT in asked else graph_formats.mermaid)(found))
    else:
        print("\n".join(_graph_lines(found, Painter())))


def _graph_lines(found: graphs.Graph, paint: Painter) -> list[str]:
    if not found.items:
        return ["No unfinished work for workers. `fleet push --type TYPE TEXT` adds some, and --all shows the rest."]
    lines = []
    for place, level in enumerate(found.levels, 1):
        lines.append(paint(f"Level {place}", "bold"))
        for number in level:
            item, after = found.items[number], found.after[number]
            notes = "; ".join(filter(None, (f"after {_listed(after)}" if after else "", item.status_line)))
            headline = item_text.headline(views.item_json(item), paint)
            lines.append(f"  {headline}" + (paint(f" ({notes})", "dim") if notes else ""))
    if found.critical_path:
        lines += ["", f"Critical path: {_listed(found.critical_path, ' → ')}"]
    return lines


def _numbers(given: Sequence[str]) -> list[int]:
    return list(dict.fromkeys(map(item_number, given)))


def _listed(numbers: Sequence[int], between: str = ", ") -> str:
    return between.join(f"#{number}" for number in numbers)
