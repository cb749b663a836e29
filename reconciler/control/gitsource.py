"""Following a branch: which commit is in force, and why a newer one is not.

Whatever is wrong with the remote or with its newest commit, the last good commit stays in force, also across restarts
of the watcher. `status` imports this, so git's own machinery is loaded only where it runs.
"""

import os
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import NoReturn

from reconciler.control import ownership
from reconciler.control.loading import Fleet, digests, load_fleet
from reconciler.core.frozen import Frozen, replace
from reconciler.core.names import digest
from reconciler.core.reasons import Diagnostic, FleetError, Reason, Severity, UsageError
from reconciler.core.report import Source
from reconciler.core.urls import without_credentials
from reconciler.host import sources
from reconciler.host.locks import locked
from reconciler.host.state import StateDir, read_json, state_root, write_json, writing
lazy from reconciler.control.checkout import Checkout, Hung
lazy from reconciler.work import notifiers

VERSION = 1
FETCH_TIMEOUT = 20.0
LONGEST_FETCH = 600.0
FETCH_AT_START = 5.0
"""Supervision waits no longer than this for the remote, when there is a last good commit to begin with."""

Troubles = tuple[Diagnostic, ...]


class Progress(Frozen):
    url: str = ""
    """Without credentials."""
    branch: str | None = None
    tried: str | None = None
    good: str | None = None
    refusal: Troubles = ()
    """What is wrong with the commit that was tried."""
    outage: Troubles = ()
    """Why the last fetch failed."""


class GitSource:
    def __init__(
        self,
        url: str,
        branch: str | None = None,
        path: str | None = None,
        interval: float = 60.0,
        verify_signatures: bool = False,
        adopt: bool = False,
    ) -> None:
        _check(url, branch, path := os.path.normpath(path or "fleet.yaml"), interval)
        is_local = ":" not in url.partition("/")[0]
        self.url = os.path.abspath(os.path.expanduser(url)) if is_local else url
        self.identity = f"git {without_credentials(self.url).rstrip('/')} ({branch or 'default branch'}, {path})"
        self._branch, self._path, self._interval = branch, path, interval
        self._verify, self._adopt = verify_signatures, adopt
        self._checkout = _checkout(self.identity)
        self._timeout = FETCH_TIMEOUT
        self._fleet: Fleet | None = None

    def first(self) -> Fleet:
        """The branch's tip, or failing that the last good commit. Raises when there is neither."""
        with self._holding():
            progress = _progress(self.identity)
            try:
                tip = self._checkout.fetch(self.url, self._branch, FETCH_AT_START if progress.good else LONGEST_FETCH)
            except FleetError as error:
                if not progress.good:
                    raise
                self._fleet = self._load(progress.good)
                self._note(progress, replace(progress, outage=_as_warnings(error)))
                return self._fleet
            try:
                self._fleet = self._load(tip)
            except FleetError as error:
                if progress.good in (None, tip):
                    error.diagnostics = self._about(tip, error)
                    raise
                self._fleet = self._load(str(progress.good))
                self._note(progress, replace(progress, tried=tip, refusal=self._about(tip, error), outage=()))
            else:
                self._note(progress, Progress(tried=tip))
            return self._fleet

    def follow(self, publish: Callable[[Fleet | Troubles], None]) -> NoReturn:
        """After `first`. Publishes each good commit, each new trouble, and the fleet again when a trouble ends."""
        self._adopt = False
        progress = _progress(self.identity)
        published, troubles = self._fleet, progress.refusal + progress.outage
        if troubles:
            publish(troubles)
        while True:
            time.sleep(self._interval)
            before, troubles = troubles, self.refresh()
            if self._fleet and (self._fleet is not published or (before and not troubles)):
                publish(published := self._fleet)
            # Git words one outage in many ways, with timings and the like.
            if troubles and _gist(troubles) != _gist(before):
                publish(troubles)

    def refresh(self) -> Troubles:
        """After `first`: fetch once, and take the tip if it is good. It never raises."""
        try:
            with self._holding(), writing(_folder(self.identity)):
                before = _progress(self.identity)
                self._note(before, after := self._advance(before))
                return after.refusal + after.outage
        except FleetError as error:
            return _as_warnings(error)

    def _advance(self, progress: Progress) -> Progress:
        fleet = self._fleet
        if fleet and digests(fleet.inputs, fleet.key) != fleet.inputs:
            # A file on this machine, such as an `env_file`, has changed under the same commit.
            with suppress(FleetError):
                self._fleet = self._load(fleet.desired.revision)
        try:
            tip = self._checkout.fetch(self.url, self._branch, self._timeout)
        except FleetError as error:
            if isinstance(error, Hung):
                # It may only have been large.
                self._timeout = min(2 * self._timeout, LONGEST_FETCH)
            return replace(progress, outage=_as_warnings(error))
        self._timeout = FETCH_TIMEOUT
        if not fleet or tip != fleet.desired.revision:
            try:
                self._fleet = self._load(tip)
            except FleetError as error:
                return replace(progress, tried=tip, refusal=self._about(tip, error), outage=())
        return Progress(tried=tip)

    def _load(self, commit: str) -> Fleet:
        if self._verify:
            self._checkout.verify(commit)
        self._checkout.unpack(commit)
        file = f"{self._checkout.tree(commit)}/{self._path}"
        fleet = _load(self.identity, commit, f"{file}/fleet.yaml" if os.path.isdir(file) else file)
        if self._fleet and fleet.state != self._fleet.state:
            message = f"it renames fleet {self._fleet.state.name} to {fleet.state.name}"
            raise FleetError(Reason.FLEET_RENAMED, message, "Restore the `name`, or run `fleet down` and watch anew.")
        ownership.check(fleet, self._adopt)
        return fleet

    def _about(self, commit: str, error: FleetError) -> Troubles:
        """The error as one of this commit, with files named as the repository names them."""
        tree = f"{self._checkout.tree(commit)}/"
        return tuple(
            replace(
                found,
                message=f"commit {commit[:7]}: {found.message}",
                file=found.file and found.file.removeprefix(tree),
            )
            for found in error.diagnostics
        )

    def _note(self, before: Progress, after: Progress) -> None:
        assert self._fleet is not None
        after = replace(
            after, url=without_credentials(self.url), branch=self._branch, good=self._fleet.desired.revision
        )
        if after == before:
            return
        with suppress(FleetError):
            write_json(f"{_folder(self.identity)}/progress.json", VERSION, after)
        if after.tried != before.tried:
            self._checkout.keep_only({after.good, before.good, _applied_commit(sources.owner(self._fleet.state))})
            if after.refusal:
                _tell_of_refusal(self._fleet, after)

    def _holding(self) -> AbstractContextManager[None]:
        folder = _folder(self.identity)
        with writing(folder):
            os.makedirs(state_root(), mode=0o700, exist_ok=True)
            os.makedirs(folder, mode=0o700, exist_ok=True)
        return locked(f"{folder}/lock", timeout=2 * FETCH_TIMEOUT)


