"""Compares with the results of another platform, which --agree-with names."""

import numpy as np
import pytest

from tests.platforms import results


@pytest.fixture(scope="module")
def reference_results(request):
    if not (path := request.config.getoption("--agree-with")):
        pytest.skip("runs in make test-windows and make test-arm64")
    with np.load(path) as stored:
        return dict(stored)


def test_labels_are_identical(reference_results):
    for name, labels in results.compute_labels().items():
        np.testing.assert_array_equal(labels, reference_results[name], name)


@pytest.mark.parametrize("method", results.METHODS)
def test_maps_agree_within_one_gray_level(reference_results, method):
    for name, saliency in results.compute_maps(method).items():
        np.testing.assert_allclose(
            saliency, reference_results[name], rtol=0, atol=1 / 255, err_msg=name
        )
