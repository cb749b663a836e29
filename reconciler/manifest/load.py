"""Reading a fleet file: bytes, then a document, then its shape, then what it means."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from reconciler.core import names
from reconciler.core.frozen import Frozen
from reconciler.core.model import Desired, Secrets
from reconciler.core.reasons import Reason
from reconciler.manifest.document import EMPTY, Table, parse
from reconciler.manifest.findings import Findings
from reconciler.manifest.fleet import declare
from reconciler.manifest.naming import check_name, objection
from reconciler.manifest.shapes import conforms
from reconciler.manifest.site import Site
from reconciler.manifest.sources import MAX_UNITS, Reader, Sources, read_file
lazy from reconciler.manifest.shape_errors import explain_and_prune

DEFAULT_NAME = "default"


class Manifest(Frozen):
    desired: Desired
    secrets: Secrets
    inputs: Mapping[str, str | None]
    """The keyed digest of every file that was read, by absolute path, or None for one that could not be."""


def load(path: str, site_for: Callable[[str], Site], *, read: Reader = read_file, strict: bool = False) -> Manifest:
    """Raises BadFile with every error. `site_for` gets the fleet's name. Every file comes through `read`.

    `strict` is for `validate`: jsonschema itself judges the shape, and a brief that cannot be read is an error of the
    file, where otherwise it refuses only the units that need it.
    """
    findings = Findings(os.path.abspath(path))
    data = _read(findings, read)
    document = parse(data, findings)
    if _count_units(document) > MAX_UNITS:
        raise findings.too_large(f"the file declares over {MAX_UNITS:,} units", 1)
    if strict or not conforms(document):
        explain_and_prune(document, findings)
    name = document.get("name", DEFAULT_NAME)
    check_name(name, "fleet", document.lines.get("name", 1), findings)
    sources = Sources(site_for(DEFAULT_NAME if objection(name, "fleet") else name), findings, read, strict)
    sources.inputs[findings.file] = names.digest(data, sources.site.key)
    desired = declare(name, names.digest(data)[:7], document, sources)
    return Manifest(desired, sources.secrets, sources.inputs)


def peek_name(path: str) -> str:
    """The fleet's name, even from a file that has errors. Raises BadFile when it cannot be told."""
    findings = Findings(os.path.abspath(path))
    data = _read(findings, read_file)
    # A top-level `name` in block style is one line, and reading it alone spares parsing a large or broken file.
    line = re.search(rb"(?m)^name: +([\w.-]+) *(?: #.*)?\r?$", data)
    document = parse(line[0] if line else data, findings)
    name = document.get("name", DEFAULT_NAME) if isinstance(document, Table) else None
    if not conforms({"name": name}) or objection(str(name), "fleet"):
        raise findings.fatal(Reason.INVALID_VALUE, "the fleet has no usable name", "Run `fleet validate`.", 1)
    return str(name)


def _count_units(document: Any) -> int:
    """Before its shape is known to be right, as judging that is the costly part."""
    projects = _mapping(document, "projects")
    return len(projects) + sum(len(_mapping(project, "agents")) for project in projects.values())


def _mapping(holder: Any, key: str) -> Table:
    found = holder.get(key) if isinstance(holder, Table) else None
    return found if isinstance(found, Table) else EMPTY


def _read(findings: Findings, read: Reader) -> bytes:
    try:
        return read(findings.file)
    except OSError as error:
        fix = "Correct the path, or run `fleet init` to write a fleet file."
        raise findings.fatal(Reason.NO_FILE, f"cannot read the file: {error.strerror}", fix, None) from None
