"""Claude Code."""

import json
import signal
from collections.abc import Mapping
from typing import Any, ClassVar

from reconciler.agents.agent import Agent, Program, Report, amount, home, hooks, option
from reconciler.agents.results import Outcome, Reading, Usage
from reconciler.agents.screen import Dialog, Markers, Phase
from reconciler.agents.setting import FLEET_SERVER, Setting
from reconciler.core.frozen import replace
from reconciler.core.model import Launch, McpServer, Mode, Permissions
lazy from reconciler.agents.checkouts import trust_keys
lazy from reconciler.host.programs import run

_MODES = {
    Permissions.READ_ONLY: "dontAsk",
    Permissions.EDIT: "acceptEdits",
    Permissions.UNRESTRICTED: "bypassPermissions",
}
_EDITING_TOOLS = ("Edit", "Write", "NotebookEdit", "EnterWorktree")
_HOOKS = {
    "UserPromptSubmit": Phase.BUSY,
    "PermissionRequest": Phase.ASKING,
    "PostToolUse": Phase.BUSY,
    "Stop": Phase.IDLE,
    "StopFailure": Phase.FAILED,
}
_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_ERRORS = {
    "rate_limit": Outcome.RATE_LIMITED,
    "authentication_failed": Outcome.NOT_LOGGED_IN,
    "error_max_turns": Outcome.OUT_OF_TURNS,
}


class Claude(Agent):
    name = "claude"
    tested_version = "2.1.361"
    package = "@anthropic-ai/claude-code"
    login_fix = "Run `claude auth login`, or give the unit ANTHROPIC_API_KEY."
    cumulative = True
    hooks_tell_failure = True
    interrupt = signal.SIGINT  # On SIGTERM it does not say what the turn cost.
    failures: ClassVar = {
        Outcome.CANNOT_RESUME: r"No conversation found|Prompt is too long|--allow-account-switch",
        Outcome.RATE_LIMITED: r"\b(429|529)\b|hit your [\w ]{0,40}limit|usage limit|overloaded",
        Outcome.NOT_LOGGED_IN: r"Not logged in|run /login|Failed to authenticate|Invalid API key|balance is too low",
        Outcome.UNREACHABLE: r"API Error: (50[234]|Connection|Unable to connect|Can.t reach)|\b(ENOTFOUND|EAI_AGAIN)\b",
    }
    markers = Markers(
        box=r"^─{8}.*\n❯(.*(?:\n(?!─).*)*)\n─{8,}(?:\n(?!─).*){0,8}\Z",
        placeholder=r'Try ".*"|Send a message to try again|Once fixed, send a message',
        busy=r"^─{8,}\n(?:(?!─).*\n)*?(?!─)(?>.*?esc to interrupt).*+(?:\n(?!─).*+)*+\Z",
        dialogs={
            Dialog.TRUST: r"Yes, I trust this folder",
            Dialog.LOGIN: r"Select login method|Do you want to use this API key\?",
            Dialog.PERMISSION: r"Do you want to (?!use this API)|Would you like to proceed\?",
            Dialog.LIMIT: r"wait for limit to reset",
            Dialog.OTHER: r"Choose the text style|Security notes:|Bypass Permissions mode|New MCP server found"
            r"|Background work is running",
        },
        background=r"· \d+ (shell|agent|background task|local agent)s?\b.*\Z",
        watching=r"· \d+ monitors?\b.*\Z",
        said=r"^❯ ",
        complaint=r"^\W+(API [Ee]rror.*|Not logged in.*|Failed to authenticate.*|You.ve hit your.*)",
    )
    reserved = (
        "-p --print --output-format --input-format -r --resume -c --continue --session-id --fork-session"
        " --no-session-persistence --bg --background -w --worktree --"
    )
    widening: ClassVar = {
        "--permission-mode": Permissions.EDIT,
        "--allowedTools": Permissions.EDIT,
        "--allowed-tools": Permissions.EDIT,
        "bypassPermissions": Permissions.UNRESTRICTED,
        "--dangerously-skip-permissions": Permissions.UNRESTRICTED,
        "--allow-dangerously-skip-permissions": Permissions.UNRESTRICTED,
    }

    def unsupported(self, launch: Launch) -> dict[str, str]:
        found = super().unsupported(launch)
        editing = [rule for rule in launch.allow if rule.partition("(")[0] in _EDITING_TOOLS]
        if editing and launch.permissions is Permissions.READ_ONLY:
            found["tools"] = f"`read-only` denies {editing[0]}, and deny wins; declare `permissions: edit`"
        if launch.mode is Mode.INTERACTIVE and any(word.partition("=")[0] == "--settings" for word in launch.args):
            found["args"] = "`--settings` would replace the hooks that tell fleet when claude is busy"
        return found

    def headless(self, setting: Setting, session: str | None) -> Program:
        ours = ["--print", "--output-format=stream-json", "--verbose", *option("--resume", session)]
        return _command(setting, ours), {}

    def interactive(self, setting: Setting, brief: str, report: Report, prompt: str | None) -> Program:
        settings = {
            "hooks": hooks(_HOOKS, report),
            # Declaring `unrestricted` is the consent that this warning asks for.
            "skipDangerousModePermissionPrompt": setting.permissions is Permissions.UNRESTRICTED,
        }
        argv = _command(setting, [f"--settings={json.dumps(settings)}", f"--append-system-prompt-file={brief}"])
        # Each of these calls the model while the agent is idle, and a suggestion looks like a draft.
        quiet = {
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
            "CLAUDE_CODE_ENABLE_AWAY_SUMMARY": "0",
            "CLAUDE_CODE_DISABLE_CRON": "1",
        }
        return [*argv, *(["--", prompt] if prompt else [])], quiet

    def absorb(self, reading: Reading, event: Any) -> Reading:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                return replace(reading, session=session)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": time}}:
                return replace(reading, resets_at=amount(time))
            case {"type": "assistant", "error": str(kind), "parent_tool_use_id": None}:
                return replace(reading, outcome=_ERRORS.get(kind))
            case {"type": "assistant", "message": {"content": [*_, {"type": "tool_use", "name": str(tool)}]}}:
                return replace(reading, answered=True, step=f"> {tool}")
            case {"type": "assistant", "message": {"content": [*_, {"text": str(said)}]}, "parent_tool_use_id": None}:
                return replace(reading, answered=True, reply=[said], step=said)
            case {"type": "result"}:
                return _concluded(reading, event)
        return reading

    def trusts(self, folder: str, env: Mapping[str, str]) -> bool | None:
        try:
            with open(f"{env.get('CLAUDE_CONFIG_DIR') or home(env)}/.claude.json", "rb") as file:
                projects = json.load(file).get("projects", {})
            return any(projects.get(key, {}).get("hasTrustDialogAccepted") is True for key in trust_keys(folder))
        except FileNotFoundError:
            return False
        except OSError, ValueError, AttributeError:
            return None

    def logged_in(self, launch: Launch, env: Mapping[str, str]) -> bool | None:
        return {0: True, 1: False}.get(run(["claude", "auth", "status"], 20, env=env).returncode)


