"""What a repository says about itself, so that nobody has to be asked. Nothing in it is run."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import one_line
from reconciler.manifest.sources import read_file
from reconciler.work import git

_MAX_KEYWORDS = 6
_LOCKED_NODE = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "bun.lock": ("bun install --frozen-lockfile", "bun run test"),
    "bun.lockb": ("bun install --frozen-lockfile", "bun run test"),
    "package-lock.json": ("npm ci", "npm test"),
}
_BY_FILE = {
    "gradlew": ("Java", None, "./gradlew test"),
    "mvnw": ("Java", None, "./mvnw -q test"),
    "pom.xml": ("Java", None, "mvn -q test"),
    "mix.exs": ("Elixir", "mix deps.get", "mix test"),
    "Package.swift": ("Swift", None, "swift test"),
    ".rspec": ("Ruby", "bundle install", "bundle exec rspec"),
    "Gemfile": ("Ruby", "bundle install", "bundle exec rake test"),
}


class Stack(Frozen):
    language: str | None = None
    setup: str | None = None
    verify: str | None = None
    keywords: tuple[str, ...] = ()


def git_root(path: str) -> str:
    if not os.path.isdir(path):
        raise FleetError(
            Reason.REPO_MISSING, f"{path} is not a directory", "Clone the repository, or correct the path."
        )
    done = git.attempt(path, "rev-parse", "--show-toplevel")
    if done.returncode:
        message = f"{path} is not in a git checkout: {one_line(done.stderr).removeprefix('fatal: ')}"
        raise FleetError(Reason.NOT_A_GIT_REPO, message, "Run `git init` there, and make a first commit.")
    return done.stdout.removesuffix("\n")


def detect(root: str) -> Stack:
    folder = Path(root)
    stack = next(_stacks(folder), Stack())
    by_make = "make test" if re.search(r"(?m)^test *:(?!=)", _text(folder / "Makefile")) else None
    keywords = dict.fromkeys(word for word in stack.keywords if word.isprintable() and 2 < len(word) <= 40)
    return Stack(stack.language, stack.setup, stack.verify or by_make, tuple(keywords)[:_MAX_KEYWORDS])


def _stacks(folder: Path) -> Iterator[Stack]:
    if any((folder / name).exists() for name in ("pyproject.toml", "setup.py", "requirements.txt", "pytest.ini")):
        yield _python(folder)
    if (folder / "Cargo.toml").exists():
        yield Stack("Rust", None, "cargo test", _words(_parsed(folder / "Cargo.toml", tomllib.loads).get("package")))
    if (folder / "go.mod").exists():
        module = re.findall(r"(?m)^module +(\S+)", _text(folder / "go.mod"))
        yield Stack(
            "Go",
            "go mod download",
            "go test ./...",
            tuple(re.sub(r"/v\d+$", "", path).rpartition("/")[2] for path in module),
        )
    if (folder / "package.json").exists():
        yield _node(folder)
    yield from (Stack(*known) for name, known in _BY_FILE.items() if (folder / name).exists())


def _python(folder: Path) -> Stack:
    words = _words(_parsed(folder / "pyproject.toml", tomllib.loads).get("project"))
    tested = any((folder / name).exists() for name in ("tests", "test", "pytest.ini")) or any(folder.glob("test_*.py"))
    tested = tested or "pytest" in _text(folder / "pyproject.toml")
    for lock, setup, runner in (("uv.lock", "uv sync", "uv run"), ("poetry.lock", "poetry install", "poetry run")):
        if (folder / lock).exists():
            return Stack("Python", setup, f"{runner} pytest -q" if tested else None, words)
    return Stack("Python", None, "python3 -m pytest -q" if tested else None, words)


def _node(folder: Path) -> Stack:
    package = _parsed(folder / "package.json", json.loads)
    locked = (commands for lock, commands in _LOCKED_NODE.items() if (folder / lock).exists())
    setup, verify = next(locked, ("npm install --no-package-lock", "npm test"))
    scripts = package.get("scripts")
    # `npm init` writes a test script that only fails.
    tested = isinstance(scripts, dict) and "test" in scripts and "no test specified" not in str(scripts["test"])
    language = "TypeScript" if (folder / "tsconfig.json").exists() else "JavaScript"
    return Stack(language, setup, verify if tested else None, _words(package))


def _words(package: Any) -> tuple[str, ...]:
    """A package's name, without its scope, and its keywords."""
    if not isinstance(package, dict):
        return ()
    listed = package["keywords"] if isinstance(package.get("keywords"), list) else []
    return tuple(word.rpartition("/")[2] for word in (package.get("name"), *listed) if isinstance(word, str))


def _parsed(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        value = parse(_text(path))
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def _text(path: Path) -> str:
    try:
        return read_file(str(path)).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""
