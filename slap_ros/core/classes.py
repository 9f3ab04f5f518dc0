"""Matching class names as people and data sets write them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from slap_ros import SlapError
from slap_ros.core import head_shoulder
from slap_ros.core.boxes import Box
from slap_ros.core.text import did_you_mean

# COCO's names, and those of PASCAL VOC that Darknet's copy of COCO uses for the same classes.
_VOC = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}
_SYNONYMS = _VOC | {voc: coco for coco, voc in _VOC.items()}


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Each name by every way to write it, in lower case. Two names that are both given stay two."""
    exact = {name.casefold(): name for name in names}
    return {_SYNONYMS[key]: name for key, name in exact.items() if key in _SYNONYMS} | exact


def named_among(own: Iterable[str], written: Iterable[str]) -> frozenset[str]:
    """Those of a model's own names that are in a list as someone has written it."""
    spelling = spellings(own)
    return frozenset(spelling[key] for key in map(str.casefold, written) if key in spelling)


def respell(boxes: Iterable[Box], classes: Iterable[str]) -> list[Box]:
    """The boxes of these classes, however they are written, under the classes' own spelling."""
    spelling = spellings(classes)
    return [
        replace(box, name=spelling[box.name.casefold()])
        for box in boxes
        if box.name.casefold() in spelling
    ]


def resolve_classes(wanted: Sequence[str], known: Iterable[str]) -> frozenset[str]:
    """The model's own spelling of each wanted class. None wanted means all of its own."""
    spelling = spellings(known)
    if wanted and head_shoulder.source_in(spelling):
        spelling[head_shoulder.NAME] = head_shoulder.NAME
    for name in wanted:
        if name.casefold() not in spelling:
            hint = did_you_mean(name.casefold(), spelling)
            raise SlapError(f"The model has no class '{name}'.{hint}")
    return frozenset(spelling[name.casefold()] for name in wanted or spelling)
