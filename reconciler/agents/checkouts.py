"""Where a folder's repository is, found without running git, since `plan` asks for every interactive unit."""

from pathlib import Path


def git_folders(folder: str) -> tuple[Path, Path, Path] | None:
    """The top of its checkout, that checkout's git directory, and the one that all worktrees share."""
    here = Path(folder).resolve()
    for top in (here, *here.parents):
        marker = top / ".git"
        try:
            own = top / marker.read_text().removeprefix("gitdir:").strip() if marker.is_file() else marker
            if (own / "commondir").is_file():
                return top, own.resolve(), (own / (own / "commondir").read_text().strip()).resolve()
            if (own / "HEAD").exists():
                return top, own, own
        except OSError, ValueError:
            return None
    return None


def trust_keys(folder: str) -> list[str]:
    """The folders, nearest first, whose trust covers this one. Within a repository, none above it does."""
    here = Path(folder).resolve()
    found = git_folders(folder)
    if found is None:
        return [str(path) for path in (here, *here.parents)]
    top, own, common = found
    inside = [str(path) for path in (here, *here.parents) if path.is_relative_to(top)]
    return inside if own == common else [*inside, str(common.parent)]
