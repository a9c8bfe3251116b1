import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2lab

from colorsal import metrics
from colorsal.features import _bms
from tests.support import load_sample, make_noise


def compute_reference_attention(channels):
    """The paper's algorithm, one Boolean map at a time, on channels in 0..255."""
    total = np.zeros(channels.shape[1:])
    for channel in channels:
        for threshold in range(0, 256, 8):
            for boolean_map in (channel > threshold, channel <= threshold):
                if boolean_map.all() or not boolean_map.any():
                    continue
                opened = ndimage.maximum_filter(ndimage.minimum_filter(boolean_map, 5), 5)
                surrounded = np.zeros_like(opened)
                for regions in (opened, ~opened):
                    labels = ndimage.label(regions)[0]
                    border_labels = np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]
                    surrounded |= regions & ~np.isin(labels, border_labels)
                attention = ndimage.maximum_filter(surrounded, 7)
                total += attention / max(np.linalg.norm(attention), 1)
    return total


@settings(max_examples=40)
@given(
    st.integers(1, 60),
    st.integers(1, 200) | st.sampled_from([63, 64, 65, 128, 600]),
    st.integers(1, 9),
    st.integers(1, 32),
    st.integers(0, 2**16),
)
def test_attention_matches_the_reference(height, width, block_side, max_level, seed):
    blocks = np.random.default_rng(seed).integers(0, max_level + 1, (height, width), np.uint8)
    levels = blocks[np.ix_(np.arange(height) // block_side, np.arange(width) // block_side)][None]
    actual = _bms.sum_attention_maps(levels) / _bms._FIXED_POINT_SCALE
    np.testing.assert_allclose(actual, compute_reference_attention(8.0 * levels), atol=1e-5)


def test_flood_fill_follows_a_serpentine_path_against_the_scan_order():
    levels = np.zeros((1, 60, 200), np.uint8)
    for index, left in enumerate(range(10, 190, 12)):
        levels[0, 8:52, left : left + 6] = 1
        levels[0, np.s_[8:14] if index % 2 else np.s_[46:52], left : left + 12] = 1
    assert _bms.sum_attention_maps(levels)[30, 12] > 0
    levels[0, 46:52, 180:] = 1  # connect the far end to the right border
    assert not _bms.sum_attention_maps(levels).any()


def test_map_matches_the_reference_end_to_end():
    rgb = load_sample(600, 150)
    channels = np.rint(rgb2lab(rgb) * (2.55, 1, 1) + (0, 128, 128)).transpose(2, 0, 1)
    dilated = ndimage.maximum_filter(compute_reference_attention(channels), 23)
    expected = ndimage.gaussian_filter(dilated, 20)
    actual = _bms.compute_bms_map(rgb)
    assert metrics.cc(actual, expected) > 0.995
    np.testing.assert_allclose(actual, (expected - expected.min()) / np.ptp(expected), atol=0.06)


@pytest.mark.parametrize("size", [(1200, 400), (1800, 150)])
def test_resizing_matches_pillow(size):
    rgb = make_noise(*size[::-1])
    expected = np.asarray(Image.fromarray(rgb).reduce(size[0] // 600))
    actual = np.concatenate(list(_bms.iter_resized_strips(rgb)))
    np.testing.assert_allclose(255 * actual, expected, atol=1.001)


def test_only_surrounded_regions_are_salient():
    rgb = np.full((300, 400, 3), 120, np.uint8)
    rgb[130:170, 80:120] = rgb[130:170, 360:] = 200, 30, 30
    saliency = _bms.compute_bms_map(rgb)
    assert saliency[150, 100] > 0.99
    assert saliency[150, 380] < 0.01


@settings(max_examples=25)
@given(st.tuples(*[st.integers(0, 255)] * 3), st.sampled_from([(1, 9), (45, 77), (203, 901)]))
def test_constant_image_gives_a_zero_map(color, shape):
    assert not _bms.compute_bms_map(np.full((*shape, 3), color, np.uint8)).any()


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 40_000), (40_000, 1), (900, 30)])
def test_extreme_shapes(shape):
    saliency = _bms.compute_bms_map(make_noise(*shape))
    assert (saliency.shape, saliency.dtype) == (shape, np.float32)
    assert 0 <= saliency.min() <= saliency.max() <= 1


def test_map_is_independent_of_dtype():
    rgb = load_sample(300, 200)
    for converted in (rgb / 255, rgb * np.uint16(257)):
        np.testing.assert_array_equal(_bms.compute_bms_map(converted), _bms.compute_bms_map(rgb))
