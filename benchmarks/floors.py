"""What no Python supervisor on this machine can beat: an interpreter's start, a fork, an exit, and a wake-up."""

import time
from functools import partial
from statistics import median

from benchmarks.observer import since
from benchmarks.place import Options, Place, Word, fresh, in_turns, sample, unit_names
from benchmarks.tables import table


def run(options: Options) -> None:
    with fresh(options) as place:
        commands: dict[str, list[Word]] = {
            "Bare interpreter, with `-I -S`": [options.python, "-I", "-S", "-c", ""],
            "Bare interpreter": [options.python, "-c", ""],
            "Importing Typer": options.typer_import,
            "Empty Typer command": options.empty_command,
            "`fleet --version`": [options.fleet, "--version"],
            "`fleet explain busy`": [options.fleet, "explain", "busy"],
            "`fleet schema`": [options.fleet, "schema"],
            "`fleet --help`": [options.fleet, "--help"],
        }
        medians = in_turns({title: partial(place.time, *argv) for title, argv in commands.items()}, options.repeats)
        medians["SIGKILL a child, until its parent has started another"] = _restart(place)
    table("Start-up and wake-up", ["Measure", "ms"], medians.items())
    ways = {
        "Start each as a child of one bare interpreter": partial(_start, options, "direct"),
        "Start each under a forked parent, like a keeper": partial(_start, options, "kept"),
        "Stop each and its forked parent, from a process that runs and knows them": partial(_stop, options),
    }
    table(
        "Units that sleep, ms",
        ["Measure", *(f"{size:,} units" for size in options.sizes)],
        (
            [title, *(median(sample(partial(measure, size), options.repeats or 5)) for size in options.sizes)]
            for title, measure in ways.items()
        ),
    )


def _start(options: Options, how: str, size: int) -> float:
    with fresh(options) as place:
        names = unit_names(size)
        argv = [*options.bare("start"), how, *(place.observer.command(name)[0] for name in names)]
        elapsed = place.observer.time_until_started(names, lambda: place.start(*argv))
        place.observer.confirm(names)
        return elapsed


def _stop(options: Options, size: int) -> float:
    with fresh(options) as place:
        names = unit_names(size)
        stopper = place.start(*options.bare("stop"), *(place.observer.command(name)[0] for name in names))
        place.observer.wait_for(names)
        place.observer.confirm(names)
        began = time.perf_counter()
        stopper.terminate()
        stopper.wait()
        elapsed = since(began)
        place.observer.confirm([])
        return elapsed


def _restart(place: Place) -> float:
    observer, names = place.observer, unit_names(1)
    place.start(*place.options.bare("restart"), *observer.command(names[0]))
    observer.wait_for(names)

    def kill() -> float:
        observer.confirm(names)
        (victim,) = observer.running()
        time.sleep(0.1)
        return observer.time_until_started(names, victim.kill)

    return median(sample(kill, place.options.repeats or 15))
