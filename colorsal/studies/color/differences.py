"""One photo's difference in attention score (DAS), and its statistics by color."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colorsal._util.types import Array, Map
from colorsal.datasets import FixationItem
from colorsal.priors import CODE_COUNT, color_codes
from colorsal.studies.color._viewing import gray_twin

SALIENT_DAS = 0.1

_MAX_GRID_SIDE = 256  # pixels are subsampled, because averaging would create new colors
_PAIR_OFFSET = 2  # in cells of the subsampled grid, to skip the blurred pixels of an edge
_MIN_PIXEL_COUNT = 4

GrayViewing = FixationItem | Callable[[Array], Map]
"""The fixations on the gray twin, or a model that substitutes for them."""


class Means(NamedTuple):
    """The mean DAS of each color, or pair of colors, with at least 4 pixels in a photo.

    Attributes
    ----------
    keys : ndarray
        The color codes. The key of a pair is 4,096 times its lower code plus its higher code.
    das : ndarray
        The mean DAS for each key.
    """

    keys: Array
    das: Array


class Observation(NamedTuple):
    """The result of `observe`.

    Attributes
    ----------
    name : str
        The photo's name.
    das : ndarray
        Its DAS map.
    salient_colors, salient_das : ndarray
        The RGB color and the DAS of a sample of the pixels whose DAS is above 0.1.
    codes, pairs : Means
        The mean DAS of each color, and of each pair of adjacent colors.
    totals : ndarray
        Six sums for each color code: of its pixels, of their red, green and blue, of its pixels
        with a DAS above 0.1, and of their DAS.
    """

    name: str
    das: Map
    salient_colors: Array
    salient_das: Array
    codes: Means
    pairs: Means
    totals: Array


def observe(
    item: FixationItem, gray: GrayViewing, samples: int, rng: np.random.Generator
) -> Observation | None:
    """Compute one photo's DAS, and aggregate it by color for the study.

    Parameters
    ----------
    item : FixationItem
        The photo, with the fixations on it in color.
    gray : FixationItem or callable
        The gray viewing, as for `difference`.
    samples : int
        How many of the pixels with a DAS above 0.1 to keep.
    rng : numpy.random.Generator
        The generator that samples them.

    Returns
    -------
    Observation or None
        The result, or None if one of the viewings has no fixations.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import FixationItem, Fixations
    >>> from colorsal.studies.color.differences import observe
    >>> def make_item(name, x, y):
    ...     return FixationItem(name, SAMPLE_PHOTO, lambda _: Fixations(np.array([[x, y]]), None))
    >>> rng = np.random.default_rng(0)
    >>> result = observe(make_item("cup", 300, 150), make_item("cup", 80, 350), 10, rng)
    >>> result.salient_colors.shape
    (10, 3)
    """
    photo = item.image()
    das = difference(item, gray, photo)
    if das is None:
        return None
    stride = -(-max(das.shape) // _MAX_GRID_SIDE)
    colors, values = (array[stride // 2 :: stride, stride // 2 :: stride] for array in (photo, das))
    if not values.size:  # one side is shorter than stride // 2
        colors, values = photo[::stride, ::stride], das[::stride, ::stride]
    codes, is_salient = color_codes(colors).astype(np.int64), values > SALIENT_DAS
    sample_indices = rng.permutation(np.count_nonzero(is_salient))[:samples]
    bin_weights = (
        np.ones(values.shape),
        *np.moveaxis(colors, -1, 0),
        is_salient,
        values * is_salient,
    )
    totals = np.array([np.bincount(codes.ravel(), w.ravel(), CODE_COUNT) for w in bin_weights])
    sample = colors[is_salient][sample_indices], values[is_salient][sample_indices]
    means = _compute_mean_das(codes, values), _compute_pair_das(codes, values)
    return Observation(item.name, das, *sample, *means, totals)


def difference(item: FixationItem, gray: GrayViewing, photo: Array) -> Map | None:
    """Compute the DAS of a photo: the attention on it in color minus the attention in gray.

    Attention is the density of fixations, scaled to a peak of 1.

    Parameters
    ----------
    item : FixationItem
        The photo, with the fixations on it in color.
    gray : FixationItem or callable
        The fixations on its gray twin, or a function from that twin to a map that substitutes for
        them.
    photo : ndarray
        The pixels of the photo, from ``item.image()``.

    Returns
    -------
    ndarray or None
        float32 (H, W) from -1 to 1, or None if one of the viewings has no fixations.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import FixationItem, Fixations
    >>> from colorsal.studies.color.differences import difference
    >>> def make_item(name, x, y):
    ...     return FixationItem(name, SAMPLE_PHOTO, lambda _: Fixations(np.array([[x, y]]), None))
    >>> color, gray = make_item("cup", 300, 150), make_item("cup", 80, 350)
    >>> das = difference(color, gray, color.image())
    >>> float(das[150, 300]), float(das[350, 80])
    (1.0, -1.0)
    """
    density = _compute_density(item)
    if density is None:
        return None
    if isinstance(gray, FixationItem):
        if (gray_density := _compute_density(gray)) is None:
            return None
        if gray_density.shape != density.shape:
            shapes = f"{density.shape}, got {gray_density.shape}"
            raise ValueError(f"{gray.path}: expected the color image's shape {shapes}")
        return density - gray_density
    # A model's map is much broader than a fixation density, so match its histogram to the
    # density's. Tied pixels get the mean of their values.
    _, ranks, counts = np.unique(gray(gray_twin(photo)), return_inverse=True, return_counts=True)
    sums = np.add.reduceat(np.sort(density, axis=None), counts.cumsum() - counts, dtype=float)
    return np.asarray(density - (sums / counts)[ranks].reshape(density.shape), np.float32)


def _compute_density(item: FixationItem) -> Map | None:
    points = item.fixations().points
    return item.density(points) if len(points) else None


def _compute_mean_das(keys: Array, das: Array) -> Means:
    unique_keys, indices, counts = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    is_frequent = counts >= _MIN_PIXEL_COUNT
    means = np.bincount(indices, das.ravel()) / counts
    return Means(unique_keys[is_frequent], means[is_frequent])


def _compute_pair_das(codes: Array, das: Array) -> Means:
    """Return the mean DAS at horizontal and vertical boundaries between distinct colors."""
    keys, values = [], []
    for grid, grid_das in ((codes, das), (codes.T, das.T)):
        row_count = max(len(grid) - _PAIR_OFFSET - 2, 0)
        before_first, first, second, after_second = (
            grid[offset:][:row_count] for offset in (0, 1, 1 + _PAIR_OFFSET, 2 + _PAIR_OFFSET)
        )
        level_differences = [abs((first >> bit & 15) - (second >> bit & 15)) for bit in (0, 4, 8)]
        is_boundary = (before_first == first) & (second == after_second)
        is_boundary &= np.max(level_differences, axis=0) > 1
        keys.append(
            (CODE_COUNT * np.minimum(first, second) + np.maximum(first, second))[is_boundary]
        )
        values.append(grid_das[1 + _PAIR_OFFSET // 2 :][:row_count][is_boundary])
    return _compute_mean_das(np.concatenate(keys), np.concatenate(values))
