"""Requests from a `slap` command to a running stage, one file each in the work folder's inbox."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from slap_ros.storage.files import write_atomically
from slap_ros.storage.ownership import explain_os_error
from slap_ros.storage.workdir import Workdir

log = logging.getLogger(__name__)
T = TypeVar("T", bound=BaseModel)


def post(workdir: Workdir, path: Path, request: BaseModel) -> None:
    with workdir.as_its_user(workdir.inbox):
        workdir.inbox.mkdir(exist_ok=True)
        write_atomically(path, request.model_dump_json().encode())


class Inbox(Generic[T]):
    """The requests whose names match a pattern. An inbox that is unusable stops nothing else."""

    def __init__(self, workdir: Workdir, pattern: str, kind: type[T]) -> None:
        self._folder, self._pattern, self._kind = workdir.inbox, pattern, kind
        self._taken: dict[Path, bytes] = {}  # those that could not be removed
        self._faults: set[str] = set()

    def take(self) -> Iterator[T]:
        """Each request is removed once the caller has carried it out and asks for the next."""
        for path in self._waiting():
            if (text := self._read(path)) is None or self._taken.get(path) == text:
                continue
            try:
                request = self._kind.model_validate_json(text)
            except ValidationError:
                log.warning("Dropping %s: `slap` did not write it.", path)
            else:
                yield request
            if self._read(path) == text:  # else a newer request has come
                self._remove(path, text)

    def _waiting(self) -> list[Path]:
        try:
            return sorted(path for path in self._folder.iterdir() if path.match(self._pattern))
        except OSError as error:
            self._report(error)
            return []

    def _read(self, path: Path) -> bytes | None:
        try:
            return path.read_bytes()
        except OSError as error:
            self._report(error)
            return None

    def _remove(self, path: Path, text: bytes) -> None:
        try:
            path.unlink()
        except OSError as error:
            self._taken[path] = text
            self._report(error)

    def _report(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) and str(error) not in self._faults:
            self._faults.add(str(error))
            log.error("Requests in the inbox may go unanswered. %s", explain_os_error(error))
