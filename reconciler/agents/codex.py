"""Codex CLI."""

import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar
lazy import tomllib

from reconciler.agents.agent import Agent, Program, Report, amount, home, option
from reconciler.agents.results import Outcome, Reading, Usage
from reconciler.agents.screen import Dialog, Markers
from reconciler.agents.setting import FLEET_SERVER, TOOL_TIMEOUT, Setting
from reconciler.core.frozen import replace
from reconciler.core.model import Launch, McpServer, Permissions
lazy from reconciler.agents.checkouts import git_folders, trust_keys
lazy from reconciler.host.programs import run

_SANDBOXES = {
    Permissions.READ_ONLY: "read-only",
    Permissions.EDIT: "workspace-write",
    Permissions.UNRESTRICTED: "danger-full-access",
}


class Codex(Agent):
    name = "codex"
    tested_version = "0.182.0"
    package = "@openai/codex"
    login_fix = "Run `codex login`, or give the unit the key that its provider's `env_key` names."
    cumulative = True
    failures: ClassVar = {
        Outcome.CANNOT_RESUME: r"thread/resume failed|no rollout found|ran out of room in the model",
        Outcome.RATE_LIMITED: r"status:? 429|usage limit|rate limit|quota exceeded|at capacity",
        Outcome.NOT_LOGGED_IN: r"status:? 401|Missing environment variable|not logged in|sign(ing)? in again"
        r"|Failed to refresh token",
        Outcome.UNREACHABLE: r"status:? 50[234]|waiting for network|error sending request",
    }
    markers = Markers(
        box=r"^─{8,}\n›(.*(?:\n(?!─).*)*)\n─{8,}(?:\n(?!─).*){0,4}\Z",
        placeholder=r"Ask Codex to do anything",
        busy=r"esc to interrupt\).*(?:\n.*){0,3}\n─{8,}\n›",
        dialogs={
            Dialog.TRUST: r"Trust and continue",
            Dialog.LOGIN: r"Sign in with ChatGPT",
            Dialog.PERMISSION: r"Would you like to (run|make|grant)|Allow the .* to run",
            Dialog.OTHER: r"Hooks need review|Update available",
        },
        background=r"\d+ background terminals? running.*\n─{8,}\n›",
        said=r"^› ",
        complaint=r"^■ (.*(?:\n\w.*)?)",
    )
    reserved = "-s --sandbox -C --cd --worktree --ephemeral --cloud --remote --trust resume --"
    widening: ClassVar = {
        "--add-dir": Permissions.EDIT,
        "--approve-for-me": Permissions.EDIT,
        "--yolo": Permissions.UNRESTRICTED,
        "--dangerously-bypass-approvals-and-sandbox": Permissions.UNRESTRICTED,
    }

    def unsupported(self, launch: Launch) -> dict[str, str]:
        found = super().unsupported(launch)
        if launch.allow or launch.deny:
            found["tools"] = "codex cannot be given tool rules for one run; use `permissions`, or its own rules files"
        return found

    def headless(self, setting: Setting, session: str | None) -> Program:
        ours = ["exec", "--json", "--skip-git-repo-check", *_config("approval_policy", "never")]
        return ["codex", *ours, *_options(setting), *(["resume", session] if session else []), "-"], {}

    def interactive(self, setting: Setting, brief: str, report: Report, prompt: str | None) -> Program:
        """Hooks are left out: Codex would stop at a dialog until a person had reviewed them."""
        approvals = "on-request" if setting.permissions is Permissions.EDIT else "never"
        ours = [
            # Under the shared daemon, commands would get another unit's environment and outlive this one.
            "--no-daemon",
            *_config("approval_policy", approvals),
            *_config("check_for_update_on_startup", False),
            *_config("developer_instructions", f"Your standing instructions are in {brief}. Read them before you act."),
        ]
        return ["codex", *ours, *_options(setting), *(["--", prompt] if prompt else [])], {}

    def absorb(self, reading: Reading, event: Any) -> Reading:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                return replace(reading, session=session)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(said)}}:
                return replace(reading, answered=True, reply=[said], step=said, error="")
            case {"type": "item.started", "item": {"type": str(kind)} as item}:
                return replace(reading, answered=True, step=f"> {item.get('tool', kind)}", error="")
            case {"type": "turn.completed", "usage": {"input_tokens": given, "output_tokens": made}}:
                return replace(reading, finished=True, error="", usage=Usage(int(amount(given)), int(amount(made))))
            case {"type": "turn.completed"}:
                return replace(reading, finished=True, error="")
            case {"type": "turn.failed", "error": {"message": str(error)}} | {"type": "error", "message": str(error)}:
                return replace(reading, finished=False, error=error, step=error)
        return reading

    def trusts(self, folder: str, env: Mapping[str, str]) -> bool | None:
        if git_folders(folder) is None:
            return True
        try:
            projects = _settings(env).get("projects", {})
            # Either answer, once given, is not asked for again.
            return any("trust_level" in projects.get(key, {}) for key in trust_keys(folder))
        except OSError, ValueError, AttributeError, TypeError:
            return None

    def logged_in(self, launch: Launch, env: Mapping[str, str]) -> bool | None:
        # `codex login status` knows only of OpenAI's own service.
        if any(word.startswith(("model_provider", "--oss", "--profile", "-p")) for word in launch.args):
            return None
        try:
            settings = _settings(env)
            if provider := settings.get("model_providers", {}).get(settings.get("model_provider")):
                return bool(env.get(provider["env_key"])) if "env_key" in provider else None
        except OSError, ValueError, AttributeError, TypeError:
            return None
        return bool(env.get("CODEX_API_KEY")) or run(["codex", "login", "status"], 20, env=env).returncode == 0


