"""One scene, as each kind of camera sends it."""

from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import toy

RGB = toy.scene(0)[0]
BGR = RGB[..., ::-1].copy()
GREY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
GREY[0, 0] = RGB[0, 0] = BGR[0, 0] = 255  # a scene with a highlight shows its sensor's range
ODD = cv2.resize(RGB, (641, 481))


def raw(pixels, encoding, pad=0, big=False, **changes):
    pixels = np.ascontiguousarray(pixels)
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big else "<")).view(np.uint8)
    rows = np.pad(rows.reshape(len(pixels), -1), ((0, 0), (0, pad)))
    fields = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    fields |= {"encoding": encoding, "is_bigendian": int(big), "data": rows.ravel()}
    return SimpleNamespace(**fields | changes)


def compressed(pixels, suffix, form):
    return SimpleNamespace(format=form, data=cv2.imencode(suffix, pixels)[1].ravel())


def packets(images, codec="libx264", b_frames=0):
    """A video stream with a keyframe in every eight, as (the frame's index, its packet)."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    tuning = f"keyint=8:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop=0:repeat-headers=1"
    encoder.options = {"crf": "12", f"{codec[3:]}-params": tuning}
    frames = [av.VideoFrame.from_ndarray(image, "rgb24") for image in images]
    for index, frame in enumerate(frames):
        frame.pts = index
    return [(one.pts, bytes(one)) for frame in (*frames, None) for one in encoder.encode(frame)]


def full_chroma(**changes):
    planes = av.VideoFrame.from_ndarray(RGB, "rgb24").to_ndarray(format="yuv444p")
    chroma = np.dstack(planes[1:]).reshape(-1, toy.WIDTH)
    return raw(np.vstack([planes[0], chroma]), "nv24", **changes)


def deep(pixels, bits=16):
    return pixels.astype(np.uint16) << (bits - 8)


def opaque(pixels):
    return np.dstack([pixels, np.full_like(pixels[..., 0], np.iinfo(pixels.dtype).max)])


def semi_planar(encoding, **changes):
    planes = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    chroma = planes[toy.HEIGHT :].reshape(2, -1)[:: 1 if encoding == "nv12" else -1]
    return raw(
        np.vstack([planes[: toy.HEIGHT], chroma.T.reshape(-1, toy.WIDTH)]), encoding, **changes
    )


def mosaic(pattern):
    cells = np.zeros_like(GREY)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        cells[row::2, column::2] = RGB[row::2, column::2, "rgb".index(colour)]
    return cells


_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
_EXACT = {
    "rgb8": raw(RGB, "rgb8"),
    "bgr8": raw(BGR, "bgr8"),
    "rgba8": raw(opaque(RGB), "rgba8"),
    "bgra8": raw(opaque(BGR), "bgra8"),
    "rgb16": raw(deep(RGB), "rgb16"),
    "bgr16, big-endian": raw(deep(BGR), "bgr16", big=True),
    "rgba16, 12 bits": raw(opaque(deep(RGB, 12)), "rgba16"),
    "bgra16, padded": raw(opaque(deep(BGR)), "bgra16", pad=6),
    "8UC3": raw(BGR, "8UC3"),
    "png": compressed(BGR, ".png", "png"),
    "png, as image_transport names it": compressed(BGR, ".png", "rgb8; png compressed bgr8"),
    "png of rgb": compressed(RGB, ".png", "rgb8; png compressed rgb8"),
    "png, 16 bits": compressed(deep(BGR), ".png", "bgr16; png compressed bgr16"),
}
_EXACT_GREY = {
    "mono8": raw(GREY, "mono8", pad=3),
    "8UC1": raw(GREY, "8UC1"),
    "16UC1": raw(deep(GREY), "16UC1"),
    **{f"mono16, {bits} bits": raw(deep(GREY, bits), "mono16") for bits in (10, 12, 16)},
    "mono16, big-endian": raw(deep(GREY, 12), "mono16", big=True),
}
_CLOSE = {
    **{name: raw(cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_UYVY), name) for name in ("yuv422", "uyvy")},
    **{
        n: raw(cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_YUY2), n, pad=8) for n in ("yuv422_yuy2", "yuyv")
    },
    **{name: semi_planar(name, height=toy.HEIGHT) for name in ("nv12", "nv21")},
    "nv24": full_chroma(height=toy.HEIGHT),
    "nv24, colour counted in the height": full_chroma(),
    "nv24, colour counted in the step": full_chroma(height=toy.HEIGHT, step=3 * toy.WIDTH),
    "nv12, colour counted in the height": semi_planar("nv12"),
    "nv21, colour counted in the step": semi_planar("nv21", height=144, step=288),
    **{f"bayer_{one}8": raw(mosaic(one), f"bayer_{one}8") for one in _PATTERNS},
    **{f"bayer_{one}16": raw(deep(mosaic(one), 12), f"bayer_{one}16") for one in _PATTERNS},
    "bayer in a png": compressed(mosaic("grbg"), ".png", "bayer_grbg8; png compressed "),
    "jpeg": compressed(BGR, ".jpg", "jpeg"),
    "jpeg, as image_transport names it": compressed(BGR, ".jpg", "rgb8; jpeg compressed bgr8"),
}
_IN_GREY = np.dstack([GREY] * 3)

ENCODINGS = {  # the message, the picture that it shows, and whether it does so exactly
    **{name: (message, RGB, True) for name, message in _EXACT.items()},
    **{name: (message, _IN_GREY, True) for name, message in _EXACT_GREY.items()},
    **{name: (message, RGB, False) for name, message in _CLOSE.items()},
    "width 641, step 1924": (raw(ODD, "rgb8", pad=1), ODD, True),
    "grey jpeg": (compressed(GREY, ".jpg", "yuv422_yuy2; jpeg compressed mono8"), _IN_GREY, False),
}
