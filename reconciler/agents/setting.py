"""What an agent is given for one run, before it is put in one CLI's terms: its MCP servers and shell commands."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence

from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import SECRET_PREFIX, Launch, McpServer, Permissions

FLEET_SERVER = "fleet"
TOOL_TIMEOUT = 6 * 3600
"""Seconds. `done` runs the project's `verify`, which has a limit of its own."""

# By name, as `fleet` alone would also let an agent write a fleet file and apply it.
_WORK = "status feed show needs graph push accept note route need spawn cancel park unpark done drop reopen send-back"
_READING_GIT = "status log diff show blame ls-files rev-parse"
_EDITING_GIT = "add commit mv rm merge"


class Setting(Frozen):
    launch: Launch
    cwd: str
    folder: str
    """Private to the unit, for what a CLI only reads from files."""
    env: Mapping[str, str]
    verify: Sequence[str] = ()

    @property
    def permissions(self) -> Permissions:
        return self.launch.permissions or Permissions.READ_ONLY

    def servers(self) -> list[McpServer]:
        """The work commands, then the declared servers. Each `env` pair is a variable and the one that holds its value.

        A CLI starts these outside its sandbox, which is how a read-only agent can write to a thread. It also hides
        most variables from them, and `done` must run `verify` with the unit's.
        """
        own = tuple((name, name) for name in sorted(self.env) if name.isascii() and name.isidentifier())
        fleet = McpServer(FLEET_SERVER, (sys.executable, "-I", "-m", "reconciler", "mcp"), env=own)
        passed = {name: name for name, _ in own if name in self.launch.pass_env}
        declared = (
            replace(server, env=tuple((passed | {name: SECRET_PREFIX + key for name, key in server.env}).items()))
            for server in self.launch.mcp
        )
        return [fleet, *declared]

    def commands(self) -> list[str]:
        """How a shell command may begin to be run unasked, for the CLIs that judge commands and have no sandbox."""
        allowed = [*(f"fleet {name}" for name in _WORK.split()), *(f"git {name}" for name in _READING_GIT.split())]
        if self.permissions is not Permissions.READ_ONLY:
            allowed += [f"git {name}" for name in _EDITING_GIT.split()]
            script = self.verify[2] if tuple(self.verify[:2]) == ("/bin/sh", "-c") else shlex.join(self.verify)
            # A CLI judges each command of a list on its own. One with brackets or wildcards cannot be put in a rule.
            parts = [part.strip() for part in re.split(r"&&|\|\||[;\n]", script)]
            allowed += [part for part in parts if part and not re.search(r"[()*]", part)]
        return allowed
