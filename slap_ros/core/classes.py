"""Class names: matching them as people write them, and the classes derived from others."""

from collections.abc import Collection, Iterable, Sequence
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
# What post-processing can add to a model's classes, each with the class that it comes from.
_DERIVED = {head_shoulder.NAME: head_shoulder.SOURCE}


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
    if wanted:
        spelling |= {name: name for name in derivable_classes(spelling)}
    for name in wanted:
        if name.casefold() not in spelling:
            hint = did_you_mean(name.casefold(), spelling)
            raise SlapError(f"The model has no class '{name}'.{hint}")
    return frozenset(spelling[name.casefold()] for name in wanted or spelling)


def derivable_classes(own: Iterable[str]) -> dict[str, str]:
    """The classes that a model lacks but can derive, each with the model's name for its source."""
    spelling = {name.casefold(): name for name in own}
    return {
        name: spelling[source]
        for name, source in _DERIVED.items()
        if source in spelling and name not in spelling
    }


def network_classes(wanted: Collection[str], own: Iterable[str]) -> dict[str, str]:
    """The classes that the network itself must find, each with the wanted class that it is for."""
    sources = derivable_classes(own)
    for_derived = {sources[name]: name for name in wanted if name in sources}
    return for_derived | {name: name for name in wanted if name not in sources}


def protected_among(wanted: Iterable[str], protected: Iterable[str]) -> list[str]:
    """A derived class is protected along with its source."""
    listed = [*protected]
    return sorted(named_among(wanted, [*listed, *derivable_classes(listed)]))
