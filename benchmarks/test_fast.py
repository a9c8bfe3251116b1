"""RC, RNCw and HC against the baseline B, OpenCV's graph segmentation alone."""

import subprocess
import sys
from collections import deque
from functools import partial

import numpy as np
import pytest

from benchmarks.support import (
    build_mosaic,
    create_opencv_segmentation_candidate,
    load_medium_images,
    load_small_images,
    load_upsampled_images,
)
from benchmarks.targets import LARGE_IMAGES, LARGE_MEMORY
from benchmarks.timing import format_duration, limit_cores
from colorsal import fast
from colorsal.methods import METHODS
from tests import reference_implementations
from tests.support import make_noise

INPUTS = {
    "400×300": load_small_images,
    "1920×1080": lambda: load_upsampled_images(12, (1920, 1080)),
    "400×300 noise": lambda: [make_noise(300, 400, seed) for seed in range(20)],
}


@pytest.mark.parametrize("size", INPUTS)
def test_against_the_baseline(side_by_side, report, size):
    photos = INPUTS[size]()
    weights = {"rncw": (0.32, 0.28, 0.4), "rc": (1, 1, 1)}
    if "noise" in size:
        del weights["rc"]  # no target on noise, and its reference takes most of a minute
    candidates = {name: (METHODS[name].function, photos) for name in (*weights, "hc")}
    times = side_by_side({"B": create_opencv_segmentation_candidate(photos), **candidates})
    for name in candidates:
        detail = f"{format_duration(times[name])}, B {format_duration(times['B'])}"
        report(f"{name}, {size}", times["B"] / times[name], "× B", detail)
    photo = photos[0]
    np.testing.assert_allclose(
        fast.hc(photo), reference_implementations.compute_hc(photo), atol=1e-4
    )
    for name, channel_weights in weights.items():
        expected = reference_implementations.compute_rc(
            photo, fast.segment(photo, weights=channel_weights), channel_weights
        )
        np.testing.assert_allclose(METHODS[name].function(photo), expected, atol=1e-4)


@pytest.mark.parametrize("method", ["rncw", "hc"])
def test_the_numba_backend(side_by_side, report, method):
    images, function = load_small_images(), METHODS[method].function
    times = side_by_side(
        {name: (partial(function, backend=name), images) for name in ("cpu", "numba")}
    )
    report(f"{method}, numba against cpu", times["numba"] / times["cpu"], "× the time")
    np.testing.assert_allclose(
        function(images[0], backend="numba"), function(images[0]), atol=1 / 255
    )


@pytest.mark.parametrize("method", ["rncw", "hc"])
def test_a_batch_on_two_cores(side_by_side, report, method):
    photos = load_small_images() * 3

    def run_batch(workers):
        return deque(fast.batch(photos, method, workers=workers, backend="cpu"), maxlen=1)

    one_core_time, two_core_time = side_by_side(
        {f"{n} cores": (run_batch, [n], n) for n in (1, 2)}, 5
    ).values()
    detail = f"{len(photos) / np.median(two_core_time):.0f} photos/s"
    report(f"batch {method}, two cores against one", one_core_time / two_core_time, "×", detail)
    np.testing.assert_array_equal(run_batch(2)[0], METHODS[method].function(photos[-1]))


def load_large_images(name):
    size, content_type = name.split()
    width, height = map(int, size.split("×"))
    if content_type == "upsampled":
        return load_upsampled_images(6, (width, height))
    return [build_mosaic(width, height) if content_type == "mosaic" else make_noise(height, width)]


@pytest.mark.parametrize("name", LARGE_IMAGES)
def test_one_image_on_two_cores(side_by_side, report, name):
    images, labels = load_large_images(name), []
    one_core_time, two_core_time = side_by_side(
        {f"{n} cores": (fast.rncw, images, n) for n in (1, 2)}, rounds=7
    ).values()
    detail = f"{format_duration(two_core_time)}, on one {format_duration(one_core_time)}"
    report(f"rncw, {name}, two cores against one", one_core_time / two_core_time, "×", detail)
    for count in (1, 2):
        with limit_cores(count):
            labels.append([fast.segment(image) for image in images])
    np.testing.assert_array_equal(*labels)


def test_time_per_pixel(side_by_side, report):
    inputs = {"800×600": load_medium_images()[:56]}  # the tiles of the largest mosaic
    inputs |= {name: load_large_images(name) for name in ("1920×1080 mosaic", *LARGE_MEMORY)}
    times = side_by_side({name: (fast.rncw, images) for name, images in inputs.items()})
    pixel_times = {name: times[name] / images[0][..., 0].size for name, images in inputs.items()}
    for name, images in inputs.items():
        report(
            f"rncw, {name}, one core",
            pixel_times[name] * 1e9,
            "ns/pixel",
            format_duration(times[name]),
        )
        assert 0.5 < fast.rncw(images[0]).max() <= 1
    report(
        "rncw, time per pixel at 24 MP",
        pixel_times["6000×4000 mosaic"] / pixel_times["800×600"],
        "× 800×600",
    )


PEAK_MEMORY_SCRIPT = """
import re, sys, numpy as np
from colorsal import fast
def read_memory_bytes(key):
    return 1024 * int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
image = np.load(sys.argv[1])
fast.rncw(image[:300, :400])
fast.rncw(image[:300, :400], k=1, min_size=20)
initial_bytes = read_memory_bytes("VmRSS")
assert fast.rncw(image).max() > 0.5
print((read_memory_bytes("VmHWM") - initial_bytes) / image[..., 0].size)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", LARGE_MEMORY)
def test_peak_memory(report, tmp_path, name):
    np.save(tmp_path / "image.npy", load_large_images(name)[0])
    peak = subprocess.check_output(
        [sys.executable, "-c", PEAK_MEMORY_SCRIPT, tmp_path / "image.npy"]
    )
    report(f"rncw, {name}, peak memory", float(peak), "bytes/pixel")
    assert float(peak) > 4  # bytes per pixel of the float32 map
