"""Run time of the learned method relative to RNCw, through each interface."""

from collections import deque
from functools import partial

import numpy as np
import pytest

import colorsal
from benchmarks.support import load_small_images, load_upsampled_images
from benchmarks.timing import format_duration
from colorsal import fast
from tests.support import make_noise

INTERFACES = {
    "saliency": colorsal.saliency,
    "cut": colorsal.cut,
    "crop": partial(colorsal.crop, aspect=1),
}


@pytest.fixture
def compare_times(side_by_side, report):
    def measure_ratio(label, function, inputs, cores=1):
        methods = {m: (partial(function, method=m), inputs, cores) for m in ("rncw", "learned")}
        rncw_time, learned_time = side_by_side(methods, rounds=5, group=label).values()
        report(
            f"learned, {label}", learned_time / rncw_time, "× rncw", format_duration(learned_time)
        )

    return measure_ratio


@pytest.mark.parametrize("name", INTERFACES)
def test_one_photo(compare_times, name):
    compare_times(name, INTERFACES[name], load_small_images())
    assert np.any(INTERFACES[name](load_small_images()[0], method="learned"))


def test_batch(compare_times):
    def compute_last_map(photos, method):
        return deque(fast.batch(photos, method), maxlen=1)[0]

    compare_times("batch of 200", compute_last_map, [load_small_images()], cores=None)
    expected = colorsal.saliency(load_small_images()[-1], "learned")
    np.testing.assert_array_equal(compute_last_map(load_small_images(), "learned"), expected)


def test_other_inputs(compare_times):
    inputs = {f"{w}×{h}": load_upsampled_images(20, (w, h)) for w, h in ((64, 64), (1920, 1080))}
    for label, images in (inputs | {"noise": [make_noise(300, 400, i) for i in range(20)]}).items():
        compare_times(f"saliency, {label}", colorsal.saliency, images)
        assert colorsal.saliency(images[0], "learned").shape == images[0].shape[:2]
