"""Running a project's `verify`. Its answer is about one commit, and "could not run" is never taken for either other."""

import signal
from collections.abc import Mapping, Sequence
from enum import StrEnum

from reconciler.core.frozen import Frozen
from reconciler.core.model import Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.work import byproducts, leftovers, push_guard
from reconciler.work.commits import listing
from reconciler.work.git import git
from reconciler.work.steps import run_step

TIMEOUT = 1800.0

# The shell's "cannot execute" and "not found", a step that never ended, and one that was stopped from outside.
_STOPS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_NO_ANSWER = {None, 126, 127, *(-stop for stop in _STOPS), *(128 + stop for stop in _STOPS)}


class Answer(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    COULD_NOT_RUN = "could-not-run"


class Verification(Frozen):
    answer: Answer
    commit: str
    """The commit that was tested."""
    why: str = ""
    output: str = ""
    """The end of what `verify` printed."""

    @property
    def reason(self) -> Reason:
        """For one that did not pass."""
        return Reason.VERIFY_FAILED if self.answer is Answer.FAILED else Reason.VERIFY_COULD_NOT_RUN

    @property
    def event_data(self) -> dict[str, str]:
        """The output of one that did not pass is in the event's text."""
        output = {"output": self.output} if self.answer is Answer.PASSED else {}
        return {"answer": self.answer, "commit": self.commit, **output}

    def __str__(self) -> str:
        headline = f"verify {self.answer.replace('-', ' ')}" + (f" on {self.commit[:12]}" if self.commit else "")
        return headline if self.answer is Answer.PASSED else f"{headline}: {self.why}\n{self.output}".rstrip()


def verify(
    project: Project,
    worktree: str,
    env: Mapping[str, str],
    env_files: Sequence[str] = (),
    timeout: float = TIMEOUT,
    fresh: bool = False,
) -> Verification | None:
    """Test the worktree's HEAD. None when the project has no `verify`.

    Commit leftovers first, unless the worktree is `fresh`: nothing but `setup` has run there.
    """
    if not project.verify:
        return None
    commit = ""
    try:
        commit = git(worktree, "rev-parse", "HEAD")
        if not fresh and (files := leftovers.pending(project, worktree, env_files)):
            return Verification(Answer.COULD_NOT_RUN, commit, f"{worktree} has uncommitted files: {listing(files)}")
        with byproducts.recording(worktree):
            step = run_step(project.verify, worktree, push_guard.lifted(env), timeout)
        if git(worktree, "rev-parse", "HEAD") != commit:
            return Verification(Answer.COULD_NOT_RUN, commit, "HEAD moved while it ran", step.output)
    except FleetError as error:
        return Verification(Answer.COULD_NOT_RUN, commit, str(error))
    answer = Answer.PASSED if step.code == 0 else Answer.COULD_NOT_RUN if step.code in _NO_ANSWER else Answer.FAILED
    return Verification(answer, commit, f"it {step.ending}", step.output)
