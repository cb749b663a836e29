"""`init`, `add` and `import`."""

import os
import sys
from shutil import which
from typing import Annotated, Any

import typer

from reconciler import agents
from reconciler.cli import options
from reconciler.cli.output import Painter, diagnostic_lines, print_json, short_path
from reconciler.core.frozen import asdict, replace
from reconciler.core.reasons import Diagnostic, FleetError, Reason, Severity, UsageError
from reconciler.core.report import SCHEMA, diagnostic_json
from reconciler.core.text import counted, suggest
lazy from reconciler.onboarding import adding, importing, target
lazy from reconciler.onboarding.adding import Edit, Result, Wishes, propose
lazy from reconciler.onboarding.detection import git_root
lazy from reconciler.onboarding.target import Outlook

Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The project's name, in place of its directory's.")
]
Keywords = Annotated[
    list[str] | None, typer.Option("--keyword", metavar="WORD", help="A word that routes items to it. Repeatable.")
]
Setup = Annotated[str | None, typer.Option("--setup", metavar="COMMAND", help="Runs once in each new worktree.")]
Verify = Annotated[str | None, typer.Option("--verify", metavar="COMMAND", help="Checks an item's work.")]
Cli = Annotated[str | None, typer.Option("--cli", metavar="|".join(agents.NAMES), help="The lead's agent CLI.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Take the defaults, and ask nothing.")]


def _command(default_path: Any, summary: str) -> Any:
    """`init` and `add` differ only in whether they need a path."""

    def command(
        path: Annotated[
            str | None, typer.Argument(metavar="PATH", help="Any directory of the repository.")
        ] = default_path,
        name: Name = None,
        keyword: Keywords = None,
        setup: Setup = None,
        verify: Verify = None,
        cli: Cli = None,
        yes: Yes = False,
        dry_run: options.DryRun = False,
        file: options.File = None,
        fleet: options.FleetName = None,
        as_json: options.Json = False,
    ) -> None:
        if cli is not None and cli not in agents.NAMES:
            raise UsageError(Reason.INVALID_VALUE, f"{cli} is not an agent CLI", suggest(cli, list(agents.NAMES)))
        where, root = target.find_target(file, fleet), _root(path)
        wishes = adding.Wishes(name, tuple(keyword or ()), setup, verify, cli)
        if not (yes or dry_run or as_json) and sys.stdin.isatty() and sys.stdout.isatty():
            wishes = _confirm(where, root, wishes)
        edit = (adding.propose if dry_run else adding.add)(where, root, wishes)
        if dry_run:
            outlook = target.Outlook()
        elif edit.project:
            outlook = target.outlook(where, edit.project)
        else:
            outlook = target.Outlook(target.command_for(where, "add PATH"))
        facts = {key: getattr(edit, key) for key in ("file", "result", "project", "language", "fields")}
        _finish(facts | {"dry_run": dry_run}, _edit_lines(edit, dry_run), outlook, as_json)

    command.__doc__ = summary
    return command


init = _command(None, "Declare the repository that you are in, and write the fleet file if there is none.")
add = _command(..., "Declare another repository, or bring one up to date. Comments and layout are kept.")


def import_(
    source: Annotated[str, typer.Argument(metavar="FILE", help="leads.json, swarmforge.conf or config.json.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the fleet file, and write nothing.")] = False,
    file: options.File = None,
    as_json: options.Json = False,
) -> None:
    """Write a fleet file from the configuration of crux, swarm-forge or ShrimpHub. It never overwrites one."""
    imported = importing.convert(source)
    where = target.find_target(file, None)
    written = not dry_run and importing.write_new(where, imported)
    outlook = target.outlook(where) if written else target.Outlook()
    if not written and not dry_run:
        fix = "Copy what you need from the conversion, or write it elsewhere with `-f PATH`."
        outlook = target.Outlook(
            None, (Diagnostic(Severity.ERROR, Reason.ALREADY_EXISTS, "left as it is", fix, where),)
        )
    paint = Painter(sys.stdout if written else sys.stderr)
    count = counted(len(imported.projects), "project")
    lines = [f"{paint('created', 'green')} {paint(short_path(where))}: {count} from {imported.tool}"] if written else []
    if imported.notes:
        lines += ["", "Not carried over, or changed on the way:"]
        lines += [f"  {paint(note.setting, 'bold')}: {paint(note.reason)}" for note in imported.notes]
    if not written and not as_json:
        print(imported.text, end="", flush=True)
    facts = {"file": where, "result": "created" if written else "unchanged", **asdict(imported)}
    facts["notes"] = [asdict(note) for note in imported.notes]
    _finish(facts, lines, outlook, as_json, to_stderr=not written)


def _root(path: str | None) -> str | None:
    """None for a plain `init` outside any repository."""
    try:
        return git_root(os.path.abspath(os.path.expanduser(path or ".")))
    except FleetError as error:
        if path is None and error.problem.reason is Reason.NOT_A_GIT_REPO:
            return None
        raise


def _confirm(file: str, root: str | None, wishes: Wishes) -> Wishes:
    edit = propose(file, root, wishes)
    if edit.result is Result.UNCHANGED:
        return wishes
    print(*_edit_lines(edit, planned=True), sep="\n")
    installed = [name for name in agents.NAMES if which(name)]
    if len(installed) > 1 and not wishes.cli and not os.path.exists(file):
        while wishes.cli not in installed:
            wishes = replace(wishes, cli=typer.prompt(f"Agent CLI ({', '.join(installed)})", default=installed[0]))
    typer.confirm("Write it?", default=True, abort=True)
    return wishes


def _edit_lines(edit: Edit, planned: bool) -> list[str]:
    paint = Painter()
    verb = f"would be {edit.result}" if planned else edit.result
    what = f"{edit.project}{f' ({edit.language})' if edit.language else ''} in " if edit.project else ""
    lines = [f"{paint(verb, 'green')}: {paint(what + short_path(edit.file))}"]
    for key, value in edit.fields.items():
        lines.append(f"  {key:<9} {paint(', '.join(value) if isinstance(value, list) else value)}")
    return lines


def _finish(facts: dict[str, Any], lines: list[str], outlook: Outlook, as_json: bool, to_stderr: bool = False) -> None:
    ok = not any(found.severity is Severity.ERROR for found in outlook.diagnostics)
    if as_json:
        diagnostics = [diagnostic_json(found) for found in outlook.diagnostics]
        print_json({"schema": SCHEMA, "ok": ok, **facts, "next": outlook.next, "diagnostics": diagnostics})
    else:
        stream = sys.stderr if to_stderr else sys.stdout
        paint = Painter(stream)
        ending = (
            [f"Next: {paint(outlook.next, 'bold')}"] if outlook.next else diagnostic_lines(outlook.diagnostics, paint)
        )
        print(*lines, *([""] if ending else []), *ending, sep="\n", file=stream)
    raise typer.Exit(0 if ok else 1)
