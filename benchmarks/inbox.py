"""100 leads in `wake` mode, whose agent does nothing, over a store of 100,000 items."""

import time
from functools import partial
from itertools import count
from statistics import median

from benchmarks import reaper, seeds
from benchmarks.observer import cpu_seconds, pss
from benchmarks.place import Options, Place, fresh, in_turns, project_names, sample
from benchmarks.tables import judged, table

_IDLE_WINDOW = 5


def run(options: Options) -> None:
    stored, projects = options.scaled(100_000), project_names(options.scaled(100))
    with fresh(options) as place:
        seeds.items(place, stored, projects)
        place.converge(place.leads(projects))
        rows = _idle(place, projects)
        wakes = sample(partial(_wake, place, projects[0]), options.repeats or 21, seconds=15)
        rows += [
            ("From an item being stored until its agent starts, ms", judged(median(late for late, _ in wakes), 50)),
            ("The slowest of those, ms", judged(max(late for late, _ in wakes), None)),
            ("From spawning `push` until the agent starts, ms", judged(median(whole for _, whole in wakes), None)),
        ]
        table(f"{len(projects)} leads, {stored:,} items", ["Measure", "Figure"], rows)
        _commands(place, projects[0], stored)


def _idle(place: Place, projects: list[str]) -> list[tuple[str, str]]:
    """All that the fleet runs, the dispatcher included, is shared out among the leads."""
    running = reaper.started()
    unused = pss(running) / len(projects)
    for project in projects:
        place.fleet("push", "--project", project, "Are you there?")
    place.observer.wait_for(projects)
    place.rest()
    running = reaper.started()
    before, window = cpu_seconds(running), place.options.scaled(_IDLE_WINDOW, least=1)
    time.sleep(window)
    return [
        ("Idle PSS per lead before any turn, MiB", judged(unused, 10)),
        ("Idle PSS per lead after a turn each, MiB", judged(pss(running) / len(projects), 10)),
        ("Idle CPU of them all, % of a core", judged(100 * (cpu_seconds(running) - before) / window, None)),
    ]


def _wake(place: Place, project: str) -> tuple[float, float]:
    """An item's own time is taken before its transaction commits, so the write to disk counts against us."""
    place.rest()
    began = time.time()
    push = place.start(place.options.fleet, "push", "--project", project, "Why is the importer slow?")
    started = place.observer.wait_for([project])
    push.wait()
    stored = place.json("feed", "--limit", 1)["items"][0]["created"]
    return (started - stored) * 1000, (started - began) * 1000


def _commands(place: Place, project: str, stored: int) -> None:
    floor, numbers = "Importing Typer", count()

    def push() -> float:
        elapsed = place.fleet("push", f"Why is step {next(numbers)} of {project} slow?")
        place.observer.wait_for([project])
        place.rest()
        return elapsed

    medians = in_turns(
        {
            floor: partial(place.time, *place.options.typer_import),
            "`show`": partial(place.fleet, "show", stored // 2),
            "`feed`": partial(place.fleet, "feed"),
            "`push`, routed by its words": push,
        },
        place.options.repeats,
    )
    table(
        "Commands",
        ["Command", "ms", "More than the import, ms"],
        ([title, ms, None if title == floor else judged(ms - medians[floor], 40)] for title, ms in medians.items()),
    )
