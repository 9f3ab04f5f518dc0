"""Matching class names as people and data sets write them."""

from collections.abc import Iterable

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
