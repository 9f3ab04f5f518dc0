"""What the learner nodes share: they outlast a shortage, and a message that makes no sense."""

import errno
import logging
import time
from collections.abc import Callable

from slap_ros.core.decoding import DecodeError
from slap_ros.core.messages import LabelledFrame
from slap_ros.nodes.support.base import ShortageError, SlapNode, Throttle
from slap_ros.nodes.support.convert import MessageError
from slap_ros.storage.budgets import WriteQuota

log = logging.getLogger(__name__)
PAUSE = 5.0  # seconds after running out of disk or memory
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM)


def _shortage(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"the work folder cannot be written: {error.strerror or error}"
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which is not imported here
        return "the GPU is out of memory; try a lower training.batch_size or input_size"
    return "there is not enough memory" if isinstance(error, MemoryError) else ""


class LearnerNode(SlapNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._may_warn = Throttle(10)
        self._reminders: dict[str, Throttle] = {}

    def start(self) -> None:
        """Build the stage."""
        raise NotImplementedError

    def turn(self) -> None:
        """Do what has come up, or wait a second for it."""
        raise NotImplementedError

    def work(self) -> None:
        try:
            self.start()
        except Exception as error:
            may_pass = not isinstance(error, OSError) or error.errno in _PASSING
            if may_pass and (cause := _shortage(error)):
                raise ShortageError(f"The {self.get_name()} cannot start: {cause}.") from error
            raise
        self.store_settings()
        while True:
            try:
                self.turn()
            except (MessageError, DecodeError) as error:
                if self._may_warn():
                    log.warning("Skipped a message. %s", error)
            except Exception as error:
                if not (cause := _shortage(error)):
                    raise
                self.pause_for(cause)
                time.sleep(PAUSE)

    def pause_for(self, cause: str) -> None:
        if self._reminders.setdefault(cause.partition(":")[0], Throttle(600))():
            log.warning("Learning is paused, and detection goes on: %s.", cause)

    def store(
        self, frame: LabelledFrame, add: Callable[[LabelledFrame], None], quota: WriteQuota
    ) -> None:
        """Hand a frame to the stage, if the disk and the day's writes allow."""
        if self.settings.privacy.in_memory:
            add(frame)
        elif cause := quota.shortage(len(frame.jpeg)):
            self.pause_for(cause)
        else:
            add(frame)
            quota.spend(len(frame.jpeg), files=3)
