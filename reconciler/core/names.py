"""The names and digests that are derived from a declaration."""

import json
import re

# The C module behind hashlib.blake2b. hashlib itself loads OpenSSL, which costs each listener 1 MiB and 3 ms.
from _blake2 import blake2b

from reconciler.core.codec import stored_fields
from reconciler.core.model import Desired, Launch

_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False, default=stored_fields)


def digest(data: bytes, key: bytes = b"") -> str:
    """With a key, the result is safe to store even when `data` is a short secret."""
    return blake2b(data, key=key, digest_size=12).hexdigest()


def fingerprint(declared: Launch | Desired, key: bytes = b"") -> str:
    return digest(_CANONICAL.encode(declared).encode(), key)


def worker_id(project: str | None, number: int) -> str:
    return f"{project}/#{number}"


def workers_of(project: str) -> str:
    """What `down` holds so that no new worker starts for a project."""
    return f"{project}/#"


def item_of(unit: str) -> int | None:
    """The item that this unit is the worker of."""
    number = unit.partition("/#")[2]
    return int(number) if number.isdecimal() else None


def slug(unit: str) -> str:
    """A unit's id as one file name. No name may hold a `+`, so two units never share one."""
    return unit.replace("/", "+")


def unslug(name: str) -> str:
    return name.replace("+", "/")


def unit_dir(state_dir: str, unit: str) -> str:
    return f"{state_dir}/units/{slug(unit)}"


def brief_path(state_dir: str, unit: str) -> str:
    return f"{unit_dir(state_dir, unit)}/brief.md"


def log_path(state_dir: str, unit: str) -> str:
    return f"{unit_dir(state_dir, unit)}/output.log"


def handle(state_dir: str, unit: str) -> str:
    """`{name}`: unique on the machine, safe in tmux, and never a prefix of another, as each ends in its own digest."""
    fleet = state_dir.rpartition("/")[2]
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", f"{fleet}-{unit}").strip("-")[:48]
    return f"{readable}-{digest(ascii((state_dir, unit)).encode())[:8]}"
