"""A version as one ONNX file, checked in ONNX Runtime."""

import io
import json

import numpy as np
import torch
from torch import Tensor, nn

from slap_ros import SlapError
from slap_ros.core.images import input_shape
from slap_ros.models.adapters.tensors import centres
from slap_ros.models.export import load_weights
from slap_ros.models.runtime.box_correction import shape_key
from slap_ros.models.runtime.openvino_export import ConversionError, check_same, quietly
from slap_ros.storage.versions import Manifest, Version

OPSET = 17


class _Served(nn.Module):
    """The network with the version's box correction and score shifts, which are part of it."""

    def __init__(self, network: nn.Module, manifest: Manifest, shape: str) -> None:
        super().__init__()
        self.network, self._manifest = network, manifest
        self._correction = manifest.corrections.get(shape)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = self.network(images)
        if self._correction:
            weights = torch.tensor(self._correction)
            moved = boxes + weights[0] + (centres(boxes) - 0.5) @ weights[1:]
            least = moved[..., :2] + (boxes[..., 2:] - boxes[..., :2]) / 4
            boxes = torch.cat([moved[..., :2], torch.maximum(moved[..., 2:], least)], 2)
        names = [self._manifest.classes.get(number, "") for number in range(scores.shape[2])]
        odds = torch.tensor([self._manifest.score_shifts.get(name, 0.0) for name in names]).exp()
        # A column that is no class is set to 0, so that a reader can take the best of them all.
        known = torch.tensor([bool(name) for name in names])
        return boxes, scores * odds / (1 + scores * (odds - 1)) * known


def to_onnx(version: Version, size: tuple[int, int]) -> bytes:
    """For inputs of (width, height)."""
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise SlapError("This needs two more libraries: pip install onnx onnxruntime") from error
    manifest = version.manifest
    served = _Served(load_weights(version).network, manifest, shape_key(*size)).eval()
    width, height = input_shape(size, vars(manifest))
    first, second = torch.rand(2, 1, 3, height, width, generator=torch.Generator().manual_seed(0))
    written = io.BytesIO()
    try:
        with quietly(), torch.no_grad():
            expected = [output[0].numpy() for output in served(second)]
            torch.onnx.export(
                served,
                (first,),
                written,  # type: ignore[arg-type]
                input_names=["images"],
                output_names=["boxes", "scores"],
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise ConversionError(f"torch cannot write this model as ONNX: {error}") from error
    model = onnx.load_from_string(written.getvalue())
    facts = manifest.model_dump(include={"version", "classes", "max_overlap"})
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    data: bytes = model.SerializeToString()

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    found = [np.asarray(output)[0] for output in session.run(None, {"images": second.numpy()})]
    check_same(found, expected, "ONNX Runtime")
    return data
