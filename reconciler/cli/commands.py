"""The table of commands, as a Typer app. Only the module of the command that was asked for is imported."""

from importlib import import_module
from typing import Annotated

import typer

from reconciler import __version__
from reconciler.cli.plain_values import Command, Group

COMMANDS = {
    "Reconcile": {"declaration": "validate", "planning": "plan", "passes": "apply status down reset", "watch": "watch"},
    "Look": {"units": "logs attach explain", "diagnosis": "why report", "history": "history", "web": "web"},
    "Set up": {"onboarding": "init add import", "doctor": "doctor", "declaration": "schema", "service": "service"},
    "Give work": {
        "items": "push feed show reply needs answer",
        "tasks": "approve retry graph link unlink",
        "landing": "land gc",
    },
    "Do work": {
        "tail": "tail",
        "items": "accept note route need done drop reopen",
        "tasks": "spawn cancel park unpark",
        "pipelines": "send-back",
        "mcp": "mcp",
    },
}
"""Help panel, module under `reconciler.cli`, commands. `send-back` is `send_back`, and `import` is `import_`."""


def _version(asked: bool) -> None:
    if asked:
        print(f"fleet {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep a declared set of coding agents running, feed them work, and hear only what is yours to decide."""


def build(asked: str | None = None) -> typer.Typer:
    table = [
        (name, module, panel)
        for panel, modules in COMMANDS.items()
        for module, listed in modules.items()
        for name in listed.split()
    ]
    chosen = [entry for entry in table if entry[0] == asked]
    app = typer.Typer(
        cls=Group,
        no_args_is_help=True,
        add_completion=not chosen,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name, module, panel in chosen or ([] if asked == "--version" else table):
        loaded = import_module(f"reconciler.cli.{module}")
        command = getattr(loaded, "import_" if name == "import" else name.replace("-", "_"))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, cls=Command, rich_help_panel=panel)(command)
    return app