def _command(setting: Setting, ours: list[str]) -> list[str]:
    launch, servers = setting.launch, setting.servers()
    allow = [*(f"mcp__{s.name}" for s in servers), *(f"Bash({start} *)" for start in setting.commands()), *launch.allow]
    deny = list(launch.deny)
    if setting.permissions is Permissions.READ_ONLY:
        deny += [*_EDITING_TOOLS, "Bash(git *--output*)"]
    return [
        "claude",
        *ours,
        *option("--model", launch.model),
        f"--permission-mode={_MODES[setting.permissions]}",
        *["--allowedTools", *allow],
        *(["--disallowedTools", *deny] if deny else []),
        f"--mcp-config={json.dumps({'mcpServers': {server.name: _server(server) for server in servers}})}",
        # Also ends the list options above, which would take in whatever followed them.
        "--strict-mcp-config",
        *launch.args,
    ]


def _server(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "url": server.url}
    env = {name: f"${{{source}}}" for name, source in server.env if name != source}
    return {
        "command": server.command[0],
        "args": server.command[1:],
        "env": env,
        "alwaysLoad": server.name == FLEET_SERVER,
    }


def _concluded(reading: Reading, event: dict[str, Any]) -> Reading:
    # `usage` leaves out subagents. `modelUsage` has them, and like the cost it runs on from before a resume.
    models = _members(event.get("modelUsage"), dict)
    usage = Usage(
        sum(int(amount(model.get(kind))) for model in models for kind in _INPUT),
        sum(int(amount(model.get("outputTokens"))) for model in models),
        amount(event.get("total_cost_usd")),
    )
    denied = tuple(str(denial.get("tool_name")) for denial in _members(event.get("permission_denials"), dict))
    reading = replace(reading, usage=usage, denied=reading.denied + denied)
    said = event["result"] if isinstance(event.get("result"), str) else ""
    # `subtype` says "success" even after an API error.
    if event["is_error"] is False:
        return replace(reading, finished=True, reply=[said] if said else reading.reply, error="", outcome=None)
    error = said or "; ".join(_members(event.get("errors"), str))
    return replace(reading, finished=False, error=error, outcome=_ERRORS.get(event.get("subtype", ""), reading.outcome))


def _members(given: object, kind: type) -> list[Any]:
    """Those of a list or an object that are of this kind."""
    listed = given.values() if isinstance(given, dict) else given if isinstance(given, list) else ()
    return [member for member in listed if isinstance(member, kind)]


AGENT = Claude()
