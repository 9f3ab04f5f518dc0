"""Who owns the work folder's files. A command may be run with sudo while the nodes are not."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


def explain_os_error(error: OSError) -> str:
    if isinstance(error, PermissionError) and error.filename:
        return (
            f"This user has no permission for {error.filename}. If sudo made it, "
            "take the folder back with `sudo chown -R $USER FOLDER`."
        )
    return str(error)


@contextmanager
def handing_back(marker: Path, paths: Sequence[Path]) -> Iterator[None]:
    """Afterwards, give what root owns in `paths` to the user who owned the marker before."""
    owner = marker.lstat() if os.geteuid() == 0 and marker.exists() else None
    try:
        yield
    finally:
        if owner and owner.st_uid:
            for path in paths:
                _give(path, owner.st_uid, owner.st_gid)


def _give(top: Path, user: int, group: int) -> None:
    """No link is followed, as the user could point one at any file of root's."""

    def give(name: str | Path, folder: int | None = None) -> None:
        with suppress(FileNotFoundError):
            if os.lstat(name, dir_fd=folder).st_uid == 0:
                os.chown(name, user, group, dir_fd=folder, follow_symlinks=False)

    give(top)
    for _, folders, files, folder in os.fwalk(top) if top.is_dir() else ():
        for name in (*folders, *files):
            give(name, folder)
