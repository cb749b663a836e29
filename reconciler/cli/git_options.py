"""The options with which `watch` and `service install` name a git source."""

from typing import Annotated, Any

import typer

from reconciler.cli.options import seconds
from reconciler.core.reasons import Reason, UsageError
lazy from reconciler.control.gitsource import GitSource


def _option(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Following git", show_default=False)


Url = Annotated[str | None, _option("--git", "Follow a git repository in place of a file.", "URL")]
Branch = Annotated[str | None, _option("--branch", "The branch; by default the remote's own.", "NAME")]
Path = Annotated[str | None, _option("--path", "The file in the repository; by default fleet.yaml.", "PATH")]
Interval = Annotated[str | None, _option("--interval", "How often to fetch; by default 1m.", "DURATION")]
VerifySignatures = Annotated[bool, _option("--verify-signatures", "Accept only signed commits.")]


def git_source(
    url: str | None,
    branch: str | None,
    path: str | None,
    interval: str | None,
    verify_signatures: bool,
    *,
    has_file: bool,
    adopt: bool = False,
) -> GitSource | None:
    """None without `--git`. `has_file` says that `--file` or `--fleet` was given."""
    if url is None:
        if branch or path or interval or verify_signatures:
            raise UsageError(Reason.INVALID_VALUE, "these options are about following git", "Add `--git URL`.")
        return None
    if has_file:
        raise UsageError(Reason.INVALID_VALUE, "--git chooses the fleet by itself", "Name its file with `--path`.")
    return GitSource(url, branch, path, seconds("--interval", interval or "1m"), verify_signatures, adopt)
