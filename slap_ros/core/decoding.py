"""The one image decoder: ROS image messages, live or from a bag, and image files, to RGB."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import ExifTags, Image
from rosbags.image.image import ImageError, convert_color, to_cvtype

from slap_ros import SlapError
from slap_ros.core.tone_map import ToneMap

MAX_PIXELS = 8192 * 4320  # 8K
MAX_ASPECT = 32
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_ALIASES = {
    **{"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"},
    **{"16UC1": "mono16", "16UC3": "bgr16", "16UC4": "bgra16"},
    **{"UYVY": "uyvy", "YUYV": "yuyv", "YUY2": "yuyv", "yuy2": "yuyv"},
    **{"NV12": "nv12", "NV21": "nv21", "NV24": "nv24"},
}


class DecodeError(SlapError):
    """One frame is unusable. The next may be fine."""


@dataclass(frozen=True)
class Picture:
    """A frame that a video decoder has given. It stands in for an image message."""

    header: Any
    pixels: Callable[[], np.ndarray]


def undecodable(cause: str) -> Callable[[], np.ndarray]:
    """What stands in for the decoding of a frame that is known to be lost."""

    def fail() -> np.ndarray:
        raise DecodeError(cause)

    return fail


def decode_message(message: Any, tone_map: ToneMap | None = None) -> np.ndarray:
    """Decode an `Image` or a `CompressedImage`, from rclpy or from rosbags, or a `Picture`.

    Give a camera's frames one `tone_map`, which keeps 16-bit data on one scale.
    """
    if isinstance(message, Picture):
        return message.pixels()
    if not hasattr(message, "format"):
        encoding = _ALIASES.get(message.encoding, message.encoding)
        if encoding == "nv24":
            return _from_nv24(message)
        return _to_rgb(raw_pixels(message, encoding), encoding, tone_map)
    if "compressedDepth" in message.format:
        raise DecodeError("This is a depth image, not a camera picture.")
    # As in "rgb8; jpeg compressed bgr8": what the camera gave, and what the encoder was given.
    original, _, rest = message.format.partition(";")
    given = rest.partition("compressed")[2].strip()
    pixels = compressed_pixels(message.data)
    is_bayer = original.startswith("bayer_") and given in ("", original) and pixels.ndim == 2
    encoding = original if is_bayer else _file_encoding(pixels, given.startswith("rgb"))
    return _to_rgb(np.atleast_3d(pixels), encoding, tone_map)


def decode_bytes(data: Any, tone_map: ToneMap | None = None) -> np.ndarray:
    """Decode a JPEG, a PNG or the like, by its content."""
    pixels = compressed_pixels(data)
    return _to_rgb(np.atleast_3d(pixels), _file_encoding(pixels, swapped=False), tone_map)


def compressed_pixels(data: Any) -> np.ndarray:
    """Grey or BGR, at the file's own depth."""
    try:
        check_size(*Image.open(io.BytesIO(data)).size)  # reads the header only
        flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise DecodeError("The image is larger than 8K.") from error
    except (OSError, cv2.error) as error:
        raise DecodeError(f"Its {len(data)} bytes are not a JPEG, a PNG or the like.") from error
    if pixels is None:
        raise DecodeError("The compressed image is damaged.")
    return np.asarray(pixels)


def read_image(path: Path, tone_map: ToneMap | None = None) -> np.ndarray:
    try:
        return decode_bytes(path.read_bytes(), tone_map)
    except (OSError, DecodeError) as error:
        raise DecodeError(f"{path}: {error}") from error


def image_size(path: Path) -> tuple[int, int]:
    """The width and height that `read_image` gives, from the file's header."""
    try:
        with Image.open(path) as image:
            # Pillow's PNG reader would decode the pixels, to look for an orientation behind them.
            is_sideways = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if is_sideways else image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise DecodeError(f"{path}: {error}") from error


def raw_pixels(message: Any, encoding: str) -> np.ndarray:
    """A view of an `Image` as rows x columns x channels."""
    width, rows, size = message.width, message.height, len(message.data)
    check_size(width, rows)
    try:
        _, _, kind, channels = to_cvtype(encoding)
    except ImageError as error:
        raise DecodeError(f"Encoding '{message.encoding}' is not supported.") from error
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    pixel = channels * dtype.itemsize
    step = message.step or width * pixel
    if encoding in ("nv12", "nv21"):
        # Drivers count the colour plane in neither field, in the step, or in the height.
        if step * rows != size:
            rows = rows * 3 // 2
        elif step * 2 == width * 3:
            step, rows = width, rows * 3 // 2
    if step < width * pixel or size < step * rows:
        raise DecodeError(
            f"{size} bytes with step {step} do not make "
            f"a {width}x{message.height} {message.encoding} image."
        )
    strides = (step, pixel, dtype.itemsize)
    return np.ndarray((rows, width, channels), dtype, message.data, strides=strides)


def _file_encoding(pixels: np.ndarray, swapped: bool) -> str:
    return "mono8" if pixels.ndim == 2 else "rgb8" if swapped else "bgr8"


def _to_rgb(pixels: np.ndarray, encoding: str, tone_map: ToneMap | None) -> np.ndarray:
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise DecodeError(f"Pixels of type {pixels.dtype.name} are not a camera picture.")
    pixels, name = np.ascontiguousarray(pixels, pixels.dtype.type), encoding.replace("16", "8")
    try:
        if pixels.itemsize == 2:
            if name != "mono8":
                pixels, name = convert_color(pixels, name.replace("8", "16"), "rgb16"), "rgb8"
            pixels = (tone_map or ToneMap())(pixels, encoding)
        return np.asarray(convert_color(pixels, name, "rgb8"))
    except (ImageError, cv2.error) as error:
        raise DecodeError(f"Encoding '{encoding}' is not supported at this size.") from error


def _from_nv24(message: Any) -> np.ndarray:
    """A plane of brightness, and then one of twice the width with both colour differences."""
    width, size = message.width, len(message.data)
    check_size(width, message.height)
    step, rows = message.step or width, message.height
    if step * rows == size:  # the colour plane is counted in the step, or else in the height
        step, rows = (step // 3, rows) if step >= 3 * width else (step, rows // 3)
    if step < width or size < 3 * step * rows or not rows:
        raise DecodeError(f"{size} bytes do not make a {width}x{message.height} nv24 image.")
    planes = np.frombuffer(message.data, np.uint8)
    luma = planes[: step * rows].reshape(rows, step, 1)
    chroma = planes[step * rows : 3 * step * rows].reshape(rows, step, 2)
    packed = np.concatenate([luma, chroma], 2)[:, :width].transpose(2, 0, 1)
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(packed), "yuv444p")
    return frame.to_ndarray(format="rgb24")


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise DecodeError(f"The image is {width}x{height}; it must be neither empty nor over 8K.")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise DecodeError(
            f"The image is {width}x{height}; no side may be over {MAX_ASPECT} times the other."
        )
