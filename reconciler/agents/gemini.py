"""Gemini CLI.

It has no option for an MCP server, a hook or standing instructions. All three come as an extension, in a home of the
unit's own that links to everything in the owner's. So the owner's settings and login apply, and none is copied.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar
lazy from glob import glob

from reconciler.agents.agent import Agent, Program, Report, amount, home, hooks, option
from reconciler.agents.results import Outcome, Reading, Usage
from reconciler.agents.screen import Dialog, Markers, Phase
from reconciler.agents.setting import TOOL_TIMEOUT, Setting
from reconciler.core.frozen import replace
from reconciler.core.model import Launch, McpServer, Permissions
from reconciler.host.state import write_atomically
lazy from reconciler.agents.checkouts import git_folders

_MODES = {Permissions.READ_ONLY: "default", Permissions.EDIT: "auto_edit", Permissions.UNRESTRICTED: "yolo"}
_SHELL = "run_shell_command"
_EDITING_TOOLS = ("write_file", "replace")
_RULE = re.compile(rf"[\w*-]+|{_SHELL}\(([^*]+?)(?: \*)?\)", re.ASCII)
_HOOKS = {"BeforeAgent": Phase.BUSY, "Notification": Phase.ASKING, "AfterTool": Phase.BUSY, "AfterAgent": Phase.IDLE}
_UNSHARED = {"extensions", "tmp", "history", "projects.json"}
"""The unit's conversations stay its own, as does the folder that gains our extension."""
_ESCAPED = "FLEET_SECRET_ESCAPED_"
_CREDENTIALS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA")


