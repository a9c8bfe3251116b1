import cv2
import numpy as np
from skimage.color import rgb2lab

from colorsal._image import validation
from colorsal._image.lab import convert_to_lab
from tests import reference_implementations

COLORS = np.random.default_rng(0).random((200_000, 3), np.float32)


def test_interpolation_matches_reference_implementation():
    np.testing.assert_array_equal(
        convert_to_lab(COLORS), reference_implementations.convert_to_lab(COLORS)
    )


def test_matches_opencv_exactly_for_nearly_all_colors():
    difference = np.abs(convert_to_lab(COLORS) - cv2.cvtColor(COLORS[None], cv2.COLOR_RGB2Lab)[0])
    assert difference.max() <= 1 / 64
    assert (difference.max(1) == 0).mean() > 0.998


def test_approximates_exact_formula():
    assert np.abs(convert_to_lab(COLORS) - rgb2lab(COLORS)).max() < 0.6


def test_result_is_independent_of_dtype():
    ramp = np.arange(256, dtype=np.uint8)[None]
    expected = reference_implementations.convert_to_lab(validation.validate_rgb(ramp))[0]
    for values in (ramp / 255, ramp / np.float32(255), ramp.astype(np.uint16) * 257):
        np.testing.assert_array_equal(convert_to_lab(validation.validate_rgb(values)[0]), expected)
