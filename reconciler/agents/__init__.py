"""The agent CLIs that a unit can name. Every pass imports this, so a CLI's own module is loaded only when needed."""

import os
from collections.abc import Mapping
from importlib import import_module

from reconciler.core.model import Launch
lazy from reconciler.agents.agent import Agent

_VARIABLES = {
    "claude": ("ANTHROPIC_", "CLAUDE_", "DISABLE_", "MAX_THINKING_TOKENS", "MCP_TIMEOUT", "NODE_EXTRA_CA_CERTS"),
    "codex": ("OPENAI_", "CODEX_"),
    "gemini": ("GEMINI_", "GOOGLE_", "NODE_EXTRA_CA_CERTS"),
}
# A CLI sets these for the commands that it runs. Passed on, they would make a unit take itself for a part of the
# session in which someone typed `fleet apply`.
_OF_A_SESSION = (
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "GEMINI_CLI_IDE_",
)

NAMES = tuple(_VARIABLES)


def get(name: str) -> Agent:
    agent: Agent = import_module(f"{__name__}.{name}").AGENT
    return agent


def first_on_path() -> str | None:
    for name in NAMES:
        for folder in os.get_exec_path():
            if os.access(program := os.path.join(folder, name), os.X_OK) and os.path.isfile(program):
                return name
    return None


def variables(name: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables with which the owner configured this CLI: its keys, endpoint and home."""
    own = _VARIABLES[name]
    return {key: value for key, value in environ.items() if key.startswith(own) and not key.startswith(_OF_A_SESSION)}


def unsupported(launch: Launch) -> Mapping[str, str]:
    """Why nothing would apply a setting, by the file's name for it."""
    if launch.cli:
        return get(launch.cli).unsupported(launch)
    given = {
        "model": launch.model,
        "args": launch.args,
        "mcp": launch.mcp,
        "tools": launch.allow or launch.deny,
        "permissions": launch.permissions,
    }
    return {name: "a `command` runs as written, and only a `cli` is given this" for name in given if given[name]}
