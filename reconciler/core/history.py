"""One thing that was done to one unit."""

from reconciler.core.frozen import Frozen


class Deed(Frozen):
    at: float
    unit: str
    action: str
    reason: str | None
    message: str
    revision: str
    """The commit, or the digest of the file, that was in force."""
    pid: int | None
