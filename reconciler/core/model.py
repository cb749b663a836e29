"""What the owner declared, resolved to what each unit would really run with.

Nothing here holds a secret. Where the file gives one, the model holds its keyed digest, and the value travels
beside the model in `Secrets`. That makes every object here safe to store, compare and print.
"""

from collections.abc import Mapping
from enum import StrEnum

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import Diagnostic, Problem, State

Secrets = Mapping[str, str]
"""Keyed digest to value."""

Command = str | tuple[str, ...]
"""As the file gives it: argv, or text for `/bin/sh -c`. Filling its placeholders always gives argv."""

ROUTER = "router"
DISPATCHER = "dispatcher"
SECRET_PREFIX = "FLEET_SECRET_"
"""The dispatcher gets each value that workers and notifiers need as this prefix plus the value's digest."""


class Kind(StrEnum):
    LEAD = "lead"
    AGENT = "agent"
    ROUTER = "router"
    WORKER = "worker"
    DISPATCHER = "dispatcher"


class Mode(StrEnum):
    WAKE = "wake"
    INTERACTIVE = "interactive"
    SERVICE = "service"
    ONCE = "once"
    """A worker's mode. The file cannot name it."""


class Permissions(StrEnum):
    """In order, from the narrowest to the widest."""

    READ_ONLY = "read-only"
    EDIT = "edit"
    UNRESTRICTED = "unrestricted"


class OnChange(StrEnum):
    WHEN_IDLE = "when-idle"
    REPORT = "report"
    RESTART = "restart"


class OnExhaust(StrEnum):
    ASK = "ask"
    RESEARCH = "research"
    CANCEL = "cancel"


class Origin(Frozen):
    """The key of the file that decided a setting."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


class McpServer(Frozen):
    name: str
    command: tuple[str, ...] = ()
    url: str | None = None
    env: tuple[tuple[str, str], ...] = ()
    """Sorted (variable, digest) pairs."""


class Launch(Frozen):
    """Everything that a run is started with. A change to any of it takes a restart."""

    cwd: str = ""
    """Absolute. Empty for a unit that touches no repository, which runs in its own state directory."""
    cli: str | None = None
    command: Command = ()
    """Filled argv for a standing unit. A `TaskType` keeps its placeholders until a worker is made from it."""
    mode: Mode = Mode.SERVICE
    backend: str = "process"
    model: str | None = None
    args: tuple[str, ...] = ()
    mcp: tuple[McpServer, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    permissions: Permissions | None = None
    """None for a `command`, on which nothing enforces them."""
    env: tuple[tuple[str, str], ...] = ()
    """Sorted (variable, digest) pairs, from `env_file` and `env`."""
    pass_env: tuple[str, ...] = ()
    brief: str | None = None
    """The key, in `Desired.texts`, of the owner's text. It is a digest of that text."""


class Supervision(Frozen):
    """How a run is judged and stopped. A change takes effect with no restart. Durations are seconds."""

    listens: tuple[str, ...] = ()
    busy: tuple[str, ...] = ()
    on_change: OnChange = OnChange.WHEN_IDLE
    grace: float = 180.0
    stop_timeout: float = 30.0
    backoff: float = 5.0
    limit: int = 5


class Absence(Frozen):
    """Why a declared unit is not meant to run here: `leadless`, `parked`, `elsewhere` or `unwatched`."""

    state: State
    why: str


class Unit(Frozen):
    id: str
    """`api/lead`, `api/coder`, `router`, `dispatcher`, or for a worker `api/#12`."""
    kind: Kind = Kind.LEAD
    project: str | None = None
    launch: Launch = Launch()
    digest: str = ""
    """`names.fingerprint(launch)`."""
    supervision: Supervision = Supervision()
    absence: Absence | None = None
    refusal: Problem | None = None
    """What is wrong on any host, such as `no-repo` or `setting-ignored`. It holds even while the unit runs."""
    branch: str | None = None
    """Set when `launch.cwd` is a worktree that `apply` makes, on this branch."""
    approve: bool = False
    batch: bool = False
    line: int = 0
    origins: Mapping[str, Origin] = {}
    """By the file's name for the setting (`model`, `tools`, `env.TOKEN`, `repo`). Built-in values have none."""

    @property
    def takes_work(self) -> bool:
        return self.absence is None and self.launch.mode in (Mode.WAKE, Mode.INTERACTIVE)


