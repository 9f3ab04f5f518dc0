"""The fastest way to run a frozen YOLO on a CPU: Ultralytics' OpenVINO export, with no wrapper."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import openvino
from openvino.preprocess import PrePostProcessor

from slap_ros.core.boxes import Box
from slap_ros.core.images import fit, fitted
from slap_ros.models.adapters.yolo.detector import GREY, MAX_OVERLAP, import_ultralytics
from slap_ros.models.predictor import MAX_DETECTIONS

STRIDE = 32


def export(weights: Path, folder: Path, bits: int, calibration: list[np.ndarray]) -> dict:
    """Where the export is, and its classes. It takes any size, until `BareExport` fixes one."""
    (folder / "images").mkdir(parents=True)
    for index, image in enumerate(calibration):
        cv2.imwrite(str(folder / "images" / f"{index}.jpg"), image[..., ::-1])
    data = folder / "data.yaml"
    data.write_text("train: images\nval: images\nnc: 80\n")
    model = import_ultralytics().YOLO(shutil.copy(weights, folder))
    options = {"quantize": 8, "data": str(data.absolute())} if bits == 8 else {}
    (path,) = Path(model.export(format="openvino", dynamic=True, **options)).glob("*.xml")
    return {"path": str(path), "names": list(model.names.values())}


class BareExport:
    """Compiled for one camera and one input size, with the layout and the scaling in the graph.

    It shrinks a frame as we do, since Ultralytics' own resize would cost it AP on noisy frames.
    """

    def __init__(self, path: str, names: list[str], size: int, frame: np.ndarray) -> None:
        self._names, self._size = names, size
        width, height = fitted(frame.shape[1], frame.shape[0], size)
        self._canvas = np.full(
            (1, height + -height % STRIDE, width + -width % STRIDE, 3), round(GREY * 255), "u1"
        )
        top, left = (self._canvas.shape[1] - height) // 2, (self._canvas.shape[2] - width) // 2
        self._picture = self._canvas[0, top : top + height, left : left + width]
        self._offset, self._scale = (left, top), max(frame.shape[:2]) / size

        model = openvino.Core().read_model(path)
        model.reshape([1, 3, *self._canvas.shape[1:3]])
        steps = PrePostProcessor(model)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(
            openvino.Layout("NHWC")
        )
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255)
        compiled = openvino.compile_model(steps.build(), "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        self._request = compiled.create_infer_request()

    def detect(self, image: np.ndarray, least: float, is_bgr: bool = False) -> list[Box]:
        small = fit(image, self._size)
        self._picture[:] = cv2.cvtColor(small, cv2.COLOR_BGR2RGB) if is_bgr else small
        output = self._request.infer([self._canvas], share_inputs=True, share_outputs=True)[0][0]
        best = output[4:].max(0)
        columns = np.flatnonzero(best >= least)
        class_ids, scores = output[4:, columns].argmax(0), best[columns]
        centres, sizes = np.hsplit(output[:4, columns].T, 2)
        xywh = np.hstack([centres - sizes / 2 - self._offset, sizes]) * self._scale
        kept = list(cv2.dnn.NMSBoxesBatched(xywh, scores, class_ids, 0, MAX_OVERLAP))
        xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).clip(0, image.shape[1::-1] * 2)
        return [
            Box(self._names[class_ids[row]], tuple(xyxy[row].tolist()), float(scores[row]))
            for row in kept[:MAX_DETECTIONS]
        ]
