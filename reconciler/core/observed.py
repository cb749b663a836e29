"""What one look at the machine found. Times are seconds on the monotonic clock, which stands still during sleep."""

from collections.abc import Mapping
from enum import StrEnum

from reconciler.core.frozen import Frozen
from reconciler.core.model import Kind, Launch, Mode
from reconciler.core.reasons import Problem, State


class Activity(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    UNKNOWN = "unknown"


class Exit(Frozen):
    """How a run ended. With neither a code nor a signal, its keeper did not live to see it."""

    code: int | None = None
    signal: int | None = None
    stopped: bool = False
    """A stop was asked for, or the machine went down. Neither is a failure."""
    ended: float | None = None
    ran: float = 0.0
    at: float = 0.0
    """Wall-clock time, for display only."""

    def __str__(self) -> str:
        if self.stopped:
            return "was stopped"
        if self.signal is not None:
            return f"was killed by signal {self.signal}"
        return "ended unseen" if self.code is None else f"exited with code {self.code}"


class Run(Frozen):
    """The latest run of a unit, live or ended. A process is its pid together with its start time."""

    id: str
    digest: str = ""
    kind: Kind = Kind.LEAD
    mode: Mode = Mode.SERVICE
    backend: str = "process"
    pid: int = 0
    """0 in a live run whose own process has not begun, or has ended while its keeper clears up."""
    born: int = 0
    keeper: int = 0
    """0 once the keeper is gone."""
    keeper_born: int = 0
    boot: str = ""
    started: float = 0.0
    at: float = 0.0
    """Wall-clock time of the start, for display only."""
    log_start: int = 0
    """Where in the log its output begins."""
    failures: int = 0
    """Failures in a row before this run."""
    stop_timeout: float = 30.0
    busy: tuple[str, ...] = ()
    """The check that it was started with, for when its declaration is gone."""
    earlier: tuple[Exit, ...] = ()
    leftovers: tuple[tuple[int, int], ...] = ()
    """The pid and start time of what is left of it, when both its own process and its keeper are gone."""
    exit: Exit | None = None
    """None while it lives."""

    @property
    def outermost(self) -> tuple[int, int]:
        """The process whose end is the end of the run: its keeper, if that lives."""
        return (self.keeper, self.keeper_born) if self.keeper else (self.pid, self.born)


class Presence(Frozen):
    """What a live `wake` or `interactive` unit is doing."""

    listening: bool = False
    heard: bool = False
    """It has listened at some time in this run."""
    activity: Activity = Activity.UNKNOWN
    detail: str = ""
    """Such as `on #12`."""
    state: State | None = None
    """`limited`, `blocked` or `doubled`, with `problem`."""
    problem: Problem | None = None


class Sighting(Frozen):
    """All that is known of one unit."""

    run: Run | None = None
    record: bytes = b""
    """The run record as it was read. A new keeper starts only if it still finds these bytes."""
    damaged: bool = False
    """The record is missing, corrupt or wrong, and `run` comes from the process table alone."""
    launch: Launch | None = None
    """What `run` was started with. Read only when the declaration differs."""
    own_listeners: tuple[int, ...] = ()
    other_listeners: tuple[int, ...] = ()
    heard: bool = False
    suspended: bool = False
    presence: Presence | None = None
    held: bool = False
    among: int | None = None
    """How many standing units ran when it was first found undeclared."""
    cleared: bool = False
    """The way `run` ended no longer counts against the unit: `reset`, or the end of whoever superseded it."""
    handle: str | None = None
    unknown: Problem | None = None
    obstacle: Problem | None = None
    """Why the declaration cannot start on this host. Checked only when a start is in question."""

    @property
    def live(self) -> Run | None:
        return self.run if self.run is not None and self.run.exit is None else None


class Observed(Frozen):
    units: Mapping[str, Sighting] = {}
    now: float = 0.0
    standing: int = 0
    """How many leads, agents and routers have a run on record, whether or not this look covers them."""