class Context(Frozen):
    """Text that a task type adds to a prompt: a file of the worktree, or a command's output."""

    file: str | None = None
    command: Command = ()
    timeout: float = 30.0
    max_size: int = 65536


class TaskType(Frozen):
    """One type of work, with the type, `worker`, `limits` and the built-in values already merged."""

    name: str
    launch: Launch
    """Its `cwd` is empty: each worker gets its own worktree."""
    stop_timeout: float = 30.0
    prompt: str | None = None
    """The key, in `Desired.texts`, of the owner's template. None means the packaged one."""
    attempts: int = 3
    timeout: float = 5400.0
    on_exhaust: OnExhaust = OnExhaust.ASK
    context: tuple[Context, ...] = ()
    refusal: Problem | None = None


class Project(Frozen):
    name: str
    repo: str | None = None
    """Absolute."""
    keywords: tuple[str, ...] = ()
    base: str | None = None
    """The branch that work starts from and lands on. None means the repository's default branch."""
    setup: tuple[str, ...] = ()
    verify: tuple[str, ...] = ()
    pipeline: tuple[str, ...] = ()
    """Names under `agents`, in order."""
    absence: Absence | None = None
    """Set when the whole project is parked or on another host. It then gets no workers."""
    workforce: int = 0
    """Its index in `Desired.workforces`."""
    line: int = 0


class Limits(Frozen):
    workers: int = 4
    workers_per_project: int = 4
    attempts: int = 3
    timeout: float = 5400.0
    turn_timeout: float = 1800.0
    daily_runs: int = 500
    daily_cost: float | None = None
    hops: int = 20
    min_free_memory: int = 512 * 2**20


class Template(Frozen):
    """A backend that the file declares. Its commands keep their placeholders."""

    start: Command
    stop: Command = ()
    list: Command = ()
    attach: Command = ()


class Notifier(Frozen):
    """A program, or an Apprise URL. A URL holds credentials, so only its digest is here."""

    label: str
    command: tuple[str, ...] = ()
    url: str | None = None


class Desired(Frozen):
    name: str
    file: str
    """Absolute path of the fleet file."""
    revision: str = ""
    """The git commit that the file came from, or else a short digest of its content."""
    units: tuple[Unit, ...] = ()
    """In declared order, then the router (always), then the dispatcher (once any unit takes work)."""
    projects: Mapping[str, Project] = {}
    workforces: tuple[Mapping[str, TaskType], ...] = ()
    """Task types by name. Projects with equal `worker` settings share one entry."""
    limits: Limits = Limits()
    backends: Mapping[str, Template] = {}
    notify: tuple[Notifier, ...] = ()
    texts: Mapping[str, str] = {}
    """Briefs and prompt templates by digest, so that a text shared by many units is held once."""
    env_files: tuple[str, ...] = ()
    """Absolute paths of every `env_file`. They are never committed on an agent's behalf."""
    default_cli: str | None = None
    """The CLI chosen for units that name neither `cli` nor `command`, if any unit or type needed one."""
    warnings: tuple[Diagnostic, ...] = ()

    def unit(self, name: str) -> Unit | None:
        return next((unit for unit in self.units if unit.id == name), None)

    @property
    def has_dispatcher(self) -> bool:
        return bool(self.units) and self.units[-1].id == DISPATCHER

    def types(self, project: str) -> Mapping[str, TaskType]:
        return self.workforces[self.projects[project].workforce]
