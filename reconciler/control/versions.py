"""One version of a declaration, from the disk or from a git ref, read for review.

The file under review may come from a stranger's pull request, and the plan goes into a public comment. So only files
of the repository are ever opened: any other path, or a link to one, reads as a placeholder that holds just its name.
Both versions are read as if they stood at the same path, so that where each was found makes no difference.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from errno import EISDIR, ENOENT
from functools import cache, cached_property

from reconciler import agents
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Desired, Launch, Unit
from reconciler.core.names import digest
from reconciler.core.reasons import BadFile, Diagnostic, FleetError, Reason, Severity, UsageError
from reconciler.manifest.document import EMPTY, Table, parse
from reconciler.manifest.findings import Findings
from reconciler.manifest.load import load
from reconciler.manifest.site import Site
from reconciler.manifest.sources import Reader, read_file
from reconciler.work import git

DEFAULT_CLI = "(first CLI on PATH)"
FURTHEST_BACK = 20
_OUTSIDE = b"outside the repository: "
_KEY = os.urandom(32)


class Version(Frozen, dict=True):
    desired: Desired
    data: bytes = b"{}"

    @cached_property
    def document(self) -> Table:
        """For what the model does not keep: hosts, and the lines of settings that belong to no unit."""
        document: Table = parse(self.data, Findings(self.desired.file))
        return document

    def host(self, unit: Unit) -> str | None:
        return self._at(("projects", unit.project) if unit.project else (unit.id,)).get("host", "").lower() or None

    def line(self, *keys: str) -> int | None:
        return self._at(keys[:-1]).lines.get(keys[-1])

    def worker_line(self, project: str, kind: str, setting: str) -> int | None:
        """The strongest place that sets it."""
        for keys in (("types", kind), ("projects", project, "worker"), ("defaults",)):
            own = self._at(keys)
            for table in (own, self._at(("profiles", own.get("profile", "")))):
                if line := table.lines.get(setting) or table.lines.get(f"{setting}_file"):
                    return line
        return self.line("projects", project)

    def _at(self, keys: tuple[str, ...]) -> Table:
        table = self.document
        for key in keys:
            table = found if isinstance(found := table.get(key), Table) else EMPTY
        return table


def repository_of(file: str) -> str | None:
    folder = os.path.dirname(file)
    while not os.path.lexists(f"{folder}/.git"):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def proposed(file: str, portable: bool) -> Version:
    return _load(file, _from_disk(file), portable)


def earlier(file: str, against: str) -> tuple[Version, tuple[Diagnostic, ...]]:
    """`against` is a file, a git ref, or REF:PATH. Also returns what a reader must know about how it was taken."""
    if not os.path.exists(against) or os.path.isdir(against):
        return _at_ref(file, against)
    other = os.path.abspath(against)
    try:
        return _load(file, _moved(file, other, _from_disk(other), _from_disk(file))), ()
    except BadFile as error:
        raise BadFile(tuple(replace(found, file=other) for found in error.diagnostics)) from None


def _moved(file: str, other: str, theirs: Reader, ours: Reader) -> Reader:
    """Reads `other` as if it stood at `file`, with what stands beside it."""

    def read(path: str) -> bytes:
        if path == file:
            return theirs(other)
        # A lone copy, as from `git show`, has no briefs beside it and shares ours.
        beside = os.path.normpath(os.path.join(os.path.dirname(other), os.path.relpath(path, os.path.dirname(file))))
        with suppress(FileNotFoundError):
            if not (found := theirs(beside)).startswith(_OUTSIDE):
                return found
        return ours(path)

    return read


def _at_ref(file: str, against: str) -> tuple[Version, tuple[Diagnostic, ...]]:
    ref, _, moved_from = against.partition(":")
    root = repository_of(file)
    try:
        tip = root and ref and git.resolve(root, ref)
    except FleetError as error:
        raise UsageError(Reason.GIT_FAILED, str(error), error.problem.fix) from None
    if not root or not tip:
        message = f"{against} is neither a file nor a commit of the repository that holds {os.path.basename(file)}"
        raise UsageError(Reason.NOT_FOUND, message, "In CI, fetch it first: a shallow checkout has only one commit.")
    stood_at = os.path.normpath(os.path.join(root, moved_from)) if moved_from else file
    # A fleet that follows the branch stays at the last commit that loaded, so a repair is shown from there.
    broken = None
    for commit in git.git(root, "rev-list", "--first-parent", f"--max-count={FURTHEST_BACK}", tip).split():
        with _from_commit(root, commit) as blob:
            try:
                version = _load(file, _moved(file, stood_at, blob, blob))
            except BadFile as error:
                broken = broken or error.problem
                if error.problem.reason is Reason.NO_FILE:
                    break
                continue
        return version, _caveat(against, broken.reason, f"commit {commit[:7]}") if broken else ()
    if moved_from and broken and broken.reason is Reason.NO_FILE:
        raise UsageError(Reason.NO_FILE, f"{ref} has no file {moved_from}", "Give its path from the repository's top.")
    return Version(Desired("", file)), _caveat(against, broken.reason if broken else Reason.NO_FILE, "an empty fleet")


def _caveat(against: str, reason: Reason, instead: str) -> tuple[Diagnostic, ...]:
    lack = "has no such file" if reason is Reason.NO_FILE else "has a file that does not load"
    fix = "If the file has moved, give REF:PATH." if reason is Reason.NO_FILE else ""
    return (Diagnostic(Severity.WARNING, reason, f"{against} {lack}, so this is a comparison with {instead}", fix),)


def _load(file: str, reader: Reader, portable: bool = False) -> Version:
    read = cache(reader)

    @cache
    def pin(program: str) -> str:
        """A program beside the file compares by its content."""
        try:
            content = read(program)
        except OSError:
            return program
        return program if content.startswith(_OUTSIDE) else f"{program}@{digest(content)[:7]}"

    def site_for(name: str) -> Site:
        return Site(f"/STATE/{name}", _KEY, None, DEFAULT_CLI, _unsupported, pin, portable, read_env_files=False)

    with suppress(OSError):
        if read(file).startswith(_OUTSIDE):
            raise Findings(file).fatal(Reason.NO_FILE, "it is a link to a file outside the repository", "", None)
    return Version(load(file, site_for, read=read).desired, read(file))


def _unsupported(launch: Launch) -> Mapping[str, str]:
    return {} if launch.cli == DEFAULT_CLI else agents.unsupported(launch)


def _within(root: str, path: str) -> str | None:
    """Its path from the root. Git's own folder holds credentials, and is no part of the repository's content."""
    relative = os.path.relpath(path, root)
    return None if {"..", ".git"} & set(relative.lower().split("/")) else relative


def _from_disk(file: str) -> Reader:
    repository = repository_of(file)
    root = os.path.realpath(repository or os.path.dirname(file))

    def read(path: str) -> bytes:
        # With no repository there is no pull request, and the user's own link is followed.
        if (path == file and not repository) or _within(root, os.path.realpath(path)):
            return read_file(path)
        return _OUTSIDE + os.fsencode(path)

    return read


@contextmanager
def _from_commit(root: str, commit: str) -> Iterator[Reader]:
    """One git process serves every file, however many briefs there are."""
    argv = git.command(root, "cat-file", "--batch", "--follow-symlinks")
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, env=git.environment(), stdin=pipe, stdout=pipe, start_new_session=True) as child:

        def read(path: str) -> bytes:
            assert child.stdin and child.stdout
            relative = _within(root, path)
            if relative is None or "\n" in relative or "\0" in relative:
                return _OUTSIDE + os.fsencode(path)
            child.stdin.write(os.fsencode(f"{commit}:{relative}\n"))
            child.stdin.flush()
            header = child.stdout.readline().split()
            if not header:
                raise UsageError(Reason.GIT_FAILED, f"git could not read {relative} at {commit[:7]}")
            content = child.stdout.read(int(header[-1]) + 1)[:-1] if header[-1].isdigit() else None
            kind = None if content is None else header[-2]
            if kind == b"symlink":
                return _OUTSIDE + os.fsencode(path)
            if content is None or kind != b"blob":
                code = EISDIR if kind == b"tree" else ENOENT
                raise OSError(code, os.strerror(code))
            return content

        yield read
