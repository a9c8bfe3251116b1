import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsal._models import baselines
from tests.support import load_sample, make_blobs, run_on_instruction_sets


def compute_reference_spectral_residual(rgb):
    height, width = rgb.shape[:2]
    gray = (rgb @ [0.299, 0.587, 0.114] / 255).repeat(64, 0).reshape(64, height, width).mean(1)
    spectrum = np.fft.fft2(gray.repeat(64, 1).reshape(64, 64, width).mean(2))
    log_amplitudes = np.log(np.abs(spectrum) + 1e-9)
    residual = np.exp(log_amplitudes - cv2.blur(log_amplitudes, (3, 3)) + 1j * np.angle(spectrum))
    energy = cv2.GaussianBlur(np.abs(np.fft.ifft2(residual)) ** 2, (3, 3), 0)
    energy = (energy - energy.min()) / np.ptp(energy)
    return cv2.resize(energy, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 1)


@given(st.integers(40, 200), st.integers(40, 200), st.integers(0, 1000), st.booleans())
def test_spectral_residual_matches_the_numpy_reference(height, width, seed, as_floats):
    rgb = load_sample(width, height) // 2 + make_blobs(height, width, seed, noise_level=30) // 2
    expected = compute_reference_spectral_residual(rgb)
    for actual in run_on_instruction_sets(
        lambda: baselines.compute_sr_map(rgb / 255 if as_floats else rgb)
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize("shape", [(1, 1), (37, 53), (300, 400), (1999, 3001)])
@pytest.mark.parametrize("color", [(255, 255, 255), (13, 201, 97)])
def test_uniform_image_has_no_spectral_residual(shape, color):
    assert not baselines.compute_sr_map(np.full((*shape, 3), color, np.uint8)).any()


def test_square_is_salient_despite_zeros_in_its_spectrum():
    image = np.zeros((128, 128), np.uint8)
    image[32:48, 64:80] = 255
    saliency = baselines.compute_sr_map(image)
    assert np.isfinite(saliency).all()
    assert saliency.max() > 0.9
