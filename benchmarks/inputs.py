"""The inputs of the `scale` suite, and what is run on each."""

import json
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import seeds, workers
from benchmarks.observer import Failure
from benchmarks.place import COMMITTING, HEALTHY_OR_NOT, WORKER, project_names, unit_names
from benchmarks.probe import Probe

_UNRELATED_PER_UNIT = 20
_BRIEFED_LEADS = 10
_FILES_PER_FOLDER = 50


class Input(NamedTuple):
    title: str
    size: int
    exercise: Callable[[Probe, int], None]
    least: int = 2


def _units(probe: Probe, size: int) -> None:
    place, names = probe.place, unit_names(size)
    projects = place.sleepers(names)
    projects["api"] = {"leadless": "read by hand"}
    place.declare({"projects": projects, "router": {"leadless": "routed by hand"}})
    for _ in probe.rounds():
        probe.fleet("validate")
        probe.fleet("plan", note="all to start")
        probe.fleet("plan --out", "plan.json")
    probe.fleet("apply", "plan.json", note="that saved plan")
    place.observer.wait_for(names)
    place.rest()
    for _ in probe.rounds():
        for command in ("plan", "status --json", "status --project p0", "why p0/lead", "history", "report"):
            probe.fleet(command)
        probe.fleet("doctor", codes=HEALTHY_OR_NOT)
        probe.fleet("push", "Why is the importer slow?")
        probe.fleet("reset p0/lead")
        probe.fleet("gc")
        probe.fleet("service install --dry-run")
        probe.fleet("down --dry-run")
        probe.fleet("apply --restart p0/lead")
    probe.fleet("add --yes", place.repo("one-more"), codes=HEALTHY_OR_NOT)
    leads = {name: {"repo": str(place.repo(name)), "agent": "sleep 86400"} for name in projects}
    (place.root / "leads.json").write_text(json.dumps({"swarm": {"projects": leads}}))
    probe.fleet("import --dry-run", "leads.json", note="a project for each ten units", codes=HEALTHY_OR_NOT)


def _tmux(probe: Probe, size: int) -> None:
    names = unit_names(size)
    probe.place.declare({"projects": probe.place.sleepers(names, backend="tmux")})
    _life_cycle(probe, names)


