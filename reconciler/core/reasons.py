"""The stable tokens that users script against, and the shapes in which something wrong is told."""

from enum import StrEnum

from reconciler.core.frozen import Frozen


class State(StrEnum):
    COVERED = "covered"
    STARTING = "starting"
    LEADLESS = "leadless"
    PARKED = "parked"
    ELSEWHERE = "elsewhere"
    ORPHAN = "orphan"
    UNWATCHED = "unwatched"
    LIMITED = "limited"
    QUEUED = "queued"
    STOPPED = "stopped"
    UNCOVERED = "uncovered"
    BACKOFF = "backoff"
    HELD = "held"
    STALLED = "stalled"
    TAIL_DOWN = "tail-down"
    DOUBLED = "doubled"
    BLOCKED = "blocked"
    CRASH_LOOP = "crash-loop"
    SUPERSEDED = "superseded"
    UNKNOWN = "unknown"


FAILING = frozenset(
    {
        State.UNCOVERED,
        State.BACKOFF,
        State.HELD,
        State.STALLED,
        State.TAIL_DOWN,
        State.DOUBLED,
        State.BLOCKED,
        State.CRASH_LOOP,
        State.SUPERSEDED,
        State.UNKNOWN,
    }
)


class Action(StrEnum):
    NONE = "none"
    START = "start"
    RESTART = "restart"
    STOP = "stop"
    WAIT = "wait"
    REFUSE = "refuse"


class Reason(StrEnum):
    # A bad file or a bad command line.
    INVALID_YAML = "invalid-yaml"
    DUPLICATE_KEY = "duplicate-key"
    UNKNOWN_KEY = "unknown-key"
    INVALID_VALUE = "invalid-value"
    UNKNOWN_PROFILE = "unknown-profile"
    UNKNOWN_PLACEHOLDER = "unknown-placeholder"
    RESERVED_NAME = "reserved-name"
    TOO_LARGE = "too-large"
    NO_FILE = "no-file"
    NOT_FOUND = "not-found"
    ALREADY_EXISTS = "already-exists"
    # A unit or a run.
    NO_REPO = "no-repo"
    REPO_MISSING = "repo-missing"
    NOT_A_GIT_REPO = "not-a-git-repo"
    REPO_SHARED = "repo-shared"
    REPO_UNTRUSTED = "repo-untrusted"
    COMMAND_NOT_FOUND = "command-not-found"
    OLD_VERSION = "old-version"
    BACKEND_MISSING = "backend-missing"
    SETTING_IGNORED = "setting-ignored"
    START_FAILED = "start-failed"
    SETUP_FAILED = "setup-failed"
    ENV_MISSING = "env-missing"
    NOT_OURS = "not-ours"
    CANNOT_OBSERVE = "cannot-observe"
    CANNOT_STOP = "cannot-stop"
    BUSY = "busy"
    DRIFTED = "drifted"
    NOT_LOGGED_IN = "not-logged-in"
    RATE_LIMITED = "rate-limited"
    MODEL_UNREACHABLE = "model-unreachable"
    BUDGET_SPENT = "budget-spent"
    QUEUE_UNREAD = "queue-unread"
    RECORD_DAMAGED = "record-damaged"
    # The fleet as a whole.
    PLAN_STALE = "plan-stale"
    MASS_REMOVAL = "mass-removal"
    FLEET_OWNED_ELSEWHERE = "fleet-owned-elsewhere"
    FLEET_RENAMED = "fleet-renamed"
    ALREADY_WATCHED = "already-watched"
    OWNER_ONLY = "owner-only"
    STATE_UNWRITABLE = "state-unwritable"
    STORE_UNAVAILABLE = "store-unavailable"
    NEWER_FORMAT = "newer-format"
    GIT_FAILED = "git-failed"
    UNSIGNED_COMMIT = "unsigned-commit"
    NOTIFY_FAILED = "notify-failed"
    SERVICE_FAILED = "service-failed"
    EXTRA_MISSING = "extra-missing"
    WIDER_ACCESS = "wider-access"
    # An item.
    ITEM_CLOSED = "item-closed"
    WRONG_STATUS = "wrong-status"
    CYCLE = "cycle"
    FLOODED = "flooded"
    DIRTY_CHECKOUT = "dirty-checkout"
    CONFLICT = "conflict"
    VERIFY_FAILED = "verify-failed"
    VERIFY_COULD_NOT_RUN = "verify-could-not-run"
    # Each state that needs attention, under its own name.
    ORPHAN = "orphan"
    UNWATCHED = "unwatched"
    UNCOVERED = "uncovered"
    BACKOFF = "backoff"
    HELD = "held"
    STALLED = "stalled"
    TAIL_DOWN = "tail-down"
    DOUBLED = "doubled"
    BLOCKED = "blocked"
    CRASH_LOOP = "crash-loop"
    SUPERSEDED = "superseded"
    UNKNOWN = "unknown"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Problem(Frozen):
    """What is wrong, and what the owner can do about it."""

    reason: Reason
    message: str
    fix: str = ""
    line: int | None = None


class Diagnostic(Frozen):
    """A finding about the file or the whole fleet, as opposed to one unit."""

    severity: Severity
    reason: Reason
    message: str
    fix: str = ""
    file: str | None = None
    line: int | None = None


class FleetError(Exception):
    """Something was refused. Every interface shows its diagnostics, never a traceback."""

    exit_code = 1

    def __init__(self, reason: Reason, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.problem = Problem(reason, message, fix)
        self.diagnostics: tuple[Diagnostic, ...] = (Diagnostic(Severity.ERROR, reason, message, fix),)


class UsageError(FleetError):
    """The request itself is wrong."""

    exit_code = 2


class BadFile(UsageError):
    """A file cannot be used. Carries every finding, errors first."""

    def __init__(self, diagnostics: tuple[Diagnostic, ...]) -> None:
        first = diagnostics[0]
        super().__init__(first.reason, first.message, first.fix)
        self.diagnostics = diagnostics
