"""`fleet web`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from reconciler.cli.options import File, FleetName, Json
from reconciler.cli.output import print_json
from reconciler.control.locate import find_state
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.programs import extra_fix
lazy from reconciler.web.server import serve

PORT = 7717
_EXTRA = ("fastapi", "jinja2", "markdown_it", "prometheus_client", "uvicorn")


def web(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1. 0 takes any free one.")
    ] = PORT,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The name of a TLS proxy in front of it. Repeatable.", show_default=False),
    ] = None,
    new_token: Annotated[bool, typer.Option("--new-token", help="Replace the token, signing everyone out.")] = False,
    file: File = None,
    fleet: FleetName = None,
    as_json: Json = False,
) -> None:
    """Serve the dashboard, its JSON API and /metrics on this machine."""
    state = find_state(file, fleet, owner=True)
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        message = f"the dashboard needs the `web` extra, and {', '.join(missing)} cannot be imported"
        raise FleetError(Reason.EXTRA_MISSING, message, extra_fix("web"))

    def announce(address: str, token: str) -> None:
        if as_json:
            print_json({"url": f"{address}/?token={token}", "address": address, "token": token})
        else:
            print(f"fleet {state.name} is at {address}/?token={token}")
            print("Whoever has that link can act as you. Ctrl-C stops the dashboard, and no unit.", flush=True)

    serve(state, file, fleet, port, allow_host or (), new_token, announce)
