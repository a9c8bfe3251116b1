import numpy as np
import pytest
from hypothesis import given
from PIL import Image, ImageDraw
from scipy import ndimage

import colorsal
from tests.support import INPUTS, generate_small_images, load_sample, make_noise, read_pixels

INK = np.array([200, 60, 30])


def draw_shape(shape):
    """Return the true alpha, by 3× supersampling."""
    canvas = Image.new("L", (7200, 4800))
    draw = ImageDraw.Draw(canvas)
    if shape == "ring":
        draw.ellipse((2000, 800, 5200, 4000), outline=255, width=900)
    else:
        draw.regular_polygon((3600, 2400, 1700), 5, rotation=10, fill=255)
    return np.asarray(canvas.reduce(3)) / np.float32(255)


@pytest.mark.parametrize(("shape", "noise_level"), [("ring", 0), ("pentagon", 12)])
def test_the_border_of_a_large_shape_is_within_a_pixel_and_has_no_rim(shape, noise_level):
    alpha = draw_shape(shape)
    background = np.linspace((20, 160, 60), (40, 90, 220), 2400, dtype=np.float32)
    image = (
        background
        + alpha[..., None] * (INK - background)
        + make_noise(1600, 2400) % (noise_level + 1)
    )
    cutout = np.asarray(colorsal.cutout(image.round().astype(np.uint8)))
    actual, truth = cutout[..., 3] / 255, alpha > 0.5
    border = ndimage.binary_dilation(truth) & ~ndimage.binary_erosion(truth)
    assert np.abs(actual - alpha)[~border].max() < 0.25
    assert np.abs(actual - alpha)[border].mean() < 0.05
    assert np.abs(cutout[actual > 0.2][:, :3] - INK).max() <= 12 + noise_level


def test_a_hard_edge_stays_exact():
    image = read_pixels(INPUTS / "large_disc.png")
    disc = (image != image[0, 0]).any(2)[..., None]
    expected = np.dstack([image, np.full(image.shape[:2], 255)]) * disc
    np.testing.assert_array_equal(colorsal.cutout(INPUTS / "large_disc.png"), expected)


@given(generate_small_images())
def test_an_exact_mask_is_only_softened(image):
    mask = np.zeros(image.shape[:2], bool)
    mask[2:-3, 4:] = True
    cutout = np.asarray(colorsal.cutout(image, mask))
    inside = ndimage.binary_erosion(mask, np.ones((3, 3)))
    np.testing.assert_array_equal(cutout[inside], np.insert(image[inside], 3, 255, 1))
    assert not cutout[~ndimage.binary_dilation(mask, np.ones((3, 3)))].any()


@given(generate_small_images())
def test_transparent_pixels_are_cleared(image):
    cutout = np.asarray(colorsal.cutout(image))
    assert cutout.shape == (*image.shape[:2], 4)
    assert not cutout[cutout[..., 3] == 0].any()


@pytest.mark.parametrize("color", ["red", "#f00", "255,0,0", (255, 0, 0), np.array([255, 0, 0])])
def test_the_background_is_composited_and_the_input_is_unchanged(color):
    image = Image.fromarray(load_sample())
    image.info["comment"] = b"private"
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "red"), colorsal.cutout(image))
    actual = colorsal.cutout(image, background=color)
    np.testing.assert_allclose(np.asarray(actual, int), expected.convert("RGB"), atol=1)
    np.testing.assert_array_equal(image, load_sample())
    assert actual.info == {}
