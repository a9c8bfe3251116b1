import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from skimage.segmentation import felzenszwalb

import colorsal
from colorsal import dropin, fast
from colorsal._image import lab, validation
from tests import reference_implementations
from tests.support import (
    compute_iou,
    generate_small_images,
    get_shared_path,
    load_sample,
    read_pixels,
)

RGB = load_sample(210, 140)
BGR = RGB[..., ::-1] * np.float32(1 / 255)


@pytest.mark.parametrize("name", ["RC", "HC", "FT", "LC", "SR"])
def test_maps_match_original_program(name):
    bgr = cv2.imread(get_shared_path("data/ECSSD/images/0002.jpg")) * np.float32(1 / 255)
    actual = validation.convert_to_uint8(getattr(dropin, f"Get{name}")(bgr))
    assert (
        np.abs(
            actual.astype(int) - read_pixels(get_shared_path(f"reference/rc/0002_{name}.png"), "L")
        ).max()
        <= 1
    )


def test_get_rc_overloads():
    np.testing.assert_array_equal(dropin.GetRC(BGR), fast.rc(RGB))
    expected = fast.rc(RGB, sigma_dist=0.1, k=20, min_size=30, sigma=1)
    np.testing.assert_array_equal(dropin.GetRC(BGR, 0.1, 20, 30, 1), expected)
    kwargs = {"sigmaDist": 0.1, "segK": 20, "segMinSize": 30, "segSigma": 1}
    np.testing.assert_array_equal(dropin.GetRC(BGR, **kwargs), expected)
    rows, columns = np.indices(RGB.shape[:2], np.int32)
    tiles = rows // 20 * 7 + columns // 30
    expected = reference_implementations.compute_rc(RGB, tiles, (1, 1, 1))
    np.testing.assert_allclose(dropin.GetRC(BGR, tiles, 49), expected, atol=1e-4)
    np.testing.assert_allclose(dropin.GetRC(BGR, idx1i=2 * tiles, regNum=99), expected, atol=1e-4)


@given(generate_small_images())
def test_segment_image_on_lab_matches_rc_segmentation(image):
    labels = np.empty(image.shape[:2], np.int32)
    assert dropin.SegmentImage(lab.convert_to_lab(image), labels, 0.5, 50, 200) == labels.max() + 1
    np.testing.assert_array_equal(labels, fast.segment(image))


def test_segment_image_does_not_convert_channels():
    values = np.random.default_rng(0).normal(RGB, 1).astype(np.float32)
    labels = np.empty(RGB.shape[:2], np.int32)
    count = dropin.SegmentImage(values, labels, sigma=0)
    expected = felzenszwalb(values, scale=200 * 255, sigma=0, min_size=50)
    assert 1 < count == expected.max() + 1 == len(set(zip(labels.flat, expected.flat, strict=True)))


def test_smoothing_matches_reference_implementation():
    labels, (colors, distances) = (
        fast.segment(RGB),
        reference_implementations.build_palette(RGB, (1, 1, 1)),
    )
    saliency = np.random.default_rng(0).random(labels.max() + 1, np.float32)[labels]
    by_color = reference_implementations.normalize_range(
        [saliency[colors == c].mean() for c in range(len(distances))]
    )
    expected = reference_implementations.smooth_scores(
        by_color, np.bincount(colors.ravel()), distances, 0.1
    )[colors]
    dropin.SmoothByHist(BGR, saliency, 0.1)
    np.testing.assert_allclose(saliency, expected, atol=1e-4)
    means = np.array([saliency[labels == region].mean() for region in range(labels.max() + 1)])
    dropin.SmoothByRegion(saliency, labels, len(means), bNormalize=False)
    np.testing.assert_allclose(saliency, means[labels], atol=1e-5)
    dropin.SmoothByRegion(saliency, labels, len(means))
    np.testing.assert_allclose(
        saliency, reference_implementations.normalize_range(means)[labels], atol=1e-5
    )


def test_cut_objs_returns_one_object_within_bounds():
    saliency = np.zeros((100, 200), np.float32)
    saliency[20:80, 20:80] = saliency[30:70, 130:170] = 0.8
    bgr = np.dstack([saliency] * 3)
    left = np.arange(200) < 100
    np.testing.assert_array_equal(dropin.CutObjs(bgr, saliency), (saliency > 0) * left * 255)
    border = np.broadcast_to(left, saliency.shape).astype(np.uint8)
    actual = dropin.CutObjs(bgr, saliency, borderMask=border)
    np.testing.assert_array_equal(actual, (saliency > 0) * ~left * 255)
    assert dropin.CutObjs(bgr, saliency, t1=0.85).size == 0
    saliency[:, 75:] = 0
    assert [dropin.CutObjs(bgr, saliency, wkSize=n)[50].sum() // 255 for n in (0, 20)] == [55, 60]


def test_static_saliency_matches_opencv_interface():
    ok, saliency = dropin.StaticSaliency("hc").computeSaliency(RGB[..., ::-1])
    expected = cv2.saliency.StaticSaliencyFineGrained_create().computeSaliency(RGB[..., ::-1])
    assert (ok, saliency.shape, saliency.dtype) == (
        expected[0],
        expected[1].shape,
        expected[1].dtype,
    )
    np.testing.assert_array_equal(saliency, colorsal.saliency(RGB, "hc"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dropin.GetRC(BGR * 255), "0..1"),
        (lambda: dropin.GetRC(BGR, 0.4), "segK"),
        (lambda: dropin.GetRC(BGR, np.full((140, 210), 5), 5), "0..4"),
        (lambda: dropin.GetRC(BGR, np.zeros((3, 3), int), 1), "shape"),
        (lambda: dropin.SegmentImage(BGR, None), "in place"),
        (lambda: dropin.SegmentImage(BGR * np.nan, np.empty((140, 210), np.int32)), "finite"),
        (lambda: dropin.SmoothByHist(BGR, RGB[..., 0], 0.1), "in place"),
    ],
)
def test_invalid_argument_is_named_in_error(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_dropin_command(cli):
    Path("work/Imgs").mkdir(parents=True)
    shutil.copy(get_shared_path("data/ECSSD/images/0002.jpg"), "work/Imgs/a.JPG")
    shutil.copy(get_shared_path("data/ECSSD/masks/0002.png"), "work/Imgs/a.png")
    assert cli("dropin", "work")[0] == 0
    assert sorted(path.name for path in Path("work/Saliency").iterdir()) == [
        "a_RC.png",
        "a_RCC.png",
    ]
    original = read_pixels(get_shared_path("reference/rc/0002_RC.png"), "L")
    assert np.abs(read_pixels("work/Saliency/a_RC.png", "L").astype(int) - original).max() <= 1
    expected = colorsal.cut("work/Imgs/a.JPG", method="rc")
    assert compute_iou(read_pixels("work/Saliency/a_RCC.png", "L") == 255, expected) == 1


def test_binary_map_matches_opencv():
    saliency = dropin.StaticSaliency().computeSaliency(load_sample()[..., ::-1])[1]
    ok, actual = dropin.StaticSaliency().computeBinaryMap(saliency)
    expected = cv2.saliency.StaticSaliencyFineGrained_create().computeBinaryMap(saliency)[1]
    assert (ok, actual.dtype, set(np.unique(actual))) == (True, expected.dtype, {0, 255})
    assert np.mean(actual == expected) > 0.95