def _listens(probe: Probe, size: int) -> None:
    place, names = probe.place, unit_names(max(size // _UNRELATED_PER_UNIT, 1))
    place.run(*place.options.bare("start"), "direct", *[place.root.parent / "bin" / "sleep"] * size)
    projects = place.sleepers(names)
    for project in projects.values():
        for unit in (project["lead"], *project.get("agents", {}).values()):
            unit["listens"] = list(unit["command"])  # By its path: another run's units have the same names.
    place.declare({"projects": projects})
    _life_cycle(probe, names)


def _briefs(probe: Probe, size: int) -> None:
    place, projects = probe.place, project_names(probe.place.options.scaled(_BRIEFED_LEADS))
    fleet = place.leads(projects)
    for name in projects:
        (place.root / f"{name}.md").write_text(seeds.prose(size))
        fleet["projects"][name]["lead"]["brief_file"] = f"{name}.md"
    place.declare(fleet)
    for _ in probe.rounds():
        probe.fleet("validate")
    _life_cycle(probe, [], lambda: _wake(probe, "push --project p0", "Why is the importer slow?"))


def _life_cycle(probe: Probe, sleepers: list[str], meanwhile: Callable[[], None] = lambda: None) -> None:
    place = probe.place
    probe.fleet("apply --wait 60s", note="from cold")
    place.observer.wait_for(sleepers)
    place.observer.confirm(sleepers)
    place.rest()
    if {unit["state"] for unit in place.json("status")["units"] if "/" in unit["unit"]} != {"covered"}:
        raise Failure("some units are not covered")
    for _ in probe.rounds():
        probe.fleet("status")
        probe.fleet("apply", note="no change")
        probe.fleet("why p0/lead")
        meanwhile()
    probe.fleet("down")
    place.observer.confirm([])


def _wake(probe: Probe, command: str, *more: str | int) -> None:
    place = probe.place
    place.rest()
    place.observer.forget()
    began = time.time()
    child = place.start(place.options.fleet, *command.split(), *more)
    probe.record(f"`{command}`, until the agent starts", (place.observer.wait_for(["p0"]) - began) * 1000)
    child.wait()
    place.rest()


def _repository(probe: Probe, size: int) -> None:
    place, repo = probe.place, probe.place.repo("api")
    for number in range(size):
        file = repo / f"part{number // _FILES_PER_FOLDER}" / f"module{number}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"# {number}\n{seeds.prose(1000)}")
    place.git(repo, "add", ".")
    place.git(repo, "commit", "--quiet", "-m", "Grow")
    for command in ("add", "remove"):
        plain = place.time("git", "-C", repo, "worktree", command, place.root / "plain")
        probe.record(f"Plain `git worktree {command}`, for comparison", plain)
    probe.fleet("init --yes", repo, codes=HEALTHY_OR_NOT)
    agents = {"coder": {"command": place.observer.command("coder")}}
    place.declare(place.crew(repo, agents=agents, worker={"command": COMMITTING}, verify="true"))
    probe.fleet("apply --wait 60s", note="an agent with a worktree")
    for _ in probe.rounds():
        place.rest()
        probe.fleet("status")
        number = place.json("push", "Add a file")["id"]
        began = time.time()
        probe.fleet("spawn", number)
        probe.record("From `spawn` until the item is done", (place.done_at(number) - began) * 1000)
        place.rest()
        probe.fleet("report")
        probe.fleet("doctor", codes=HEALTHY_OR_NOT)
        probe.fleet("land", number)
        probe.fleet("gc")


def _thread(probe: Probe, size: int) -> None:
    """Item 1 is a lead's. Item 2 waits for approval after a pipeline's first role."""
    place = probe.place
    fleet = place.leads(["p0", "p1"])
    roles = {role: {"command": place.observer.agent(role), "mode": "wake", "approve": True} for role in ("one", "two")}
    fleet["projects"]["p1"] |= {"agents": roles, "pipeline": list(roles)}
    place.converge(fleet)
    for number, project in enumerate(("p0", "p1"), 1):
        place.fleet("push", "--project", project, "Why is the importer slow?")
        place.rest()
        seeds.thread(place, number, size)
    for _ in probe.rounds():
        _wake(probe, "reply 1", "And now?")
        for command in ("show 1", "show 1 --limit 0", "note 1 Seen", "accept 1", "need 1 When?", "answer 1 Now"):
            probe.fleet(command)
        place.rest()
        probe.fleet("route 1 p1 --to lead")
        place.fleet("route", 1, "p0")
        place.rest()
        for command in ("done 1", "reopen 1", "drop 1"):
            probe.fleet(command)
        probe.tool("reopen", id=1)
        probe.tool("show", id=1)
        probe.tool("note", id=1, text="Seen")
        probe.get("/api/items/1")
        probe.get("/items/1")
    for command in ("approve 2", "send-back 2 Again --to one"):
        place.until_status(2, "blocked")
        place.rest()
        probe.fleet(command)
    place.until_status(2, "blocked")
    probe.tool("send_back", id=2, text="Again", to="one")


def _store(probe: Probe, size: int) -> None:
    """Nothing reads the inbox, so no agent runs beside a measure."""
    place = probe.place
    fleet = place.crew(place.repo("api"))
    fleet["projects"]["other"] = {"leadless": "read by hand"}
    place.converge(fleet)
    seeds.items(place, size, ["api"])
    gate = place.json("push", "--project", "api", "Hold the workers back")["id"]
    for _ in probe.rounds():
        for command in ("feed --active", "feed --search missing", "feed --limit 0", "needs", "graph", "report", "gc"):
            probe.fleet(command)
        probe.fleet("status")
        probe.fleet("doctor", codes=HEALTHY_OR_NOT)
    for _ in probe.rounds():
        number = probe.tool("push", text="Why is the importer slow?", project="other")["id"]
        for name in ("feed", "needs", "graph"):
            probe.tool(name)
        for name in ("show", "accept", "done", "reopen"):
            probe.tool(name, id=number)
        for name in ("note", "reply", "need", "answer"):
            probe.tool(name, id=number, text="Soon")
        probe.tool("route", id=number, project="api")
        place.fleet("link", number, "--after", gate)
        for name in ("spawn", "park", "unpark", "cancel", "drop"):
            probe.tool(name, id=number)
    probe.fleet("tail --project api --claim --once")


def _graph(probe: Probe, size: int) -> None:
    """All of it waits for item 1, which nobody does."""
    place = probe.place
    place.converge(place.crew(place.repo("api")))
    place.fleet("push", "Hold the workers back")
    probe.fleet("push --batch", place.batch(workers.graph(size, after=1)))
    last = size + 1
    for _ in probe.rounds():
        place.rest()
        for command in ("graph", "graph --mermaid", "graph --json", "status", "report"):
            probe.fleet(command)
        probe.fleet("show", last)
        probe.tool("graph")
        probe.get("/api/graph")
        probe.get("/graph")
        for command in ("link", "unlink"):
            probe.fleet(command, last, "--after", 1)
        for command in ("park", "unpark", "cancel", "retry"):
            place.rest()
            probe.fleet(command, 2)
    if WORKER in place.observer.starts(0):
        raise Failure("a worker started before its dependency was done")


def _text(probe: Probe, size: int) -> None:
    place, text = probe.place, seeds.prose(size)
    place.converge(
        {"projects": {name: {"leadless": "none", "keywords": [f"{name}-word"]} for name in project_names(10)}}
    )
    for _ in probe.rounds():
        probe.fleet("push", "-", stdin=text)
        probe.fleet("show 1")
        probe.tool("push", text=text)
        probe.tool("show", id=1)
        probe.get("/items/1")


def _log(probe: Probe, size: int) -> None:
    place = probe.place
    (said := place.root / "said").write_text(seeds.prose(size))
    place.converge({"projects": place.sleepers(unit_names(1), command=f"cat {said}; exec sleep 86400")})
    for _ in probe.rounds():
        for command in ("logs p0", "logs p0 --lines 1000000", "why p0/lead"):
            probe.fleet(command)


INPUTS = {
    "units": Input("units", 100, _units),
    "tmux": Input("units on tmux", 20, _tmux, least=1),
    "listens": Input("unrelated processes, with a unit that has `listens` for each 20", 200, _listens),
    "briefs": Input("bytes in the brief of each lead", 100_000, _briefs),
    "repository": Input("files in the repository", 1000, _repository),
    "thread": Input("events on a thread", 2000, _thread),
    "store": Input("items in the store", 10_000, _store),
    "graph": Input("items in a graph that waits", 500, _graph),
    "text": Input("bytes in an item", 25_000, _text),
    "log": Input("bytes in a log", 700_000, _log),
}
