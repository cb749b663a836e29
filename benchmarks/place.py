"""A private HOME and working directory in which to run and time commands."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from benchmarks import reaper
from benchmarks.observer import PATIENCE, Failure, Observer, TooSlow, settle, since, until, wait_until_readable
from reconciler.host.state import StateDir

Word = str | int | Path
UNITS_PER_PROJECT = 10
WORKER = "worker"
"""The name under which the observer sees a worker's agent start."""
COMMITTING = ["sh", "-c", 'echo done > "item-$FLEET_ITEM"; echo Done.']
"""A worker that leaves something to land."""
HEALTHY_OR_NOT = (0, 1)
"""For commands that find fault with a machine that has no agent CLI."""
_PROGRAMS = Path(__file__).with_name("programs")
_UNCAPPED = {"daily_runs": 10**6}


@dataclass(frozen=True)
class Options:
    fleet: Path
    scratch: Path
    sizes: Sequence[int]
    shrink: int
    repeats: int | None
    tools: Sequence[str]
    measures: Sequence[str]
    inputs: Sequence[str]
    idle_window: float

    def scaled(self, size: int, least: int = 2) -> int:
        return max(size // self.shrink, least)

    @property
    def python(self) -> Path:
        """The interpreter that `fleet` is installed for."""
        return self.fleet.with_name("python")

    @property
    def empty_command(self) -> list[Word]:
        return [self.python, _PROGRAMS / "empty_typer.py"]

    @property
    def typer_import(self) -> list[Word]:
        """The floor of a command with arguments. An empty command also loads pydantic, which fleet's do not."""
        return [self.python, "-c", "import typer"]

    def bare(self, program: str) -> list[Word]:
        return [self.python, "-I", "-S", _PROGRAMS / f"{program}.py"]


class Place:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.root = Path(tempfile.mkdtemp(prefix="", dir=options.scratch))
        self.file = self.root / "fleet.yaml"
        self.log = self.root / "background.log"
        self.state = StateDir(str(self.root / "state" / "default"))
        self.observer = Observer(self.root / "units")
        self.env = {
            "HOME": str(self.root),
            "PATH": str(self._programs()),
            "LANG": "C.UTF-8",
            "FLEET_STATE_DIR": str(self.root / "state"),
        }
        (self.root / ".gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
        )
        self._children: list[subprocess.Popen[bytes]] = []

    def _programs(self) -> Path:
        """A PATH without the machine's own agent CLIs, which `doctor` and `add` would run."""
        folder = self.options.scratch / "bin"
        if not folder.exists():
            folder.mkdir()
            for name in ("sh", "env", "cat", "sleep", "true", "git", "tmux", "node", "ps", "df", "getconf"):
                if found := shutil.which(name):
                    (folder / name).symlink_to(found)
        return folder

    def close(self) -> None:
        """Its files stay until the run ends. On ext4, making files is slow just after many were deleted."""
        for child in self._children:
            child.wait()
        self.observer.close()

    def start(self, *argv: Word, **streams: Any) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | streams
            self._children.append(subprocess.Popen(list(map(str, argv)), cwd=self.root, env=self.env, **streams))
        return self._children[-1]

    def run(
        self, *argv: Word, codes: Sequence[int] = (0,), timeout: float = PATIENCE, stdin: str = ""
    ) -> tuple[float, str]:
        """Milliseconds from the spawn to the exit, and the output. That goes to a file, which never blocks."""
        told = f"`{' '.join(map(str, argv))[-200:]}`"
        with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as output:
            given.write(stdin)
            given.seek(0)
            began = time.perf_counter()
            child = self.start(*argv, stdin=given, stdout=output, stderr=output)
            handle = reaper.pidfd(child.pid)
            try:
                wait_until_readable([handle], timeout)
            except TooSlow:
                raise TooSlow(f"{told} had not ended after {timeout:g} s") from None
            finally:
                os.close(handle)
            elapsed = since(began)
            output.seek(0)
            text = output.read()
        if child.wait() not in codes or "Traceback (most" in text:
            raise Failure(f"{told} exited {child.returncode}:\n{text[-1500:]}")
        return elapsed, text

    def time(self, *argv: Word) -> float:
        return self.run(*argv)[0]

    def fleet(self, *arguments: Word, codes: Sequence[int] = (0,)) -> float:
        return self.run(self.options.fleet, *arguments, codes=codes)[0]

    def json(self, *arguments: Word, codes: Sequence[int] = (0,)) -> Any:
        return json.loads(self.run(self.options.fleet, *arguments, "--json", codes=codes)[1])

    def git(self, repo: Path, *arguments: Word) -> str:
        return self.run("git", "-C", repo, *arguments)[1].strip()

    def repo(self, name: str) -> Path:
        """A git repository with one commit."""
        template, path = self.options.scratch / "template", self.root / "repos" / name
        if not template.exists():
            template.mkdir()
            (template / "README.md").write_text("# A project\n")
            self.git(template, "init", "--template=")
            self.git(template, "add", ".")
            self.git(template, "commit", "-m", "Start")
        if not path.exists():
            shutil.copytree(template, path)
        return path

    def sleepers(self, names: Sequence[str], **settings: Any) -> dict[str, Any]:
        """The `projects` of a fleet of units that only sleep: a lead and nine agents in each repository."""
        projects = {}
        for first in range(0, len(names), UNITS_PER_PROJECT):
            lead, *agents = names[first : first + UNITS_PER_PROJECT]
            project = f"p{first // UNITS_PER_PROJECT}"
            units = {name: {"command": self.observer.command(name), **settings} for name in (lead, *agents)}
            projects[project] = {"repo": str(self.repo(project)), "lead": units[lead]}
            if agents:
                projects[project]["agents"] = {name: units[name] | {"worktree": False} for name in agents}
        return projects

    def leads(self, projects: Sequence[str], **settings: Any) -> dict[str, Any]:
        """A fleet of leads in `wake` mode. The observer sees each one's agent under its project's name."""
        wake = {"mode": "wake", **settings}
        declared = {
            name: {"repo": str(self.repo(name)), "lead": {"command": self.observer.agent(name), **wake}}
            for name in projects
        }
        return {"limits": _UNCAPPED, "projects": declared}

    def crew(self, repo: Path, **settings: Any) -> dict[str, Any]:
        """A fleet whose one project, `api`, has workers and no lead."""
        worker = {"command": self.observer.agent(WORKER)}
        project = {"repo": str(repo), "leadless": "workers only", "worker": worker, **settings}
        return {"limits": _UNCAPPED, "projects": {"api": project}}

    def declare(self, fleet: Mapping[str, Any], file: Path | None = None) -> None:
        (file or self.file).write_text(as_yaml(fleet))

    def converge(self, fleet: Mapping[str, Any]) -> None:
        self.declare(fleet)
        self.fleet("apply", "--wait", f"{PATIENCE:g}s")
        self.rest()
        self.observer.forget()

    def rest(self) -> None:
        """Wait until all that runs has gone quiet."""
        settle(reaper.started())

    def batch(self, entries: Sequence[Mapping[str, Any]]) -> Path:
        (file := self.root / "batch.json").write_text(json.dumps(entries))
        return file

    def until_status(self, number: int, status: str) -> Any:
        """The item, once it has this status."""

        def there() -> Any:
            item = self.json("show", number)
            if item["status"] != status and item["status"] in ("blocked", "failed"):
                raise Failure(self.run(self.options.fleet, "show", number)[1][-1500:])
            return item["status"] == status and item

        return until(there, f"#{number} to be {status}", pause=0.5)

    def done_at(self, number: int) -> float:
        """The time of day at which the item is done."""
        events = self.until_status(number, "done")["events"]
        return max(float(event["at"]) for event in events if event["kind"] == "done")


@contextmanager
def fresh(options: Options) -> Iterator[Place]:
    """On leaving, everything that was started meanwhile is killed."""
    before = reaper.started()
    place = Place(options)
    try:
        yield place
    except Failure as failure:
        raise Failure(f"{failure}\n{place.log.read_text()[-1000:]}".strip()) from failure
    finally:
        reaper.sweep(spare=before)
        place.close()


def as_yaml(fleet: Mapping[str, Any]) -> str:
    plain = json.loads(json.dumps(fleet))  # No object appears twice, so the file has no anchors.
    return yaml.dump(plain, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None, width=200)


def unit_names(count: int) -> list[str]:
    return [f"u{number}-sleep" for number in range(count)]


def project_names(count: int) -> list[str]:
    return [f"p{number}" for number in range(count)]


def in_turns(measures: Mapping[str, Callable[[], float]], repeats: int | None) -> dict[str, float]:
    """Medians of measures that take turns, so that the machine's drift falls on all alike."""
    rounds = sample(lambda: [measure() for measure in measures.values()], repeats or 15, seconds=10)
    return dict(zip(measures, map(median, zip(*rounds, strict=True)), strict=True))


def sample[T](measure: Callable[[], T], most: int, seconds: float = 3.0) -> list[T]:
    """Up to `most` samples: fewer of something so slow that they take over `seconds`, but at least one."""
    deadline, samples = time.monotonic() + seconds, [measure()]
    while len(samples) < most and time.monotonic() < deadline:
        samples.append(measure())
    return samples


def progress(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