class Gemini(Agent):
    name = "gemini"
    tested_version = "0.72.0"
    package = "@google/gemini-cli"
    login_fix = "Run `gemini` and sign in, or give the unit GEMINI_API_KEY."
    keeps_refused_prompts = False
    failures: ClassVar = {
        Outcome.CANNOT_RESUME: r"Error resuming session",
        Outcome.OUT_OF_TURNS: r"max(imum)? session turns",
        Outcome.RATE_LIMITED: r"status:? 429|\"code\": ?429|quota|rate limit|exhausted",
        Outcome.NOT_LOGGED_IN: r"API key (not valid|expired)|you must specify|set an Auth method|UNAUTHENTICATED"
        r"|status:? 401|Error authenticating|Manual authorization is required",
        Outcome.UNREACHABLE: r"fetch failed|status:? 50[234]",
    }
    # It exits with the HTTP status, which its message may leave out.
    exit_codes: ClassVar = {
        401 % 256: Outcome.NOT_LOGGED_IN,
        429 % 256: Outcome.RATE_LIMITED,
        **{status % 256: Outcome.UNREACHABLE for status in (502, 503, 504)},
    }
    markers = Markers(
        box=r"^ [>*] (.*(?:\n(?! [>*] |─).*)*?)\n(?:[▀▄─]+\n)? workspace .*\n.*\Z",
        placeholder=r"Type your message.*",
        busy=r"\(esc to cancel, |Queued \(press",
        dialogs={
            Dialog.TRUST: r"Do you trust the files in this folder\?",
            Dialog.LOGIN: r"How would you like to authenticate|Enter Gemini API Key",
            Dialog.PERMISSION: r"Allow execution of|Apply this change\?|Do you want to proceed\?",
            Dialog.LIMIT: r"Usage limit reached|experiencing high demand",
        },
        background=r"\d+ Background process(es)?$",
        said=r"^ > ",
        complaint=r"^\W+(\[API Error.*|Rate limit reached\. Cooling.*)",
    )
    reserved = (
        "-p --prompt -i --prompt-interactive -o --output-format -r --resume --session-id -w --worktree"
        " --approval-mode -y --yolo -e --extensions --allowed-mcp-server-names --"
    )
    widening: ClassVar = dict.fromkeys(("--policy", "--admin-policy", "--allowed-tools"), Permissions.EDIT)

    def unsupported(self, launch: Launch) -> dict[str, str]:
        found = super().unsupported(launch)
        for rule in (*launch.allow, *launch.deny):
            # Claude Code's tools start with a capital. Such a rule would match nothing here, and so deny nothing.
            if not _RULE.fullmatch(rule) or rule[0].isupper():
                found["tools"] = f"gemini takes a tool's name, such as `web_fetch`, or `{_SHELL}(PREFIX)`; not `{rule}`"
            elif rule in _EDITING_TOOLS and rule in launch.allow and launch.permissions is Permissions.READ_ONLY:
                found["tools"] = f"`read-only` denies {rule}, and deny wins; declare `permissions: edit`"
        return found

    def headless(self, setting: Setting, session: str | None) -> Program:
        # Declaring a repository stands in for the dialog, unless the owner has told Gemini not to trust it.
        trust = [] if _trust_level(setting.cwd, setting.env) == "DO_NOT_TRUST" else ["--skip-trust"]
        if session:
            _keep_interrupted_turn(f"{setting.folder}/gemini", session)
        return _program(setting, ["--output-format=stream-json", *trust, *option("--resume", session)])

    def interactive(self, setting: Setting, brief: str, report: Report, prompt: str | None) -> Program:
        # Gemini itself does not extend a repository's trust to its worktrees.
        in_worktree = os.path.isfile(f"{setting.cwd}/.git")
        trust = ["--skip-trust"] if in_worktree and self.trusts(setting.cwd, setting.env) else []
        return _program(setting, [*trust, *option("--prompt-interactive", prompt)], brief, report)

    def absorb(self, reading: Reading, event: Any) -> Reading:
        match event:
            case {"type": "init", "session_id": str(session)}:
                return replace(reading, session=session)
            case {"type": "message", "role": "assistant", "content": str(more)}:
                reading.reply.append(more)
                return replace(reading, answered=True)
            case {"type": "tool_use", "tool_name": str(tool)}:
                return replace(reading, answered=True, reply=[], step=f"> {tool}", error="")
            case {"type": "error", "message": str(error)}:
                return replace(reading, error=error, step=error)
            case {"type": "result", "status": status}:
                match event.get("error"):
                    case {"message": str(error)}:
                        reading = replace(reading, error=error)
                match event.get("stats"):
                    case {"input_tokens": given, "total_tokens": total}:
                        # Thinking is billed as output, and only the total has it.
                        made = amount(amount(total) - amount(given))
                        reading = replace(reading, usage=Usage(int(amount(given)), int(made)))
                return replace(reading, finished=status == "success", step="".join(reading.reply))
        return reading

    def trusts(self, folder: str, env: Mapping[str, str]) -> bool | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            if _read_json(f"{_owners_home(env)}/.gemini/settings.json")["security"]["folderTrust"]["enabled"] is False:
                return True
        level = "TRUST_FOLDER" if env.get("GEMINI_CLI_TRUST_WORKSPACE") == "true" else _trust_level(folder, env)
        return None if level is None else level.startswith("TRUST_")

    def logged_in(self, launch: Launch, env: Mapping[str, str]) -> bool | None:
        folder = f"{_owners_home(env)}/.gemini"
        if any(map(env.get, _CREDENTIALS)) or os.path.exists(f"{folder}/oauth_creds.json"):
            return True
        # With settings, a credential may be in the system's keychain or in a .env file.
        return None if os.path.exists(f"{folder}/settings.json") else False


def _owners_home(env: Mapping[str, str]) -> str:
    return env.get("GEMINI_CLI_HOME") or home(env)


def _read_json(path: str) -> Any:
    with open(path, "rb") as file:
        return json.load(file)


def _trust_level(folder: str, env: Mapping[str, str]) -> str | None:
    """That of the closest rule over the folder or else over its main checkout. Empty with no rule, None if unknown."""
    found = git_folders(folder)
    try:
        rules = _read_json(
            env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or f"{_owners_home(env)}/.gemini/trustedFolders.json"
        )
        for place in (os.path.realpath(folder), *([str(found[2].parent)] if found else [])):
            for path in sorted(rules, key=len, reverse=True):
                top = os.path.realpath(os.path.dirname(path) if rules[path] == "TRUST_PARENT" else path)
                if os.path.commonpath([top, place]) == top:
                    return str(rules[path])
    except FileNotFoundError:
        pass
    except OSError, ValueError, TypeError:
        return None
    return ""