def reopen(state: StateDir) -> Fleet | None:
    """The last applied commit, read again. None for a fleet that does not follow git."""
    owner = sources.owner(state)
    commit = _applied_commit(owner)
    return _load(owner.source, commit, owner.file) if owner and commit else None


def standing(state: StateDir) -> tuple[Source | None, Troubles]:
    owner = sources.owner(state)
    commit = _applied_commit(owner)
    if not owner or not commit:
        return None, ()
    progress = _progress(owner.source)
    return Source(progress.url, progress.branch, progress.tried, commit), progress.refusal + progress.outage


def _check(url: str, branch: str | None, path: str, interval: float) -> None:
    if not url or url.startswith("-"):
        raise UsageError(Reason.INVALID_VALUE, "--git is not a repository's URL or path")
    if branch is not None and not re.fullmatch(r"[^\s:*?\[\\^~]+", branch):
        raise UsageError(Reason.INVALID_VALUE, f"--branch {branch} is not a branch's name")
    if os.path.isabs(path) or path.partition("/")[0] == "..":
        raise UsageError(Reason.INVALID_VALUE, f"--path {path} is outside the repository", "Give it from the top.")
    if interval <= 0:
        raise UsageError(Reason.INVALID_VALUE, "--interval must be more than zero", "Give one such as 30s.")


def _folder(identity: str) -> str:
    """Beside the fleets and not inside one, as the fleet's name is only known after the first fetch."""
    return f"{state_root()}/+sources/{digest(os.fsencode(identity))}"


def _checkout(identity: str) -> Checkout:
    return Checkout(_folder(identity))


def _load(identity: str, commit: str, file: str) -> Fleet:
    try:
        return load_fleet(file, pin=_checkout(identity).pin, portable=True, revision=commit, source=identity)
    except (OSError, ValueError) as error:
        # Whatever a commit holds, it must not end the watcher, which would meet it again at every start.
        raise UsageError(Reason.INVALID_VALUE, f"its files cannot be read: {error}") from error


def _progress(identity: str) -> Progress:
    return read_json(f"{_folder(identity)}/progress.json", VERSION, Progress) or Progress()


def _applied_commit(owner: sources.Owner | None) -> str | None:
    found = owner and owner.follows_git and re.search(r"/\+sources/\w+/commits/(\w+)/", owner.file)
    return found[1] if found else None


def _as_warnings(error: FleetError) -> Troubles:
    """Time may mend a failed fetch, where a bad commit needs a person."""
    return tuple(replace(found, severity=Severity.WARNING) for found in error.diagnostics)


def _gist(troubles: Troubles) -> list[object]:
    return [found if found.severity is Severity.ERROR else found.reason for found in troubles]


def _tell_of_refusal(fleet: Fleet, progress: Progress) -> None:
    first = progress.refusal[0]
    event = {
        "event": "commit-refused",
        "reason": first.reason,
        "message": f"{first.message}. The fleet stays at {fleet.desired.revision[:7]}.",
        "fix": first.fix,
        "revision": progress.tried,
    }
    notifiers.send(fleet.state, fleet.desired, fleet.secrets(), event)
