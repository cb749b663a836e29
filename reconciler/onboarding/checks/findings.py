"""What one check of `doctor` says."""

from enum import StrEnum

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import Diagnostic, Problem, Reason, Severity


class Standing(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Finding(Frozen):
    check: str
    status: Standing
    message: str
    reason: Reason | None = None
    fix: str | None = None
    line: int | None = None
    """Of the fleet file."""


def fine(check: str, message: str) -> Finding:
    return Finding(check, Standing.OK, message)


def wrong(check: str, problem: Problem | Diagnostic, needed: bool = True) -> Finding:
    """It is only a warning when the fleet can run all the same."""
    mild = not needed or (isinstance(problem, Diagnostic) and problem.severity is Severity.WARNING)
    status = Standing.WARNING if mild else Standing.ERROR
    return Finding(check, status, problem.message, problem.reason, problem.fix, problem.line)