def _program(setting: Setting, ours: list[str], brief: str | None = None, report: Report | None = None) -> Program:
    own, owners = f"{setting.folder}/gemini", _owners_home(setting.env)
    if "," in own + owners:
        raise OSError(f"its --policy option would split this path at the comma: {own if ',' in own else owners}")
    extension = f"{own}/.gemini/extensions/fleet"
    os.makedirs(f"{extension}/hooks", exist_ok=True)
    _link(owners, own, [".agents", ".env"])
    _link(f"{owners}/.gemini", f"{own}/.gemini", _listing(f"{owners}/.gemini", _UNSHARED))
    _link(
        f"{owners}/.gemini/extensions", os.path.dirname(extension), _listing(f"{owners}/.gemini/extensions", {"fleet"})
    )
    servers = setting.servers()
    # Gemini expands a server's variable twice, so it is pointed at a copy in which each `$` is escaped.
    sources = {source for server in servers for _, source in server.env if "$" in setting.env.get(source, "")}
    escaped = {_ESCAPED + source: setting.env[source].replace("$", "\\$") for source in sources}
    manifest = {
        "name": "fleet",
        "version": "1",
        "mcpServers": {server.name: _server(server, sources) for server in servers},
    }
    write_atomically(f"{extension}/gemini-extension.json", json.dumps(manifest).encode())
    write_atomically(
        f"{extension}/hooks/hooks.json", json.dumps({"hooks": hooks(_HOOKS, report) if report else {}}).encode()
    )
    with open(brief or os.devnull, "rb") as instructions:
        write_atomically(f"{extension}/GEMINI.md", instructions.read())
    write_atomically(f"{own}/policy.toml", _policy(setting, servers).encode())
    argv = [
        "gemini",
        # Naming any policy hides the owner's, so they are named too.
        f"--policy={own}/policy.toml,{owners}/.gemini/policies",
        *ours,
        *option("--model", setting.launch.model),
        f"--approval-mode={_MODES[setting.permissions]}",
        *setting.launch.args,
    ]
    return argv, {"GEMINI_CLI_HOME": own, **escaped}


def _keep_interrupted_turn(own: str, session: str) -> None:
    """When it is stopped, Gemini appends a line that takes back the whole turn. One that did some work is restored."""
    for path in glob(f".gemini/tmp/*/chats/session-*-{session[:8]}.jsonl", root_dir=own):
        with suppress(OSError, ValueError), open(f"{own}/{path}", "r+b") as file:
            before, found, after = file.read().rpartition(b'\n{"$rewindTo":')
            target, *rest = after.splitlines()
            turn = before.partition(b'\n{"id":' + target.removesuffix(b"}"))[2]
            if found and b'"type":"gemini"' in turn and all(line.startswith(b'{"$set":') for line in rest):
                file.truncate(len(before) + 1)


def _listing(folder: str, without: set[str]) -> list[str]:
    return [name for name in os.listdir(folder) if name not in without] if os.path.isdir(folder) else []


def _link(source: str, target: str, names: Sequence[str]) -> None:
    """Gemini saves some files by renaming over them, so links are made again for each run."""
    for name in names:
        link = f"{target}/{name}"
        if os.path.exists(f"{source}/{name}") and (os.path.islink(link) or not os.path.isdir(link)):
            with suppress(FileNotFoundError):
                os.unlink(link)
            os.symlink(f"{source}/{name}", link)


def _server(server: McpServer, escaped: set[str]) -> dict[str, Any]:
    if server.url:
        return {"httpUrl": server.url}
    env = {name: f"${{{_ESCAPED * (source in escaped)}{source}}}" for name, source in server.env}
    return {"command": server.command[0], "args": server.command[1:], "env": env, "timeout": TOOL_TIMEOUT * 1000}


def _policy(setting: Setting, servers: Sequence[McpServer]) -> str:
    """Our grants rank lowest, so that a rule of the owner's overrides them. Denials rank highest."""
    allow: list[dict[str, Any]] = [{"toolName": "*", "mcpName": server.name} for server in servers]
    allow += [{"toolName": _SHELL, "commandPrefix": setting.commands()}, *map(_rule, setting.launch.allow)]
    deny = [_rule(rule) for rule in setting.launch.deny]
    if setting.permissions is Permissions.READ_ONLY:
        deny += [{"toolName": [*_EDITING_TOOLS, "enter_plan_mode", "exit_plan_mode"]}]
        deny += [{"toolName": _SHELL, "commandRegex": "git .*--output"}]
    rules = [rule | {"decision": "allow", "priority": 0} for rule in allow]
    rules += [rule | {"decision": "deny", "priority": 999} for rule in deny]
    tables = ("".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in r.items()) for r in rules)
    return "".join(f"[[rule]]\n{table}\n" for table in tables)


def _rule(rule: str) -> dict[str, Any]:
    found = _RULE.fullmatch(rule)
    return {"toolName": _SHELL, "commandPrefix": found[1]} if found and found[1] else {"toolName": rule}


AGENT = Gemini()
