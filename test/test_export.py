"""Converting a network to OpenVINO, while other versions serve."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import toy

from slap_ros import SlapError
from slap_ros.models.export import engine_for
from slap_ros.models.runtime.openvino_export import Converter
from slap_ros.models.settings import build_settings

IMAGE = toy.scene(0)[0]
ON_CPU = build_settings({"device": "cpu"})


class Branching(toy.Network):
    """No export can follow it."""

    def forward(self, images):
        return super().forward(images if images.mean() > 0.1 else 1 - images)


def scores(network, engine, converter=None):
    settings = build_settings({"device": "cpu", "engine": engine})
    return engine_for(network, settings, converter)(IMAGE)[1]


def test_converting_the_next_version_leaves_the_serving_one_as_it_is():
    converter, first, second = Converter(), toy.Network(), toy.Network()
    serving = engine_for(first, ON_CPU, converter)
    before = serving(IMAGE)[1].copy()
    assert np.allclose(scores(second, "openvino", converter), scores(second, "torch"), atol=1e-5)
    assert np.array_equal(serving(IMAGE)[1], before)
    assert not np.allclose(scores(second, "torch"), before, atol=1e-5)


def test_a_network_that_cannot_be_exported_runs_in_torch_unless_openvino_was_asked_for(caplog):
    network = Branching()
    assert np.array_equal(scores(network, "auto"), scores(network, "torch"))
    assert "It runs in torch" in caplog.text
    with pytest.raises(SlapError, match="OpenVINO cannot run this model"):
        scores(network, "openvino")


def test_an_export_that_failed_is_not_tried_again_for_each_version(monkeypatch):
    converter, export = Converter(), Mock(wraps=torch.export.export)
    monkeypatch.setattr(torch.export, "export", export)
    for _ in range(2):
        with pytest.raises(SlapError, match="OpenVINO cannot run this model"):
            converter(Branching())
    assert export.call_count == 1


def test_a_network_in_torch_goes_on_serving_while_another_is_exported():
    serving, done = engine_for(Branching(), ON_CPU), threading.Event()
    expected = serving(IMAGE)[1]

    def serve():
        while not done.wait(0.001):
            assert np.array_equal(serving(IMAGE)[1], expected)

    with ThreadPoolExecutor() as pool:
        served = pool.submit(serve)
        try:
            Converter()(toy.Network())
        finally:
            done.set()
    served.result()
