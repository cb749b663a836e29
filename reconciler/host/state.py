"""Where a fleet keeps its state, and how small files there are written."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reconciler.core import names
from reconciler.core.codec import dumps, loads_or_none, stored_fields
from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason


def state_root() -> str:
    if given := os.environ.get("FLEET_STATE_DIR"):
        return os.path.realpath(os.path.expanduser(given))
    return os.path.realpath(f"{os.environ.get('XDG_STATE_HOME') or os.path.expanduser('~/.local/state')}/fleet")


class StateDir(Frozen):
    """One fleet's state. Making this object creates nothing."""

    path: str

    @classmethod
    def of(cls, name: str) -> StateDir:
        return cls(f"{state_root()}/{name}")

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    def unit(self, unit: str) -> str:
        return names.unit_dir(self.path, unit)

    def log(self, unit: str) -> str:
        return names.log_path(self.path, unit)

    def record(self, unit: str) -> str:
        return f"{self.path}/runs/{names.slug(unit)}"

    def draft(self, unit: str) -> str:
        return f"{self.unit(unit)}/draft"

    def calling_unit(self) -> str | None:
        """The unit of this fleet that the current process runs inside, if any."""
        inside = os.environ.get("FLEET_NAME") == self.name and os.path.dirname(self.path) == state_root()
        return (os.environ.get("FLEET_UNIT") or None) if inside else None

    def create(self) -> None:
        with writing(self.path):
            os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
            for folder in (self.path, *map(self.file, ("units", "runs", "marks", "locks"))):
                os.makedirs(folder, mode=0o700, exist_ok=True)
            os.chmod(self.path, 0o700)

    def sockets(self) -> str:
        """A private directory whose path needs no quoting and suits Unix sockets, which allow about 100 bytes."""
        if re.fullmatch(r"[\w./-]{1,72}", self.path, re.ASCII):
            return self.path
        folder = f"/tmp/fleet-{os.getuid()}-{names.digest(os.fsencode(self.path))}"
        with writing(folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            found = os.lstat(folder)
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise FleetError(Reason.STATE_UNWRITABLE, f"{folder} is not private to you", "Remove it.")
        return folder


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Turn a failed write into a refusal that names the place and the cause."""
    try:
        yield
    except OSError as error:
        raise unwritable(path, error.errno or errno.EIO) from error


def unwritable(path: str, code: int) -> FleetError:
    return FleetError(
        Reason.STATE_UNWRITABLE,
        f"cannot write {path}: {os.strerror(code)}",
        "Free some space or correct the permissions, then try again. Running units are not affected.",
    )


def write_atomically(path: str, data: bytes, mode: int = 0o600, durable: bool = False) -> None:
    """Readers see the old bytes or the new ones, never a part. With `durable`, that holds across a power cut."""
    scratch = f"{os.path.dirname(path)}/.{os.urandom(6).hex()}.tmp"
    with writing(path):
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as out:
                out.write(data)
                if durable:
                    out.flush()
                    os.fsync(out.fileno())
            os.replace(scratch, path)
        except OSError:
            with suppress(OSError):
                os.unlink(scratch)
            raise


def write_json(path: str, version: int, record: Frozen) -> None:
    write_atomically(path, dumps({"version": version, **stored_fields(record)}).encode())


def read_bytes(path: str) -> bytes:
    """Empty for a file that is missing. One that cannot be read is never taken for that."""
    try:
        with open(path, "rb") as source:
            return source.read()
    except FileNotFoundError, NotADirectoryError:
        return b""
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}"
        raise FleetError(Reason.CANNOT_OBSERVE, message, "Remove the cause, then try again.") from error


def read_json[T](path: str, version: int, kind: type[T]) -> T | None:
    """None when the file is missing or corrupt. One from a later release is refused, so that it is not overwritten."""
    data = read_bytes(path)
    found = version_of(data)
    if found and found > version:
        raise FleetError(Reason.NEWER_FORMAT, f"{path} was written by a newer fleet", "Upgrade fleet.")
    return loads_or_none(kind, data) if found else None


class _Versioned(Frozen):
    version: int


def version_of(data: bytes) -> int | None:
    """Read by itself, as a later release may have changed the shape of the rest."""
    return found.version if (found := loads_or_none(_Versioned, data)) else None
