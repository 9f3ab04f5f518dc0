"""The one image decoder: ROS image messages, live or from a bag, and image files, to RGB."""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from rosbags.image.image import ImageError, convert_color, to_cvtype

from slap_ros import SlapError

MAX_PIXELS = 8192 * 4320  # 8K
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_UNNAMED = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16", "16UC3": "bgr16"}


class DecodeError(SlapError):
    """One frame is unusable. The next may be fine."""


def decode_message(message: Any) -> np.ndarray:
    """Decode an `Image` or a `CompressedImage`, from rclpy or from rosbags."""
    if not hasattr(message, "format"):
        return _decode_raw(message)
    if "compressedDepth" in message.format:
        raise DecodeError("This is a depth image, not a camera picture.")
    return decode_bytes(message.data)


def decode_bytes(data: Any) -> np.ndarray:
    """Decode a JPEG, a PNG or the like, by its content."""
    try:
        _check_size(*Image.open(io.BytesIO(data)).size)  # reads the header only
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise DecodeError("The image is larger than 8K.") from error
    except (OSError, cv2.error) as error:
        raise DecodeError(f"Its {len(data)} bytes are not a JPEG, a PNG or the like.") from error
    if pixels is None:
        raise DecodeError("The compressed image is damaged.")
    return cv2.cvtColor(_eight_bits(pixels), cv2.COLOR_BGR2RGB)


def read_image(path: Path) -> np.ndarray:
    try:
        return decode_bytes(path.read_bytes())
    except (OSError, DecodeError) as error:
        raise DecodeError(f"{path}: {error}") from error


def _decode_raw(message: Any) -> np.ndarray:
    width, height = message.width, message.height
    _check_size(width, height)
    encoding = _UNNAMED.get(message.encoding, message.encoding)
    try:
        _, _, kind, channels = to_cvtype(encoding)
        dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
        rows = height * 3 // 2 if encoding in ("nv12", "nv21") else height
        pixel = channels * dtype.itemsize
        step = message.step or width * pixel
        if step < width * pixel or len(message.data) < step * rows:
            raise DecodeError(
                f"{len(message.data)} bytes with step {step} do not make "
                f"a {width}x{height} {message.encoding} image."
            )
        strides = (step, pixel, dtype.itemsize)
        pixels: np.ndarray = np.ndarray(
            (rows, width, channels), dtype, message.data, strides=strides
        )
        pixels = np.ascontiguousarray(_eight_bits(pixels))
        return np.asarray(convert_color(pixels, encoding.replace("16", "8"), "rgb8"))
    except (ImageError, cv2.error) as error:
        raise DecodeError(
            f"Encoding '{message.encoding}' is not supported at this size."
        ) from error


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Cameras put 10, 12 or 14 bits into 16 without saying so: keep the top 8 of those in use."""
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise DecodeError(f"Pixels of type {pixels.dtype.name} are not a camera picture.")
    if pixels.itemsize == 1:
        return pixels
    bits = next(bits for bits in (10, 12, 14, 16) if pixels.max() < 2**bits)
    return (pixels >> (bits - 8)).astype(np.uint8)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise DecodeError(f"The image is {width}x{height}; it must be neither empty nor over 8K.")
