"""Why learning gains nothing here, and what the user can do about it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from slap_ros.core.boxes import positives
from slap_ros.core.messages import Labels

FEW_LABELS = 5
CLOSE = 90.0  # points of agreement, from which there is little left to learn from the teachers
_LARGER_TEACHER = "name a larger model in 'teachers'"


@dataclass(frozen=True)
class Advice:
    cause: str = ""  # empty: there is nothing to say
    evidence: str = ""
    next_step: str = ""

    def __str__(self) -> str:
        return self.cause and f"{self.cause}: {self.evidence}. {self.next_step}."


def too_little_footage(lacking: str) -> Advice:
    return Advice(
        "There is too little footage",
        f"the trainer needs more {lacking}",
        "Give it 10 seconds in which the picture changes, or 30 frames from a slow camera. "
        "A parked robot and a second round of a loop add nothing",
    )


def diagnose(held_out: Iterable[Labels], scores: Mapping[str, float], refusal: str) -> Advice:
    """From version 0's agreement, clean and degraded, and the gate's last refusal."""
    if (count := sum(len(positives(labels.boxes)) for labels in held_out)) < FEW_LABELS:
        return Advice(
            "The teachers find next to nothing",
            f"the validation set has {count} labels, so only false positives can be unlearnt",
            f"If there are objects to find, {_LARGER_TEACHER}, or set 'training.labelled_data'",
        )
    clean, degraded = scores["clean"], scores["degraded"]
    agrees = f"version 0 agrees with the teachers to {clean:.0f} of 100"
    if min(clean, degraded) >= CLOSE:
        return Advice(
            "This scene is already solved",
            f"{agrees}, and to {degraded:.0f} in bad conditions",
            "Lower 'input_size' to run faster, or set 'learn' to false",
        )
    if clean >= CLOSE:
        return Advice(
            "The teachers are no better than the model",
            f"{agrees}, so it can only gain in bad conditions",
            f"To gain more, {_LARGER_TEACHER}, or lower 'input_size' and let it learn that size",
        )
    if refusal:
        return Advice(
            "No candidate has passed the gate",
            f"{agrees}, which leaves room, but the last was refused with: {refusal}",
            "Give it more footage, and more varied",
        )
    return Advice()
