"""Putting a repository into the fleet file, as `init` and `add` do."""

import json
import os
from collections.abc import Mapping
from enum import StrEnum
from functools import reduce
from pathlib import Path
from typing import Any

from reconciler import agents
from reconciler.agents.checkouts import git_folders
from reconciler.control.validation import bare_site
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Desired
from reconciler.core.reasons import BadFile, FleetError, Reason, UsageError
from reconciler.manifest.document import Table, parse
from reconciler.manifest.findings import Findings
from reconciler.manifest.load import load
from reconciler.manifest.naming import objection, usable_name
from reconciler.manifest.projects import long_form
from reconciler.manifest.shapes import conforms
from reconciler.manifest.sources import read_file
from reconciler.onboarding import target
from reconciler.onboarding.detection import Stack, detect
from reconciler.onboarding.editing import dump, put

_BOM = "\ufeff"


class Result(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


class Wishes(Frozen):
    """What the owner asked for. It replaces what the file says, where what is detected only fills gaps."""

    name: str | None = None
    keywords: tuple[str, ...] = ()
    setup: str | None = None
    verify: str | None = None
    cli: str | None = None


class Edit(Frozen):
    file: str
    result: Result
    text: str
    """The whole file afterwards."""
    project: str | None = None
    language: str | None = None
    fields: Mapping[str, Any] = {}
    """Each key that is set, with its new value."""


def propose(file: str, root: str | None, wishes: Wishes) -> Edit:
    """Work out the edit, and write nothing. With no repository, it only makes sure that there is a file."""
    before = _existing(file)
    text = _with_room(file, before or "", wishes.cli or agents.first_on_path())
    desired = _load(file, text)
    if root is None:
        return Edit(file, Result.UNCHANGED if text == before else Result.UPDATED if before else Result.CREATED, text)
    name = _choose_name(desired, root, wishes.name)
    stack = detect(root)
    declared = _document(file, text).table("projects")
    current = long_form(declared, name) if name in declared else Table()
    fields = _fields(desired, name, current, root, stack, wishes)
    if fields and not isinstance(declared.get(name), Table):
        text = _put(file, text, ("projects", name), {**current, **fields})
    else:
        for key, value in fields.items():
            text = _put(file, text, ("projects", name, key), value)
    desired = _load_edited(file, text) if fields else desired
    lead = next(unit for unit in desired.units if unit.id == f"{name}/lead")
    if wishes.cli and (lead.launch.cli != wishes.cli or "cli" not in lead.origins):
        if isinstance(declared.get(name), str) and not fields:
            text = _put(file, text, ("projects", name), dict(current))
        fields["lead.cli"] = wishes.cli
        text = _put(file, text, ("projects", name, "lead", "cli"), wishes.cli)
        _load_edited(file, text)
    if not fields:
        return Edit(file, Result.UNCHANGED, text, name, stack.language)
    return Edit(file, Result.UPDATED if name in declared else Result.CREATED, text, name, stack.language, fields)


def add(file: str, root: str | None, wishes: Wishes) -> Edit:
    with target.alone(file):
        edit = propose(file, root, wishes)
        if edit.result is not Result.UNCHANGED:
            target.save(file, edit.text)
    return edit


def _existing(file: str) -> str | None:
    if not os.path.exists(file):
        return None
    try:
        return read_file(file).decode()
    except OSError as error:
        raise UsageError(Reason.NO_FILE, f"cannot read {file}: {error.strerror}", "Correct the path.") from None
    except UnicodeDecodeError:
        raise UsageError(Reason.INVALID_YAML, f"{file} is not UTF-8 text", "Save it as UTF-8.") from None


def _with_room(file: str, text: str, cli: str | None) -> str:
    """A file that is only begun, with comments alone or a bare `projects:`, is not valid until it is given these."""
    if all(line.strip() in ("", "---") or line.lstrip().startswith("#") for line in text.lstrip(_BOM).splitlines()):
        start: dict[str, Any] = ({"defaults": {"cli": cli}} if cli else {}) | {"projects": {}}
        if file.endswith(".json") and not text.strip():
            return json.dumps(start, indent=2) + "\n"
        above = text + "\n" * (not text.endswith("\n")) if text.strip() else target.HEADER
        return above + dump(start).replace("\n", "\r\n" if "\r\n" in text else "\n")
    document = _document(file, text)
    if isinstance(document, Table) and document.get("projects", {}) is None:
        return _put(file, text, ("projects",), {})
    return text


def _load(file: str, text: str) -> Desired:
    return load(file, bare_site, read=lambda path: text.encode() if path == file else read_file(path)).desired


def _load_edited(file: str, text: str) -> Desired:
    """What is wrong now came from an option, on a line that was never written."""
    try:
        return _load(file, text)
    except BadFile as error:
        raise BadFile(tuple(replace(found, file=None, line=None) for found in error.diagnostics)) from None


def _document(file: str, text: str) -> Table:
    document: Table = parse(text.encode(), Findings(file))
    return document


def _choose_name(desired: Desired, root: str, wanted: str | None) -> str:
    places = {name: project.repo and os.path.realpath(project.repo) for name, project in desired.projects.items()}
    holders = [name for name, place in places.items() if place == root]
    # A worktree shares its branches with its repository, so they are one project.
    if not holders and (shared := _git_folder(root)):
        holders = [name for name, place in places.items() if place and _git_folder(place) == shared]
    if holders and wanted in (None, *holders):
        return wanted or holders[0]
    if holders:
        message = f"{root} is already the repository of project {holders[0]}"
        raise FleetError(
            Reason.REPO_SHARED, message, f"Leave out --name to update {holders[0]}, or rename it in the file."
        )
    name = usable_name(os.path.basename(root), "project") if wanted is None else wanted
    if wanted is not None and not (conforms({"projects": {name: None}}) and not objection(name, "project")):
        fix = f"Use `--name {usable_name(name, 'project')}`."
        raise UsageError(Reason.INVALID_VALUE, f"{name!r} cannot be a project's name", fix)
    for other, place in places.items():
        if other.lower() == name.lower() and (place or other != name):
            message = f"the name {other} belongs to another project{f', at {place}' if place else ''}"
            raise FleetError(Reason.ALREADY_EXISTS, message, "Choose another with `--name NAME`.")
    return name


def _git_folder(root: str) -> Path | None:
    found = git_folders(root)
    return found[2].resolve() if found and str(found[0]) == root else None


def _fields(desired: Desired, name: str, current: Table, root: str, stack: Stack, wishes: Wishes) -> dict[str, Any]:
    # A word that two projects share routes an item to neither.
    taken = {word.lower() for each in desired.projects.values() for word in (each.name, *each.keywords)}
    keywords = [word for word in stack.keywords if word.lower() not in taken and word.lower() != name.lower()]
    detected = {"repo": target.as_typed(root), "keywords": keywords, "setup": stack.setup, "verify": stack.verify}
    asked = {
        "keywords": [word.strip() for word in wishes.keywords if word.strip()],
        "setup": wishes.setup,
        "verify": wishes.verify,
    }
    wanted = {key: asked.get(key) or current.get(key, value) for key, value in detected.items()}
    return {key: value for key, value in wanted.items() if value and value != current.get(key)}


def _put(file: str, text: str, path: tuple[str, ...], value: Any) -> str:
    """Edit the text, and prove that nothing else has changed its meaning, as it might through an anchor."""
    expected = json.loads(json.dumps(_document(file, text)))
    reduce(_child, path[:-1], expected)[path[-1]] = value
    body = text.removeprefix(_BOM)
    edited = text.removesuffix(body) + put(body, path, value)
    try:
        if _document(file, edited) == expected:
            return edited
    except FleetError:
        pass
    message = f"cannot set {'.'.join(path)} in {file} without changing something else; is it shared through an anchor?"
    raise FleetError(Reason.INVALID_VALUE, message, f"Set it by hand to {json.dumps(value)}.")


def _child(holder: dict[str, Any], key: str) -> Any:
    holder[key] = holder.get(key) or {}
    return holder[key]
