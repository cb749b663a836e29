"""What a declaration needs to know of the place where it will run."""

from collections.abc import Callable, Mapping

from reconciler.core.frozen import Frozen
from reconciler.core.model import Launch


class Site(Frozen):
    state_dir: str
    key: bytes
    """Keys the digests that stand in for secrets."""
    host: str | None
    """This machine's name. None means every host at once, for a plan in CI."""
    default_cli: str | None
    unsupported: Callable[[Launch], Mapping[str, str]]
    """The settings of a launch that its CLI cannot apply, each with the reason."""
    pin: Callable[[str], str] | None = None
    """From the absolute path of a program that the file gives relative to itself, to the path to run."""
    portable: bool = False
    """The file is in a private checkout, so a relative `repo` or `env_file` is an error."""
    read_env_files: bool = True

    def is_host(self, host: str) -> bool:
        """Names match in any case, and a short name matches its own full name."""
        if self.host is None:
            return True
        ours, theirs = self.host.lower(), host.lower()
        return theirs in (ours, ours.partition(".")[0]) or ours == theirs.partition(".")[0]
