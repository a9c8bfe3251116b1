from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import colorsal
from colorsal import features, metrics
from colorsal._image.resampling import resize_cubic
from colorsal.features._master_map import normalize_maps
from tests.support import (
    generate_small_images,
    get_shared_path,
    load_sample,
    make_noise,
    read_pixels,
)

MAP_NAMES = ("master", "color", "intensity", "orientation")
pytestmark = pytest.mark.parametrize("model", [features.itti, features.gbvs])


def stack_maps(maps):
    return np.array([getattr(maps, name) for name in MAP_NAMES])


def test_maps_correlate_with_the_toolbox(model):
    with np.load(get_shared_path(f"reference/gbvs/{model.__name__}_osie.npz")) as reference:
        correlations = [
            [
                metrics.cc(actual, reference[f"{image}/{name.replace('color', 'colour')}"])
                for name, actual in zip(
                    MAP_NAMES,
                    stack_maps(
                        model(read_pixels(get_shared_path(f"data/OSIE/stimuli/{image}.jpg")))
                    ),
                    strict=True,
                )
            ]
            for image in range(1001, 1101)
        ]
    assert np.mean(correlations, axis=0).min() >= 0.995
    assert np.min(correlations) >= 0.98


def test_sample_image_matches_the_regression_output(model):
    """The stored maps are colorsal's output at 292fe45, not an independent reference."""
    with np.load(Path(__file__).with_name("regression_maps.npz")) as expected:
        actual = stack_maps(model(load_sample(300, 200)))
        np.testing.assert_allclose(actual, expected[model.__name__], atol=2e-3)


@given(generate_small_images())
def test_tiny_images_give_maps(model, rgb):
    maps = stack_maps(model(rgb))
    assert maps.dtype == np.float32
    assert 0 <= maps.min() <= maps.max() <= 1
    assert colorsal.saliency(rgb, model.__name__).shape == rgb.shape[:2]


@pytest.mark.parametrize("side", [8, 16, 40, 100])
def test_a_spot_in_a_small_image_is_salient(model, side):
    rgb = np.full((side, side, 3), 100, np.uint8)
    spot = np.s_[side // 4 : side // 2, side // 2 : 3 * side // 4]
    rgb[spot] = 255, 0, 0
    saliency = colorsal.saliency(rgb, model.__name__)
    assert saliency[spot].mean() > 2 * saliency.mean()


@pytest.mark.parametrize("shape", [(1, 40_000), (40_000, 12)])
def test_extreme_aspect_ratios(model, shape):
    assert model(make_noise(*shape)).master.max() == 1


@given(st.tuples(*[st.integers(0, 255)] * 3), st.sampled_from([(1, 1), (45, 77), (203, 301)]))
def test_constant_image_gives_zero_maps(model, color, shape):
    assert not stack_maps(model(np.full((*shape, 3), color, np.uint8))).any()


def test_gray_input_has_a_zero_color_channel(model):
    gray = load_sample(300, 200)[..., 1]
    maps = model(gray)
    assert not maps.color.any()
    assert maps.master.max() == 1
    np.testing.assert_array_equal(stack_maps(model(np.dstack([gray] * 3))), stack_maps(maps))


def test_maps_are_independent_of_dtype(model):
    rgb = load_sample(300, 200)
    for converted in (rgb / 255, rgb * np.uint16(257)):
        np.testing.assert_allclose(stack_maps(model(converted)), stack_maps(model(rgb)), atol=1e-3)


def test_transposing_transposes_the_maps(model):
    rgb = load_sample(320, 256)
    transposed = stack_maps(model(rgb.transpose(1, 0, 2))).transpose(0, 2, 1)
    np.testing.assert_allclose(transposed, stack_maps(model(rgb)), atol=2e-3)


def test_master_map_is_the_weighted_channel_sum(model):
    rgb = load_sample(300, 200)
    unweighted = model(rgb)
    weighted = model(rgb, weights=(0, 2, 5))
    np.testing.assert_allclose(
        weighted.master,
        normalize_maps(2 * unweighted.terms[1] + 5 * unweighted.terms[2]),
        atol=1e-6,
    )
    np.testing.assert_array_equal(weighted.color, unweighted.color)
    assert metrics.cc(model(rgb, weights=(1, 0, 0)).master, unweighted.color) > metrics.cc(
        weighted.master, unweighted.color
    )
    with pytest.raises(ValueError, match="color, intensity and orientation"):
        model(rgb, weights=(1, 1))


def test_saliency_is_the_master_map_at_full_size(model):
    rgb = load_sample(600, 400)
    master = model(rgb).master
    saliency = colorsal.saliency(rgb, model.__name__)
    np.testing.assert_array_equal(saliency, normalize_maps(resize_cubic(master, (400, 600))))
    pillow_result = np.asarray(Image.fromarray(master).resize((600, 400), Image.BICUBIC))
    assert metrics.cc(saliency, pillow_result) > 0.9999
