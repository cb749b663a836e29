"""`fleet mcp`: the work commands as MCP tools on stdio."""

from reconciler.cli.options import File, FleetName
from reconciler.control.locate import find_state
lazy from reconciler.cli.mcp_tools import server


def mcp(file: File = None, fleet: FleetName = None) -> None:
    """Serve the work commands as MCP tools on stdin and stdout."""
    state = find_state(file, fleet)
    server(state).run("stdio")
