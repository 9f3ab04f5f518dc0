"""Running an exported network through OpenVINO, which needs no torch."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from slap_ros.models.runtime.engine import Engine
from slap_ros.storage.files import write_atomically

_OPTIONS = {
    "PERFORMANCE_HINT": "LATENCY",
    # Unpinned threads can move to whichever core the learner is not using.
    "ENABLE_CPU_PINNING": False,
    # OpenVINO would pick bf16 where the processor has it, which moves a corner by pixels. The
    # robot would then not give the boxes that the gate scored on another host.
    "INFERENCE_PRECISION_HINT": "f32",
}


def openvino_engine(model: Any, cache_file: Path | None = None, identity: str = "") -> Engine:
    """From the path of an exported model, or from a converted one.

    The compiled model is kept in `cache_file`, and used again if it has the same `identity`.
    """
    import openvino

    core = openvino.Core()
    core.set_property({"ENABLE_MMAP": False})  # the file may be replaced or damaged while it serves
    processor = core.get_property("CPU", "FULL_DEVICE_NAME")
    key = repr((identity, openvino.get_version(), processor, _OPTIONS))
    if cache_file and (blob := _read_cached(cache_file, key)):
        compiled = core.import_model(blob, "CPU", _OPTIONS)
    else:
        compiled = core.compile_model(model, "CPU", _OPTIONS)
        if cache_file:
            blob = compiled.export_model().getvalue()
            with suppress(OSError):  # it only saves time
                write_atomically(cache_file, _checksum(key, blob) + blob)
    request = compiled.create_infer_request()

    def run(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = request.infer([image[None]], share_inputs=True)
        return outputs[0][0], outputs[1][0]

    return run


def _checksum(key: str, blob: bytes) -> bytes:
    """OpenVINO's own cache would load a damaged file without a word."""
    return hashlib.sha256(key.encode() + hashlib.sha256(blob).digest()).digest()


def _read_cached(path: Path, key: str) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        checksum, blob = file.read(32), file.read()
        if checksum == _checksum(key, blob):
            return blob
    return b""
