"""The pictures of the report and the demo."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from slap_ros.models.predictor import Predictor
from slap_ros.reporting.drawing import draw, side_by_side


def before_and_after(
    image: np.ndarray, zero: Predictor, serving: Predictor, version: int, threshold: float
) -> np.ndarray:
    titles = {"Before: version 0": zero, f"After: version {version}": serving}
    return side_by_side({t: draw(image, m.detect(image, threshold)) for t, m in titles.items()})


def learning_curves(losses: list[tuple[int, float]], decisions: list[dict[str, Any]]) -> bytes:
    """As a PNG."""
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    loss, gate = figure.subplots(1, 2, sharex=True)
    steps, values = np.array(losses).reshape(-1, 2).T
    smooth = [values[max(0, i - 19) : i + 1].mean() for i in range(len(values))]
    loss.plot(steps, values, color="#c6d4e6", linewidth=0.8)
    loss.plot(steps, smooth, color="#1f5fa8")
    loss.set(title="Training loss, and its mean over 20 steps", xlabel="step")

    judged = [one for one in decisions if one["version"] and one["scores"]]
    for view, colour in (("clean", "#1f5fa8"), ("degraded", "#d9730d")):
        seen = [one for one in judged if view in one["scores"]["0"]]
        at = [one["step"] for one in seen]
        if seen:
            scores = [one["scores"][str(one["version"])][view] for one in seen]
            gate.plot(at, scores, "o-", color=colour, label=f"candidate, {view}")
            base = [one["scores"]["0"][view] for one in seen]
            gate.plot(at, base, "x--", color=colour, label=f"version 0, {view}")
    gate.set(title="Agreement on the validation set at the time", xlabel="step")
    if judged:
        gate.legend(fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
