"""Binarizes a map by k-means and Otsu's method, as OpenCV's saliency module does."""

import numpy as np

from colorsal._util.types import Array

_CLUSTER_COUNT = 5
_MAX_ITERATIONS = 200


def threshold_clustered_otsu(levels: Array) -> Array:
    """Binarize a uint8 map. A constant map is all True unless it is 0, as in OpenCV."""
    counts, values = np.bincount(levels.ravel(), minlength=256), np.arange(256)
    centers = np.linspace(levels.min(), levels.max(), _CLUSTER_COUNT)
    for _ in range(_MAX_ITERATIONS):
        nearest = np.abs(values[:, None] - centers).argmin(1)
        sizes, sums = (np.bincount(nearest, w, _CLUSTER_COUNT) for w in (counts, counts * values))
        centers, previous_centers = np.where(sizes, sums / np.maximum(sizes, 1), centers), centers
        if (centers == previous_centers).all():
            break
    lower_counts, lower_sums = sizes.cumsum()[:-1], sums.cumsum()[:-1]
    between_class_variance = (
        lower_sums * sizes.sum() - lower_counts * sums.sum()
    ) ** 2 / np.maximum(lower_counts * (sizes.sum() - lower_counts), 1)
    return np.asarray(
        (nearest > between_class_variance.argmax() if between_class_variance.any() else values > 0)[
            levels
        ]
    )
