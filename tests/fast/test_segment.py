"""These also run under AddressSanitizer and UBSan: see test_sanitizers.py."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from skimage.segmentation import felzenszwalb

from colorsal import _core, fast
from colorsal._image.lab import get_lab_table
from colorsal._image.validation import validate_rgb
from colorsal.fast import _settings
from tests import reference_implementations
from tests.fast.images import make_adversarial_images
from tests.support import (
    generate_small_images,
    load_sample,
    make_blobs,
    make_noise,
    run_on_instruction_sets,
)

WEIGHTS = [(1, 1, 1), (0.32, 0.28, 0.40), (1, 0, 0)]


def segment_on_all_sets(rgb, weights=(1, 1, 1), k=50, min_size=200, sigma=0.5, **tiling_options):
    """Return the labels, after asserting that all instruction sets agree."""
    s = _settings.build_segmentation_settings(weights, k, min_size, sigma)
    run = partial(
        _core.segment_image,
        rgb,
        get_lab_table(),
        s.scales,
        s.taps,
        s.k,
        s.min_size,
        **tiling_options,
    )
    results = run_on_instruction_sets(run)
    for labels, count in results:
        np.testing.assert_array_equal(labels, results[0][0])
        assert count == labels.max() + 1
    return results[0][0]


def renumber_by_first_appearance(labels):
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse].reshape(labels.shape)


@hypothesis_settings(max_examples=250)
@given(
    generate_small_images(),
    st.sampled_from(WEIGHTS),
    st.sampled_from([0, 0.5, 3, 10, 50, 300]),
    st.sampled_from([0, 2, 5, 20, 200]),
    st.sampled_from([0, 0.5, 0.5, 0.8, 1, 2.5]),
)
def test_pruning_changes_no_label(rgb, weights, k, min_size, sigma):
    np.testing.assert_array_equal(
        segment_on_all_sets(rgb, weights, k, min_size, sigma),
        reference_implementations.segment_image(rgb, weights, k, min_size, sigma),
    )


@hypothesis_settings(max_examples=400)
@given(
    generate_small_images(110),
    st.sampled_from(WEIGHTS),
    st.sampled_from([0, 0.5, 3, 10, 50, 300]),
    st.sampled_from([0, 2, 5, 20, 200]),
    st.sampled_from([0, 0.5, 0.5, 0.8, 1.5]),
    st.integers(1, 30),
    st.integers(1, 3),
)
def test_tiles_change_no_label(rgb, weights, k, min_size, sigma, tile_side, threads):
    np.testing.assert_array_equal(
        segment_on_all_sets(rgb, weights, k, min_size, sigma, tile_side=tile_side, threads=threads),
        fast.segment(rgb, weights=weights, k=k, min_size=min_size, sigma=sigma),
    )


@pytest.mark.parametrize("tile_side", [17, 64])
@pytest.mark.parametrize(("k", "min_size"), [(50, 200), (5, 10)])
def test_tiles_change_no_label_of_hard_images(tile_side, k, min_size):
    for rgb in [
        load_sample(256, 170),
        load_sample(256, 170) / np.float32(255),
        *make_adversarial_images(150, 190).values(),
    ]:
        np.testing.assert_array_equal(
            segment_on_all_sets(
                validate_rgb(rgb), k=k, min_size=min_size, tile_side=tile_side, threads=2
            ),
            fast.segment(rgb, k=k, min_size=min_size),
        )


@pytest.mark.parametrize("min_size", [1, 200])
def test_pruning_changes_no_label_of_a_photo(min_size):
    rgb = load_sample(256, 170)
    np.testing.assert_array_equal(
        segment_on_all_sets(rgb, min_size=min_size),
        reference_implementations.segment_image(rgb, min_size=min_size),
    )


@pytest.mark.filterwarnings("ignore:Got image with third dimension")
@pytest.mark.parametrize("weights", WEIGHTS[:2])
@pytest.mark.parametrize(
    "rgb",
    [load_sample(400, 267), load_sample(960, 640), make_blobs(90, 130, 3)],
    ids=["400", "tiles", "blobs"],
)
def test_partition_equals_scikit_image(rgb, weights):
    colors = reference_implementations.blur_gaussian(
        reference_implementations.convert_to_lab(rgb, weights), 0.5
    )
    expected = felzenszwalb(colors, scale=50 * 255, sigma=0, min_size=200)
    np.testing.assert_array_equal(
        fast.segment(rgb, weights=weights), renumber_by_first_appearance(expected)
    )


def test_floats_between_the_byte_levels_keep_their_precision():
    rgb = (
        load_sample(64, 48) / np.float32(300)
        + np.random.default_rng(0).random((48, 64, 3), "f") / 200
    )
    np.testing.assert_array_equal(
        segment_on_all_sets(rgb, min_size=5),
        reference_implementations.segment_image(rgb, min_size=5),
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 70_000), (70_000, 1), (2, 9_000), (700, 900)])
def test_extreme_shapes(shape):
    assert not segment_on_all_sets(np.full((*shape, 3), 90, np.uint8)).any()
    labels = segment_on_all_sets(make_noise(*shape))
    assert np.bincount(labels.ravel()).min() >= min(200, labels.size)


def test_every_pixel_can_be_its_own_region():
    labels = segment_on_all_sets(make_noise(300, 300), k=0, min_size=0, sigma=0)
    np.testing.assert_array_equal(labels.ravel(), np.arange(300 * 300))


def test_concurrent_calls_are_independent():
    images = [make_blobs(60 + 7 * i, 200 - 9 * i, i) for i in range(8)] * 4
    with ThreadPoolExecutor(8) as pool:
        for image, labels in zip(images, pool.map(fast.segment, images), strict=True):
            np.testing.assert_array_equal(labels, fast.segment(image))
