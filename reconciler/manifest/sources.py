"""What a declaration draws on besides itself: briefs, environment files, programs and secrets.

Each file is read once however many units name it, and is noted so that a watcher can follow it.
"""

import io
import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cache

lazy from dotenv.parser import parse_stream

from reconciler.core import names, placeholders
from reconciler.core.model import Command, Launch, Origin
from reconciler.core.reasons import Problem, Reason
from reconciler.core.text import suggest
from reconciler.manifest.document import MAX_BYTES, MAX_VALUES
from reconciler.manifest.findings import Findings
from reconciler.manifest.site import Site

MAX_TEXT_BYTES = 2**20
MAX_COMMAND = 2**17
"""In characters. Linux runs no longer script."""
MAX_PATH = 4096
MAX_UNITS = 100_000

Reader = Callable[[str], bytes]
"""From an absolute path to its bytes. Raises OSError."""


def read_file(path: str) -> bytes:
    """At most one byte more than any limit, so that the caller can tell that there was more."""
    # A plain open of a named pipe would wait for ever for a writer.
    with open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as source:
        os.set_blocking(source.fileno(), True)
        return source.read(MAX_BYTES + 1)


class Sources:
    def __init__(self, site: Site, findings: Findings, read: Reader, strict: bool) -> None:
        self.site = site
        self.findings = findings
        self.inputs: dict[str, str | None] = {}
        self.secrets: dict[str, str] = {}
        self.texts: dict[str, str] = {}
        self.env_files: dict[str, None] = {}
        self._reader = read
        self._strict = strict
        self._folder = os.path.dirname(findings.file)
        self._contents: dict[str, str | OSError] = {}
        self._variables: dict[str, dict[str, str] | Problem] = {}
        self._keys: dict[tuple[str, ...], str | None] = {}
        self._weight = 0
        self.unsupported = cache(lambda **asked: site.unsupported(Launch(**asked)))
        """`Site.unsupported`, asked once for all units that are alike in these fields of a launch."""

    def weigh(self, values: int) -> None:
        """A short file can hand a great deal down to a great many units."""
        self._weight += values
        if self._weight > MAX_VALUES:
            message = f"with what they inherit, the units have over {MAX_VALUES:,} variables and arguments"
            raise self.findings.too_large(message, 1)

    def require_short(self, typed: str | Sequence[str], limit: int, origin: Origin) -> None:
        if len(typed if isinstance(typed, str) else "".join(typed)) > limit:
            message = f"{origin.path} is longer than {limit:,} characters"
            raise self.findings.fatal(Reason.TOO_LARGE, message, "Shorten it.", origin.line)

    def path(self, typed: str) -> str:
        return os.path.normpath(os.path.join(self._folder, os.path.expanduser(typed)))

    def host_path(self, typed: str, origin: Origin) -> str:
        """The path of something that lives on the machine, and never travels with the file."""
        self.require_short(typed, MAX_PATH, origin)
        if re.match(r"\$|\w+://|[\w.-]+@[\w.-]+:", typed):
            message = f"{origin.path} must be a path, not {'a variable' if typed[0] == '$' else 'a URL'}"
            fix = "Write the path on this machine, with ~ for your home directory."
            self.findings.error(Reason.INVALID_VALUE, message, fix, origin.line)
        elif self.site.portable and not typed.startswith(("/", "~")):
            message = f"{origin.path} is relative, so it would point into the private checkout"
            self.findings.error(Reason.INVALID_VALUE, message, "Start the path with / or ~/.", origin.line)
        return self.path(typed)

    def secret(self, value: str) -> str:
        digest = names.digest(value.encode(), self.site.key)
        self.secrets[digest] = value
        return digest

    def text(self, *parts: str) -> str | None:
        """The key in `texts` of these parts joined, or None when they are blank."""
        if parts not in self._keys:
            joined = "\n\n".join(part.strip() for part in parts if part.strip())
            self._keys[parts] = key = names.digest(joined.encode()) if joined else None
            if key:
                self.texts[key] = joined
        return self._keys[parts]

    def text_file(self, typed: str, origin: Origin) -> str | Problem:
        content = self._read(self.path(typed))
        if isinstance(content, str):
            return content
        problem = _unreadable(Reason.INVALID_VALUE, typed, content, origin)
        if self._strict:
            self.findings.error(problem.reason, problem.message, problem.fix, problem.line)
        return problem

    def variables(self, typed: str, origin: Origin) -> dict[str, str] | Problem:
        """An `env_file` as digests by variable."""
        if not self.site.read_env_files:
            # Naming another file still counts as a change.
            return {f"env_file {os.path.normpath(typed)}": ""}
        path = self.path(typed)
        if path not in self._variables:
            self._variables[path] = self._parse_variables(typed, self._read(path), origin)
        return self._variables[path]

    def command(self, typed: str | Sequence[str], origin: Origin, known: Sequence[str], beside: bool = True) -> Command:
        """Check the placeholders and expand `~`. With `beside`, a relative program starts at the fleet file."""
        command = typed if isinstance(typed, str) else tuple(typed)
        self.require_short(command, MAX_COMMAND, origin)
        for name in placeholders.used(command):
            if name not in known:
                choices = suggest(f"{{{name}}}", [f"{{{each}}}" for each in known])
                fix = f"{choices} For literal braces, put a space inside them.".lstrip()
                message = f"{{{name}}} is not a placeholder of {origin.path}"
                self.findings.error(Reason.UNKNOWN_PLACEHOLDER, message, fix, origin.line)
        if isinstance(command, str):
            return self._script(command.strip()) if beside else command.strip()
        argv = [os.path.expanduser(word) if word[:1] == "~" else word for word in command]
        if beside and argv[:1] == [""]:
            self.findings.error(Reason.INVALID_VALUE, f"{origin.path} names no program", "Put one first.", origin.line)
        if beside and argv and "/" in argv[0] and argv[0][0] != "/" and "{" not in argv[0]:
            argv[0] = self._program(argv[0])
        return tuple(argv)

    def is_beside(self, typed: str) -> bool:
        """Whether a relative path, which might also be meant in the unit's directory, names a file from ours."""
        if "/" not in typed or typed[0] in "/~":
            return False
        self._read(path := self.path(typed))
        return self.inputs[path] is not None

    def _program(self, typed: str) -> str:
        path = self.path(typed)
        return self.site.pin(path) if self.site.pin else path

    def _script(self, script: str) -> str:
        """A shell resolves paths in the unit's directory, except a first word that names a file beside ours."""
        first = re.match(r"[\w.-]+/[\w./-]+(?=[\s;&|<>]|$)", script)
        if not first or not self.is_beside(first[0]):
            return script
        return shlex.quote(self._program(first[0])) + script[first.end() :]

    def _read(self, path: str) -> str | OSError:
        if path not in self._contents:
            self.inputs[path] = None
            try:
                self._contents[path] = self._decode(path)
            except OSError as error:
                self._contents[path] = error
        return self._contents[path]

    def _decode(self, path: str) -> str:
        data = self._reader(path)
        self.inputs[path] = names.digest(data, self.site.key)
        if len(data) > MAX_TEXT_BYTES:
            raise OSError(0, f"Larger than {MAX_TEXT_BYTES >> 20} MiB")
        if b"\0" not in data:
            try:
                return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
            except UnicodeDecodeError:
                pass
        raise OSError(0, "Not UTF-8 text")

    def _parse_variables(self, typed: str, content: str | OSError, origin: Origin) -> dict[str, str] | Problem:
        if isinstance(content, OSError):
            return _unreadable(Reason.ENV_MISSING, typed, content, origin)
        found = {}
        for binding in parse_stream(io.StringIO(content)):
            if binding.key and binding.value is not None and re.fullmatch(r"[\w.-]+", binding.key, re.ASCII):
                found[binding.key] = self.secret(binding.value)
            elif binding.error or binding.key is not None:
                source, line = binding.original
                line += source[: -len(source.lstrip())].count("\n")
                message = f"line {line} of {typed} is not NAME=value"
                return Problem(Reason.INVALID_VALUE, message, "Correct that line.", origin.line)
        return found


def _unreadable(reason: Reason, typed: str, error: OSError, origin: Origin) -> Problem:
    missing = isinstance(error, FileNotFoundError)
    message = f"{typed} does not exist" if missing else f"cannot read {typed}: {error.strerror}"
    return Problem(reason, message, f"{'Create' if missing else 'Repair'} it, or correct {origin.path}.", origin.line)
