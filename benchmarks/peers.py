"""fleet beside supervisor, circus and pm2, on units that only sleep.

The tools take turns, in an order that rotates with each round, and only one runs at a time. In a round each tool
starts from nothing and gives up to three samples of every quick measure. A figure is the median of all its samples.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import inf
from statistics import median

from benchmarks import install
from benchmarks.place import Options, fresh, progress, sample
from benchmarks.tables import Cell, figure, judged, table, version
from benchmarks.trial import SLOWEST_STOP, Trial
from reconciler.control.watcher import full_pass_period

Samples = dict[tuple[str, int, str], list[float]]
"""By measure, size and tool."""


@dataclass(frozen=True)
class Measure:
    title: str
    ratios: tuple[float, float, float] | None = None
    """The least that the best peer's figure over fleet's should be, at 10, 100 and 1,000 units."""

    def goal(self, size: int) -> float | None:
        return dict(zip((10, 100, 1000), self.ratios or (), strict=False)).get(size)


MEASURES = {
    "cold": Measure("Cold start, ms", (1, 2.5, 3)),
    "status": Measure("Status, ms", (1.3, 1.3, 1.1)),
    "reload": Measure("Apply or reload with no change, ms", (1, 1.3, 2)),
    "status-f": Measure("Status, with an option, ms"),
    "reload-f": Measure("Apply or reload with no change, with an option, ms"),
    "edit": Measure("Edit and reload, until the added unit runs, ms"),
    "save": Measure("Save under `watch`, until the added unit runs, ms", (2, 2, 2)),
    "kill": Measure("SIGKILL a unit, until it runs again, ms", (0.25, 0.25, 0.25)),
    "down": Measure("Stop all, ms", (2, 1, 1)),
    "idle": Measure("Idle CPU, % of a core", (1, 2, 2)),
    "rss": Measure("RSS of the daemon or watcher, MiB"),
    "total": Measure("PSS of all but the units, MiB"),
    "doubled": Measure("Units doubled after the daemon is killed and started again"),
}
_MEMORY = {"rss", "total"}
_SHARED = {"idle", "doubled"}
_PER_ROUND = 3


def run(options: Options) -> None:
    peers = [tool for tool in options.tools if tool != "fleet"]
    for peer in peers:
        install.peer(peer)
    if peers:
        node = f" on Node {version('node', '-v')}" if "pm2" in peers else ""
        print(f"Peers: {', '.join(f'{peer} {install.VERSIONS[peer]}' for peer in peers)}{node}.\n")
    samples: Samples = defaultdict(list)
    try:
        for size in options.sizes:
            for number in range((options.repeats or 3) if set(options.measures) - _SHARED else 0):
                first = number % len(options.tools)
                for tool in (*options.tools[first:], *options.tools[:first]):
                    progress(f"{size} units, round {number + 1}, {tool}")
                    _round(options, tool, size, samples)
            if _SHARED.intersection(options.measures):
                _side_by_side(options, size, samples)
    finally:
        _report(options, {key: median(values) for key, values in samples.items() if values})


def _round(options: Options, tool: str, size: int, samples: Samples) -> None:
    def take(name: str, measure: Callable[[], float | None], most: int = _PER_ROUND) -> None:
        if name in options.measures:
            samples[name, size, tool] += [value for value in sample(measure, most) if value is not None]

    with fresh(options) as place:
        trial = Trial(place, tool, size)
        samples["cold", size, tool].append(trial.cold())
        if tool == "fleet":
            take("edit", trial.edit)
        if set(options.measures) == {"cold"}:
            return
        trial.supervise()
        take("status", trial.status)
        take("reload", trial.reload)
        take("status-f", partial(trial.status, *trial.tool.option))
        take("reload-f", partial(trial.reload, *trial.tool.option))
        take("kill", trial.kill, min(size, _PER_ROUND))
        if tool == "fleet":
            take("save", trial.save)
        elif {"edit", "save"}.intersection(options.measures):
            samples["edit", size, tool] += sample(trial.edit, _PER_ROUND)
            samples["save", size, tool] = samples["edit", size, tool]
        if _MEMORY.intersection(options.measures):
            for name, value in trial.memory().items():
                samples[name, size, tool].append(value)
        take("down", trial.down, 1)


def _side_by_side(options: Options, size: int, samples: Samples) -> None:
    """Idle CPU: all the tools share one window, which by default holds a small fleet's full pass and pm2's timers.

    The window opens just after a full pass. For the unfinished period in which it ends, that share of a pass is added,
    at the cost of one taken while fleet ran alone.
    """
    with ExitStack() as places:
        trials, pass_cost = {}, 0.0
        for tool in sorted(options.tools, key=lambda tool: tool != "fleet"):
            progress(f"{size} units, side by side, {tool}")
            trial = trials[tool] = Trial(places.enter_context(fresh(options)), tool, size)
            trial.cold()
            trial.supervise()
            if tool == "fleet":
                pass_cost = median(sample(trial.full_pass, 3))
        if "idle" in options.measures:
            progress(f"{size} units, idle")
            if "fleet" in trials:
                trials["fleet"].full_pass()
            window, period = options.idle_window, full_pass_period(size)
            before = {tool: trial.cpu() for tool, trial in trials.items()}
            time.sleep(window)
            for tool, trial in trials.items():
                used = trial.cpu() - before[tool]
                if tool == "fleet":
                    samples["pass", size, tool].append(pass_cost * 1000)
                    used += pass_cost * (window / period - window // period)
                samples["idle", size, tool].append(100 * used / window)
        if "doubled" in options.measures:
            for tool, trial in trials.items():
                progress(f"{size} units, a second start of {tool}")
                samples["doubled", size, tool].append(trial.doubled())


def _report(options: Options, medians: dict[tuple[str, int, str], float]) -> None:
    figures: list[list[Cell]] = []
    ratios: list[list[Cell]] = []
    for name in options.measures:
        measure, by_size = MEASURES[name], []
        for size in options.sizes:
            row = {tool: medians.get((name, size, tool)) for tool in options.tools}
            cells = [f"more than {figure(SLOWEST_STOP * 1000)}" if value == inf else value for value in row.values()]
            figures.append([measure.title, size, *cells])
            ours = row.pop("fleet", None)
            best = min((value for value in row.values() if value is not None), default=inf)
            comparable = ours and best != inf and name != "doubled"
            by_size.append(judged(best / ours, measure.goal(size), at_least=True) if ours and comparable else None)
        if any(by_size):
            ratios.append([measure.title.rpartition(", ")[0], *by_size])
    sizes = [f"{size:,} units" for size in options.sizes]
    table("Medians", ["Measure", "Units", *options.tools], figures)
    table("The best peer's figure over fleet's (higher is better)", ["Measure", *sizes], ratios)
    own: dict[str, tuple[str, Callable[[int], float | None]]] = {
        "rss": ("RSS of the watcher, MiB", lambda size: 50 if size <= 1000 else None),
        "keeper": ("PSS of a keeper, MiB", lambda size: 1 if size >= 100 else None),
        "pass": ("CPU of the watcher's full pass, ms", lambda size: None),
    }
    table(
        "fleet alone (lower is better)",
        ["Measure", *sizes],
        (
            [title, *(judged(medians[name, size, "fleet"], goal(size)) for size in options.sizes)]
            for name, (title, goal) in own.items()
            if all((name, size, "fleet") in medians for size in options.sizes)
        ),
    )
