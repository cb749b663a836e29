"""`import`: telling which tool a file belongs to, converting it, and writing the result where there is no file."""

import json
import os
import re

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import BadFile, Reason
from reconciler.manifest.document import MAX_DEPTH
from reconciler.manifest.findings import Findings
from reconciler.manifest.sources import read_file
from reconciler.onboarding import target
from reconciler.onboarding.editing import dump
from reconciler.onboarding.imports import crux, shrimphub, swarm_forge
from reconciler.onboarding.imports.conversion import Conversion, Note

MAX_BYTES = 2**20
_FORMATS = "Give crux's leads.json, swarm-forge's swarmforge.conf or ShrimpHub's config.json."
_JSON = "Correct that line. JSON allows no comments, and no comma after the last entry."


class Imported(Frozen):
    tool: str
    text: str
    """The fleet file."""
    projects: tuple[str, ...]
    notes: tuple[Note, ...]
    """Each setting that is not carried over as it was."""


def convert(source: str) -> Imported:
    findings = Findings(os.path.abspath(source))
    conversion = _convert(findings)
    if re.search(r"\\u0000|[\ud800-\udfff]", json.dumps(conversion.document, ensure_ascii=False)):
        raise findings.fatal(Reason.INVALID_VALUE, "a value holds a NUL or half a character", "Remove it.", None)
    text = f"# Imported from {conversion.tool}.\n{target.HEADER}{dump(conversion.document)}"
    return Imported(
        conversion.tool, text, tuple(conversion.document["projects"]), tuple(dict.fromkeys(conversion.notes))
    )


def write_new(file: str, imported: Imported) -> bool:
    """False when there is a file already, which is left alone."""
    with target.alone(file):
        if os.path.lexists(file):
            return False
        target.save(file, imported.text)
    return True


def _convert(findings: Findings) -> Conversion:
    path, text = findings.file, _text(findings)
    if not text.strip():
        raise findings.fatal(Reason.INVALID_VALUE, "the file is empty", _FORMATS, None)
    if not text.lstrip().startswith("{") and not path.endswith(".json"):
        if any(line.split()[0] in swarm_forge.WINDOWS for line in text.splitlines() if line.split()):
            return swarm_forge.convert(text, path)
        raise _unknown(findings)
    repeated: list[str] = []

    def pairs(entries: list[tuple[str, object]]) -> dict[str, object]:
        values: dict[str, object] = {}
        for key, value in entries:
            repeated.extend([key] if key in values else ())
            values[key] = value
        return values

    try:
        config = json.loads(text, object_pairs_hook=pairs)
    except json.JSONDecodeError as error:
        raise findings.fatal(Reason.INVALID_VALUE, f"not JSON: {error.msg}", _JSON, error.lineno) from None
    except ValueError, RecursionError:
        raise findings.fatal(Reason.TOO_LARGE, "a value is too deep or too long", _FORMATS, None) from None
    if _is_too_deep(config):
        raise findings.fatal(Reason.TOO_LARGE, f"a value is too deep: over {MAX_DEPTH} levels", _FORMATS, None)
    if not isinstance(config, dict):
        raise _unknown(findings)
    if config.keys() & {"swarm", "leadless"}:
        conversion = crux.convert(config, path)
    elif config.keys() & shrimphub.KEYS:
        conversion = shrimphub.convert(config, path)
    else:
        raise _unknown(findings)
    for key in repeated:
        conversion.note(key, "the key is repeated, and its last value is used")
    return conversion


def _is_too_deep(config: object) -> bool:
    level = [config]
    for _ in range(MAX_DEPTH):
        level = [
            *(each.values() if isinstance(each, dict) else each) for each in level if isinstance(each, dict | list)
        ]
    return any(isinstance(each, dict | list) for each in level)


def _text(findings: Findings) -> str:
    try:
        data = read_file(findings.file)
        if len(data) > MAX_BYTES:
            raise findings.fatal(Reason.TOO_LARGE, f"the file is larger than {MAX_BYTES >> 20} MiB", _FORMATS, None)
        return data.decode("utf-8-sig")
    except OSError as error:
        raise findings.fatal(Reason.NO_FILE, f"cannot read the file: {error.strerror}", _FORMATS, None) from None
    except UnicodeDecodeError:
        raise findings.fatal(Reason.INVALID_VALUE, "the file is not UTF-8 text", "Save it as UTF-8.", None) from None


def _unknown(findings: Findings) -> BadFile:
    return findings.fatal(Reason.INVALID_VALUE, "this is no format that fleet imports", _FORMATS, None)
