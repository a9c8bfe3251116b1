"""Compares with the maps that the original program wrote."""

import numpy as np
import pytest

from colorsal import fast
from colorsal._image import validation
from tests.support import get_shared_path, read_pixels


def compute_differences(method, backend):
    references = sorted(get_shared_path("reference/rc").glob(f"*_{method.upper()}.png"))
    images = (
        read_pixels(get_shared_path(f"data/ECSSD/images/{path.name[:4]}.jpg"))
        for path in references
    )
    return [
        np.abs(validation.convert_to_uint8(saliency).astype(int) - read_pixels(path, "L"))
        for path, saliency in zip(
            references, fast.batch(images, method, backend=backend), strict=True
        )
    ]


def test_rc_gives_the_original_maps(backend):
    differences = compute_differences("rc", backend)
    assert len(differences) == 200
    assert np.mean([difference.mean() for difference in differences]) <= 0.25
    assert np.mean([difference.max() <= 1 for difference in differences]) >= 0.8


def test_hc_gives_the_original_maps(backend):
    differences = compute_differences("hc", backend)
    assert len(differences) >= 39
    assert np.mean([difference.mean() for difference in differences]) <= 0.25


@pytest.mark.parametrize("method", ["ft", "lc", "sr"])
def test_ft_lc_and_sr_give_the_original_maps(method):
    differences = compute_differences(method, "cpu")
    assert len(differences) == 5
    assert max(difference.max() for difference in differences) <= 1
    assert np.mean([difference.mean() for difference in differences]) <= 0.01
