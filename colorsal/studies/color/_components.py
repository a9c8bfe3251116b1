"""The MIC between DAS and each component of three color spaces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colorsal._image import lab
from colorsal._util import parallel
from colorsal._util.types import Array
from colorsal.studies._mic import mic

SPACES = {"RGB": ("R", "G", "B"), "CIELab": ("L", "a", "b"), "HSI": ("H", "S", "I")}
COMPONENTS = tuple(name for names in SPACES.values() for name in names)
SAMPLE_COUNT = 4096

_LAB_SLICE = slice(3, 6)
_DRAW_COUNT = 5
_SHUFFLE_COUNT = 20


class Associations(NamedTuple):
    """The MIC of each of `COMPONENTS` with DAS, and the resulting weights of L, a and b."""

    mic: Array
    shuffled: Array  # the mean MIC when each photo's colors are paired with another photo's DAS
    shuffled_deviation: Array
    weights: Array
    weight_intervals: Array  # 95% confidence intervals, of shape (3, 2)
    sample: Array  # a pixel sample of shape (10, n): the 9 components, then DAS

    @property
    def above_chance(self) -> Array:
        """Whether MIC exceeds the null by 4 standard deviations, to allow for 9 comparisons."""
        return np.asarray(self.mic > self.shuffled + 4 * self.shuffled_deviation)


def compute_components(rgb: Array) -> Array:
    """Convert uint8 colors of shape (n, 3) to `COMPONENTS`, of shape (9, n)."""
    red, green, blue = channels = rgb.T / 255
    intensity = channels.mean(axis=0)
    min_fraction = channels.min(axis=0) / np.maximum(intensity, 1e-9)
    saturation = np.where(np.ptp(channels, axis=0), 1 - min_fraction, 0)
    hue = np.degrees(np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue)) % 360
    return np.array([*channels, *lab.convert_to_lab(rgb).T, hue, saturation, intensity])


def compute_associations(
    image_samples: Sequence[tuple[Array, Array]],
    resample_count: int,
    rng: np.random.Generator,
    workers: int | None,
) -> Associations:
    """Compute MICs and channel weights from each image's (colors, DAS) pixel sample."""
    colors, das_arrays = zip(*image_samples, strict=True)
    pixel_data = np.vstack([compute_components(np.concatenate(colors)), np.concatenate(das_arrays)])
    sizes = np.array([len(das) for das in das_arrays])
    starts = sizes.cumsum() - sizes
    image_count = min(len(image_samples), SAMPLE_COUNT)
    pixels_per_image = min(SAMPLE_COUNT // image_count, int(np.median(sizes)))

    def draw_sample(rng: np.random.Generator, resample: bool = False) -> Array:
        """Return shape (10, images, pixels). Each draw of an image uses a new pixel offset."""
        image_indices = rng.choice(len(image_samples), image_count, replace=resample)
        pixel_offsets = rng.integers(2**31, size=(image_count, 1)) + np.arange(pixels_per_image)
        return pixel_data[
            :, starts[image_indices, None] + pixel_offsets % sizes[image_indices, None]
        ]

    def compute_mics(values: Array, das: Array) -> list[float]:
        return [mic(component.ravel(), das.ravel()) for component in values]

    def compute_observed_mics(rng: np.random.Generator) -> list[float]:
        sample = draw_sample(rng)
        return compute_mics(sample[:-1], sample[-1])

    def compute_null_mics(rng: np.random.Generator) -> list[float]:
        sample = draw_sample(rng)  # the images are shuffled, so rolling pairs them at random
        return compute_mics(sample[:-1], np.roll(sample[-1], 1, axis=0))

    def compute_bootstrap_mics(rng: np.random.Generator) -> list[float]:
        sample = draw_sample(rng, resample=True)
        return compute_mics(sample[_LAB_SLICE], sample[-1])

    observed_mics, null_mics, bootstrap_mics = (
        np.array(list(parallel.map_ordered(function, rng.spawn(repeat_count), workers)))
        for function, repeat_count in (
            (compute_observed_mics, _DRAW_COUNT),
            (compute_null_mics, _SHUFFLE_COUNT),
            (compute_bootstrap_mics, resample_count),
        )
    )
    weights = _normalize_mics(observed_mics.mean(axis=0)[_LAB_SLICE])
    # Duplicate images bias MIC upward, so the bootstrap interval is recentered on `weights`.
    lower, median, upper = np.percentile(_normalize_mics(bootstrap_mics), [2.5, 50, 97.5], axis=0)
    intervals = (weights + np.array([lower - median, upper - median])).T.clip(0, 1)
    baseline = null_mics.mean(axis=0), null_mics.std(axis=0, ddof=1)
    sample = draw_sample(rng).reshape(10, -1)
    return Associations(observed_mics.mean(axis=0), *baseline, weights, intervals, sample)


def _normalize_mics(mics: Array) -> Array:
    positive = mics + 1e-12  # avoids 0 / 0 when the colors are constant
    return np.asarray(positive / positive.sum(axis=-1, keepdims=True))
