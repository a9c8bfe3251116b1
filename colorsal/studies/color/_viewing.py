"""Gray stimuli and the counterbalanced viewing list."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from colorsal._image import lab, validation
from colorsal._util import parameters
from colorsal._util.types import Array

_SRGB_TO_LINEAR = lab.convert_srgb_to_linear(np.arange(256) / 255)
_FIXED_POINT_SCALE = 2**16 - 1
_MIDPOINTS = (_SRGB_TO_LINEAR[1:] + _SRGB_TO_LINEAR[:-1]) / 2
_LINEAR_TO_SRGB = np.searchsorted(
    _MIDPOINTS, np.arange(_FIXED_POINT_SCALE + 2) / _FIXED_POINT_SCALE
)


class Viewing(NamedTuple):
    observer: int
    trial: int
    image: str
    version: str  # "color" or "gray"


def gray_twin(image: Array) -> Array:
    """Convert a photo to gray, and keep the luminance of every pixel.

    The usual conversion, luma, would darken saturated colors.

    Parameters
    ----------
    image : ndarray
        An RGB image.

    Returns
    -------
    ndarray
        Its gray levels in sRGB, as uint8 (H, W).

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.studies.color import gray_twin
    >>> gray_twin(np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)).tolist()
    [[127, 76]]
    """
    rgb = validation.convert_to_uint8(validation.validate_rgb(image))
    tables = np.rint(np.outer(lab.RGB_TO_XYZ[1], _SRGB_TO_LINEAR) * _FIXED_POINT_SCALE)
    luminance = sum(table.take(rgb[..., i]) for i, table in enumerate(tables.astype(np.uint32)))
    return np.asarray(_LINEAR_TO_SRGB.astype(np.uint8).take(luminance))


def viewing_list(names: Sequence[str], observers: int = 18, seed: int = 0) -> Iterator[Viewing]:
    """Plan an experiment in which everyone sees each photo once, and half of the photos in gray.

    Observers come in pairs, who see the same order and opposite versions.

    Parameters
    ----------
    names : sequence of str
        The names of the photos.
    observers : int
        The number of observers, which must be even.
    seed : int
        The seed of the orders.

    Returns
    -------
    iterator of named tuples
        Each observer's trials in order, with the fields ``observer``, ``trial``, ``image`` and
        ``version``.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> from colorsal.studies.color import viewing_list
    >>> sorted(viewing.version for viewing in viewing_list(["beach.png"], observers=2))
    ['color', 'gray']
    """
    if parameters.validate_integer("observers", observers, 2) % 2:
        raise ValueError(
            f"observers must be even to counterbalance color and gray, got {observers}"
        )
    rng = np.random.default_rng(parameters.validate_integer("seed", seed, 0))
    for first_observer in range(0, observers, 2):
        order, group_indices = rng.permutation(len(names)), rng.permutation(len(names))
        for observer in (first_observer, first_observer + 1):
            for trial, (index, group_index) in enumerate(zip(order, group_indices, strict=True), 1):
                version = ("color", "gray")[(group_index + observer) % 2]
                yield Viewing(observer + 1, trial, names[index], version)
