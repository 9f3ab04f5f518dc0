"""The one image decoder: ROS image messages, live or from a bag, and image files, to RGB."""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image
from rosbags.image.image import ImageError, convert_color, to_cvtype

from slap_ros import SlapError

MAX_PIXELS = 8192 * 4320  # 8K
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_ALIASES = {
    **{"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"},
    **{"16UC1": "mono16", "16UC3": "bgr16", "16UC4": "bgra16"},
    **{"UYVY": "uyvy", "YUYV": "yuyv", "YUY2": "yuyv", "yuy2": "yuyv"},
    **{"NV12": "nv12", "NV21": "nv21"},
}


class DecodeError(SlapError):
    """One frame is unusable. The next may be fine."""


def decode_message(message: Any) -> np.ndarray:
    """Decode an `Image` or a `CompressedImage`, from rclpy or from rosbags."""
    if not hasattr(message, "format"):
        encoding = _ALIASES.get(message.encoding, message.encoding)
        return _to_rgb(raw_pixels(message, encoding), encoding)
    if "compressedDepth" in message.format:
        raise DecodeError("This is a depth image, not a camera picture.")
    # As in "rgb8; jpeg compressed bgr8": what the camera gave, and what the encoder was given.
    original, _, rest = message.format.partition(";")
    given = rest.partition("compressed")[2].strip()
    pixels = compressed_pixels(message.data)
    if original.startswith("bayer_") and given in ("", original) and pixels.ndim == 2:
        return _to_rgb(pixels[..., None], original)
    return _to_rgb(np.atleast_3d(pixels), _file_encoding(pixels, given.startswith("rgb")))


def decode_bytes(data: Any) -> np.ndarray:
    """Decode a JPEG, a PNG or the like, by its content."""
    pixels = compressed_pixels(data)
    return _to_rgb(np.atleast_3d(pixels), _file_encoding(pixels, swapped=False))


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


def read_image(path: Path) -> np.ndarray:
    try:
        return decode_bytes(path.read_bytes())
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


def _to_rgb(pixels: np.ndarray, encoding: str) -> np.ndarray:
    pixels = np.ascontiguousarray(_eight_bits(pixels))
    try:
        return np.asarray(convert_color(pixels, encoding.replace("16", "8"), "rgb8"))
    except (ImageError, cv2.error) as error:
        raise DecodeError(f"Encoding '{encoding}' is not supported at this size.") from error


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Cameras put 10, 12 or 14 bits into 16 without saying so: keep the top 8 of those in use."""
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise DecodeError(f"Pixels of type {pixels.dtype.name} are not a camera picture.")
    if pixels.itemsize == 1:
        return pixels
    brightest = pixels[..., :3].max()  # alpha is at full scale whatever the sensor has
    bits = next(bits for bits in (10, 12, 14, 16) if brightest < 2**bits)
    return (pixels >> (bits - 8)).astype(np.uint8)


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise DecodeError(f"The image is {width}x{height}; it must be neither empty nor over 8K.")
