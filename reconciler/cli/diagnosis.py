"""`why` and `report`."""

from typing import Annotated

import typer

from reconciler.cli.options import File, FleetName, Json, Projects
from reconciler.cli.output import Painter, print_json
from reconciler.cli.units import UnitName
from reconciler.core.reasons import Reason, UsageError
lazy from reconciler.cli import summary_text
lazy from reconciler.cli.story_text import story_lines
lazy from reconciler.control import story, summary
lazy from reconciler.control.glance import glance
lazy from reconciler.control.loading import open_fleet
lazy from reconciler.work.caller import Caller


def why(unit: UnitName, file: File = None, fleet: FleetName = None, as_json: Json = False) -> None:
    """Tell why a unit is as it is: its settings and their lines, the evidence, its last exits, and what comes next."""
    opened = open_fleet(file, fleet, or_last_applied=True)
    project = unit.partition("/")[0]
    told = story.tell(glance(opened, (project,) if project in opened.desired.projects else ()), unit)
    if as_json:
        print_json(told)
    else:
        print("\n".join(story_lines(told, Painter())))


def report(
    since: Annotated[str, typer.Option(metavar="WHEN", help="A duration such as 12h or 7d, or a date.")] = "24h",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    project: Projects = None,
    file: File = None,
    fleet: FleetName = None,
    as_json: Json = False,
) -> None:
    """Sum up what needs you, what is ready to land, what failed, and what each project did and spent."""
    if markdown and as_json:
        raise UsageError(Reason.INVALID_VALUE, "--markdown and --json each choose a format", "Give one of them.")
    start, projects = summary.moment(since), tuple(project or ())
    opened = open_fleet(file, fleet, or_last_applied=True)
    caller = Caller(opened.state, desired=opened.desired)
    summed = summary.gather(caller, glance(opened, projects).status, start, projects)
    if as_json:
        print_json(summed)
    else:
        print("\n".join(summary_text.markdown(summed) if markdown else summary_text.text(summed, Painter())))
