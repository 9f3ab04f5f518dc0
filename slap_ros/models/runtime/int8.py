"""Post-training quantization of an OpenVINO model, with NNCF."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from slap_ros.models.runtime.openvino_export import ConversionError, quietly

_CONVOLUTIONS = ("Convolution", "GroupConvolution")
STEM = 3  # convolutions


def _sensitive(convolutions: list[Any]) -> list[Any]:
    """Those that 8 bits hurt most: the first, the depthwise ones, and those that give outputs."""
    depthwise = [op for op in convolutions if op.get_type_name() == "GroupConvolution"]
    inner = _upstream(value.get_node() for op in convolutions for value in op.input_values())
    return convolutions[:STEM] + depthwise + [op for op in convolutions if op not in inner]


def _upstream(operations: Iterable[Any]) -> set[Any]:
    """These, and all that feed them."""
    found, waiting = set(), list(operations)
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += [value.get_node() for value in op.input_values()]
    return found


def to_int8(model: Any, images: Sequence[np.ndarray], careful: bool = False) -> Any:
    """Quantize the convolutions, to the ranges that they meet on these images.

    What follows the last of them stays in floats: 256 levels are too few for a box's corners.
    If it is to be `careful`, the sensitive convolutions do too, and ranges need not be symmetric.
    """
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF imports it
    with quietly():
        import nncf

        logging.getLogger("nncf").setLevel(logging.ERROR)
        operations = model.get_ordered_ops()
        convolutions = [op for op in operations if op.get_type_name() in _CONVOLUTIONS]
        quantized = _upstream(convolutions) - {*(_sensitive(convolutions) if careful else ())}
        in_floats = [op.get_friendly_name() for op in operations if op not in quantized]
        try:
            return nncf.quantize(
                model,
                nncf.Dataset([image[None] for image in images]),
                subset_size=len(images),
                preset=nncf.QuantizationPreset.MIXED if careful else None,
                ignored_scope=nncf.IgnoredScope(in_floats, types=["MatMul"], validate=False),
                advanced_parameters=nncf.AdvancedQuantizationParameters(
                    # With 7-bit weights, sums cannot overflow on a processor that has only AVX2.
                    overflow_fix=nncf.OverflowFix.ENABLE,
                ),
            )
        except (nncf.InternalError, nncf.ValidationError, RuntimeError) as error:
            raise ConversionError(f"NNCF cannot quantize this model: {error}") from error
