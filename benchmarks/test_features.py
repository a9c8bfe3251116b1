"""The classic models: Itti's, GBVS, BMS and the spectral residual."""

from functools import partial

import numpy as np
import pytest

import colorsal
from benchmarks.support import (
    create_opencv_saliency_candidate,
    create_opencv_segmentation_candidate,
    load_medium_images,
    load_small_images,
)
from benchmarks.timing import format_duration
from colorsal import features, metrics
from colorsal._image import validation
from colorsal.features._bms import compute_bms_map
from tests.support import get_shared_path, read_pixels


@pytest.mark.parametrize("model", [features.gbvs, features.itti])
def test_models(side_by_side, report, model):
    name = model.__name__
    times = side_by_side(
        {
            "B": create_opencv_segmentation_candidate(load_small_images()[:50]),
            name: (model, load_medium_images()),
        }
    )
    detail = f"{format_duration(times[name])}, B at 400×300 {format_duration(times['B'])}"
    report(f"{name}, 800×600", times[name] / times["B"], "of B", detail)
    with np.load(get_shared_path(f"reference/gbvs/{name}_osie.npz")) as reference:
        assert metrics.cc(model(load_medium_images()[0]).master, reference["1001/master"]) > 0.995


@pytest.mark.parametrize(
    ("size", "load_images"), [("400×300", load_small_images), ("800×600", load_medium_images)]
)
def test_spectral_residual(side_by_side, report, size, load_images):
    run_sr, opencv_candidate = (
        partial(colorsal.saliency, method="sr"),
        create_opencv_saliency_candidate("SpectralResidual", load_images()),
    )
    times = side_by_side({"OpenCV": opencv_candidate, "sr": (run_sr, load_images())}, rounds=15)
    detail = f"{format_duration(times['sr'])}, OpenCV {format_duration(times['OpenCV'])}"
    report(f"sr, {size}", times["OpenCV"] / times["sr"], "× OpenCV's speed", detail)
    reference_path = min(get_shared_path("reference/rc").glob("*_SR.png"))
    actual = validation.convert_to_uint8(
        run_sr(get_shared_path(f"data/ECSSD/images/{reference_path.name[:4]}.jpg"))
    )
    np.testing.assert_allclose(actual.astype(int), read_pixels(reference_path, "L"), atol=1)


def test_bms(side_by_side, report):
    images = load_medium_images()
    report("bms, 800×600", side_by_side({"bms": (compute_bms_map, images)})["bms"] * 1e3, "ms")
    assert compute_bms_map(images[0]).max() == 1