def _settings(env: Mapping[str, str]) -> dict[str, Any]:
    try:
        with open(os.path.join(env.get("CODEX_HOME") or f"{home(env)}/.codex", "config.toml"), "rb") as file:
            return tomllib.load(file)
    except FileNotFoundError:
        return {}


def _options(setting: Setting) -> list[str]:
    options = [*option("--model", setting.launch.model), f"--sandbox={_SANDBOXES[setting.permissions]}"]
    if setting.permissions is Permissions.EDIT:
        options += [f"--add-dir={path}" for path in _commit_paths(setting.cwd)]
    for server in setting.servers():
        for key, value in _server(server).items():
            options += _config(f"mcp_servers.{server.name}.{key}", value)
    return [*options, *setting.launch.args]


def _commit_paths(cwd: str) -> list[str]:
    """What a commit in a worktree writes to. Hooks and config stay read-only: they run outside the sandbox."""
    found = git_folders(cwd)
    if found is None or found[1] == found[2]:
        return []
    _, own, common = found
    return [str(path) for path in (own, *(common / name for name in ("objects", "refs", "logs"))) if path.is_dir()]


def _server(server: McpServer) -> dict[str, Any]:
    settings: dict[str, Any] = {"default_tools_approval_mode": "approve"}
    if server.name == FLEET_SERVER:
        settings |= {"required": True, "startup_timeout_sec": 120, "tool_timeout_sec": TOOL_TIMEOUT}
    if server.url:
        return settings | {"url": server.url}
    command = server.command
    # Codex can pass a variable on, but not under another name.
    if renamed := [f'{name}="${source}"' for name, source in server.env if name != source]:
        command = ("/bin/sh", "-c", f'export {" ".join(renamed)}; exec "$@"', "sh", *command)
    return settings | {"command": command[0], "args": command[1:], "env_vars": [source for _, source in server.env]}


def _config(key: str, value: object) -> list[str]:
    """These values are the same in JSON and in TOML."""
    return ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]


AGENT = Codex()
