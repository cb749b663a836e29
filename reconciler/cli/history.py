"""`fleet history`."""

import time
from typing import Annotated

import typer

from reconciler.cli.options import File, FleetName, Json, Projects
from reconciler.cli.output import Painter, print_json
from reconciler.control import journal
from reconciler.control.locate import find_state
from reconciler.core.history import Deed

_COLOURS = {"start": "green", "restart": "yellow", "stop": "magenta", "refuse": "red"}


def history(
    unit: Annotated[
        str | None, typer.Argument(metavar="UNIT", help="Only this unit, or project.", show_default=False)
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="Show the latest N entries.")] = 50,
    project: Projects = None,
    file: File = None,
    fleet: FleetName = None,
    as_json: Json = False,
) -> None:
    """List what was done to which unit, when, why and at which commit."""
    listing = journal.listing(find_state(file, fleet), unit, project or (), limit)
    if as_json:
        print_json(listing)
        return
    deeds = [Deed(**deed) for deed in listing["history"]]
    if not deeds:
        print("Nothing has been done to such a unit." if unit or project else "Nothing has been done yet.")
    paint, width = Painter(), max((len(deed.unit) for deed in deeds), default=0)
    for deed in deeds:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(deed.at))
        action = paint(f"{deed.action:7}", _COLOURS.get(deed.action))
        why = ": ".join(filter(None, (deed.reason, deed.message)))
        print(f"{paint(f'{when}  {deed.revision[:7]:7}', 'dim')}  {action}  {paint(f'{deed.unit:{width}}  {why}')}")
