"""Depth images, in each form that drivers send, to metres."""

import struct
from typing import Any

import numpy as np

from slap_ros.core.decoding import DecodeError, compressed_pixels, raw_pixels

_HEADER = struct.Struct("<iff")  # of compressedDepth: a format, and how floats were quantized


def decode_depth(message: Any) -> np.ndarray:
    """Holes are 0 or not finite."""
    depth: np.ndarray | None
    if hasattr(message, "format"):
        depth = _decompressed(message)
    else:
        depth = raw_pixels(message, message.encoding).squeeze(2) if _is_depth(message) else None
    if depth is None or depth.ndim != 2 or depth.dtype.name not in ("uint16", "float32", "float64"):
        raise DecodeError("A depth image must be 16-bit millimetres or float metres.")
    return depth.astype(np.float32) / (1000 if depth.dtype.kind == "u" else 1)


def _is_depth(message: Any) -> bool:
    return message.encoding in ("16UC1", "mono16", "32FC1", "64FC1")


def _decompressed(message: Any) -> np.ndarray:
    data = bytes(message.data)
    if "compressedDepth" not in message.format:
        return compressed_pixels(data)
    if "rvl" in message.format:
        raise DecodeError("RVL depth is not supported. Set the publisher's format to png.")
    pixels = compressed_pixels(data[_HEADER.size :])
    if not message.format.startswith("32FC1"):
        return pixels
    _, scale, offset = _HEADER.unpack_from(data)
    with np.errstate(divide="ignore"):
        return np.where(pixels > 0, scale / (pixels.astype(np.float32) - offset), 0)
