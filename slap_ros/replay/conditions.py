"""The condition monitor in a replay, whose source is its one camera."""

import numpy as np

from slap_ros.conditions.cameras import CameraFrame
from slap_ros.conditions.stage import ConditionStage
from slap_ros.core.messages import Times, named_condition
from slap_ros.core.settings.schema import Settings
from slap_ros.storage.workdir import Workdir


class ReplayMonitor:
    """Names the condition of a replay's samples, and learns as it goes, as the node would."""

    def __init__(self, settings: Settings, workdir: Workdir) -> None:
        self.stage, self._period = ConditionStage(settings, workdir, 1), settings.conditions.period
        self._count, self._at, self._name = 0, -np.inf, ""

    def name(self, image: np.ndarray, times: Times) -> str:
        now = times.stamp or 0
        if not 0 <= now - self._at < self._period:
            self._count, self._at = self._count + 1, now
            observation = self.stage.see([CameraFrame(image, self._count)], now)
            self.stage.remember(observation, times)
            if self.stage.is_due:
                self.stage.train()
            self._name = named_condition(self.stage.read(observation))
        return self._name
