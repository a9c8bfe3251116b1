"""Inference time of `saliency` against an unoptimized float32 APNet, on all cores."""

import numpy as np
import pytest

import colorsal
from benchmarks.timing import format_duration
from colorsal import datasets, metrics
from tests.support import get_shared_path

torch = pytest.importorskip("torch")


def test_networks(side_by_side, report):
    from colorsal import apnet
    from colorsal._models.apnet.network import compute_log_density
    from colorsal._models.backbones.base import convert_to_batch

    items = datasets.load(get_shared_path("data/OSIE")).items[:6]  # exceeds the feature cache size
    photos = [item.image() for item in items]
    models, maps = {name: apnet.load(name) for name in ("apnet", "apnet-dino")}, {}

    # The streams use channels-last layout even in float32; force NCHW for the baseline.
    for stream in models["apnet"].backbone.children():
        stream.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())

    def run_float32_network(name, photo):
        model = models[name]
        with torch.no_grad():
            features = model.backbone(
                convert_to_batch(photo, model.backbone.get_input_size(*photo.shape[:2]))
            )
            return compute_log_density(model.head(features), photo.shape[:2])[0].exp().numpy()

    def create_candidate(key, function):
        def process_image(index):
            maps[key, index] = function(photos[index])

        return process_image, range(6), None

    candidates = {
        "plain apnet": create_candidate(
            "plain apnet", lambda photo: run_float32_network("apnet", photo)
        )
    }
    for name in models:
        candidates[name] = create_candidate(
            name, lambda photo, name=name: colorsal.saliency(photo, name)
        )
    times = side_by_side(candidates, rounds=2)
    maps |= {
        ("plain apnet-dino", i): run_float32_network("apnet-dino", photo)
        for i, photo in enumerate(photos)
    }

    for name in models:
        detail = f"{format_duration(times[name])}, plain {format_duration(times['plain apnet'])}"
        report(f"{name}, against float32 apnet", times["plain apnet"] / times[name], "×", detail)
        actual, expected = (
            np.mean(
                [compute_scores(maps[key, index], item) for index, item in enumerate(items)], axis=0
            )
            for key in (name, f"plain {name}")
        )
        np.testing.assert_allclose(actual, expected, atol=0.01)


def compute_scores(saliency, item):
    points = item.fixations().points
    return (
        metrics.auc_judd(saliency, points),
        metrics.nss(saliency, points),
        metrics.cc(saliency, item.density()),
    )
