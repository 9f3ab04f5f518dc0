"""The teachers as one labeler."""

from dataclasses import dataclass
from functools import partial

from slap_ros.core.boxes import Box
from slap_ros.core.detections import Detections
from slap_ros.core.head_shoulder import add_head_shoulders
from slap_ros.core.teacher_views import views_for
from slap_ros.labeling.teachers.box_voter import BoxVoter
from slap_ros.labeling.teachers.patch_voter import PatchVoter
from slap_ros.labeling.teachers.scene import Scene
from slap_ros.labeling.teachers.voting import Prediction, Voter, count_votes


@dataclass(frozen=True)
class Committee:
    voters: list[Voter]  # detectors first, as the weak labelers score their boxes
    quorum: int = 0
    adds_head_shoulders: bool = False
    tries_views: bool = False

    @property
    def needs_history(self) -> bool:
        """Whether a voter may want the frames before the one that it votes on."""
        return not all(isinstance(voter, BoxVoter) for voter in self.voters)

    def label(self, scene: Scene) -> list[Box]:
        first = next((voter for voter in self.voters if isinstance(voter, BoxVoter)), None)
        if self.tries_views and first:
            scene.domain.choose_view(
                partial(first.quick_detect, scene.image), views_for(scene.image)
            )
        predictions = self.poll(scene)
        labels = count_votes(predictions, self.quorum)
        instances = [one.boxes for one in predictions if isinstance(one.boxes, Detections)]
        return add_head_shoulders(labels, instances) if self.adds_head_shoulders else labels

    def forget(self) -> None:
        for voter in self.voters:
            if isinstance(voter, PatchVoter):
                voter.forget()

    def poll(self, scene: Scene) -> list[Prediction]:
        predictions: list[Prediction] = []
        for voter in self.voters:
            if prediction := voter.vote(scene, count_votes(predictions, self.quorum)):
                predictions.append(prediction)
        return predictions
