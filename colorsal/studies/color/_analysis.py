"""Single-pass aggregation of the per-image DAS statistics."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from colorsal._pipeline import Analyzer
from colorsal._util import parallel, parameters
from colorsal._util.types import Array
from colorsal.datasets import Dataset
from colorsal.priors import CODE_COUNT, NON_SALIENT_SCORE, ColorPrior
from colorsal.studies._statistics import find_positive_means
from colorsal.studies.color import _components, differences
from colorsal.studies.color.differences import GrayViewing, Means, Observation

_MIN_IMAGE_COUNT = 5
_MAX_SAMPLED_PIXELS = 32 * _components.SAMPLE_COUNT


class Finding(NamedTuple):
    """The statistics of one color code, or of two adjacent ones."""

    codes: tuple[int, ...]
    photos: int
    das: float  # mean over the photos that contain these codes
    salient: bool  # das > 0, at a false discovery rate of 5%


@dataclass(frozen=True)
class ColorStudy:
    """The result of `study`.

    Attributes
    ----------
    photos, skipped : int
        The number of photos that were used, and of those that lack fixations in one viewing.
    associations : named tuple
        Its ``mic`` measures how closely each of R, G, B, L, a, b, H, S and I depends on DAS, and
        ``shuffled`` is its null baseline. Its ``weights`` and ``weight_intervals`` belong to
        L, a and b.
    colors, pairs : list of named tuples
        The color codes, and the adjacent pairs of them, with the highest DAS first. Each has
        ``codes``, ``photos``, ``das`` and ``salient``.
    swatches, scores : ndarray
        The mean RGB color and the score of each color code.
    """

    photos: int
    skipped: int
    associations: _components.Associations
    colors: list[Finding]
    pairs: list[Finding]
    swatches: Array
    scores: Array  # per code: mean DAS of its pixels with DAS > 0.1 if salient, otherwise 0.1

    def prior(self, source: Mapping[str, Any]) -> ColorPrior:
        """Convert the findings to a prior that the methods can use.

        Parameters
        ----------
        source : mapping
            Provenance metadata, which is stored with the prior.

        Returns
        -------
        colorsal.priors.ColorPrior
            The channel weights and the scores of the salient colors.
        """
        codes = sorted(finding.codes[0] for finding in self.colors if finding.salient)
        salient = {code: round(float(self.scores[code]), 4) for code in codes}
        return ColorPrior(tuple(self.associations.weights.round(4).tolist()), salient, source)


def study(
    color: Dataset[Any],
    gray: Dataset[Any] | str,
    *,
    resamples: int = 200,
    seed: int = 0,
    workers: int | None = None,
    watch: Callable[[Iterable[Observation | None]], Iterable[Observation | None]] = iter,
) -> ColorStudy:
    """Compare where people look on photos and on their gray twins.

    Parameters
    ----------
    color : Dataset
        The photos, with the fixations that were recorded on them in color.
    gray : Dataset or str
        The fixations on the gray twins, under the same names. If you give the name of a method
        instead, its map of each gray twin substitutes for them, and the result is only an estimate.
    resamples : int
        The number of bootstrap resamples for the confidence intervals of the weights.
    seed : int
        The seed of the sampled pixels and of the resamples.
    workers : int, optional
        The number of threads. The default is one for each core.
    watch : callable, optional
        A callback that wraps the iterator of observations, to show progress or save their DAS maps.

    Returns
    -------
    ColorStudy
        The weights of the color channels, and the colors and pairs of colors that gain attention.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import Dataset, FixationItem, Fixations
    >>> from colorsal.studies.color import study
    >>> def make_item(name, x, y):
    ...     return FixationItem(name, SAMPLE_PHOTO, lambda _: Fixations(np.array([[x, y]]), None))
    >>> color = Dataset("csv", [make_item(name, 300, 150) for name in "abcde"])
    >>> gray = Dataset("csv", [make_item(name, 80, 350) for name in "abcde"])
    >>> result = study(color, gray, resamples=2)
    >>> result.photos, len(result.prior({}).weights)
    (5, 3)
    """
    parameters.validate_integer("resamples", resamples, 2)
    color.require_fixations()
    names = [item.name for item in color]
    if isinstance(gray, str):
        gray_viewings: dict[str, GrayViewing] = dict.fromkeys(names, Analyzer(gray).compute_map)
    else:
        gray.require_fixations()
        gray_viewings = {item.name: item for item in gray}
    rng = np.random.default_rng(parameters.validate_integer("seed", seed, 0))

    def observe_image(index: int) -> Observation | None:
        if names[index] not in gray_viewings:
            return None
        image_rng = np.random.default_rng([seed, index, 1])
        sample_count = max(_MAX_SAMPLED_PIXELS // len(names), 1)
        return differences.observe(
            color[index], gray_viewings[names[index]], sample_count, image_rng
        )

    image_count, samples, totals = 0, [], np.zeros((6, CODE_COUNT))
    code_statistics, pair_statistics = _DasAccumulator(), _DasAccumulator()
    observations = watch(parallel.map_ordered(observe_image, range(len(names)), workers))
    for observation in filter(None, observations):
        image_count += 1
        totals += observation.totals
        code_statistics.add_means(observation.codes)
        pair_statistics.add_means(observation.pairs)
        if len(observation.salient_das):
            samples.append((observation.salient_colors, observation.salient_das))
    if len(samples) < _MIN_IMAGE_COUNT:
        raise ValueError(
            f"{image_count} of {len(names)} photos have fixations in both viewings, and "
            f"{len(samples)} have a DAS above 0.1: expected at least {_MIN_IMAGE_COUNT}"
        )

    colors = code_statistics.compute_findings(lambda code: (code,))
    scores = np.full(CODE_COUNT, NON_SALIENT_SCORE)
    for code in (finding.codes[0] for finding in colors if finding.salient):
        scores[code] = max(totals[5, code] / max(totals[4, code], 1), NON_SALIENT_SCORE)
    return ColorStudy(
        image_count,
        len(names) - image_count,
        _components.compute_associations(samples, resamples, rng, workers),
        colors,
        pair_statistics.compute_findings(lambda key: divmod(key, CODE_COUNT)),
        np.rint(totals[1:4] / np.maximum(totals[0], 1)).T.astype(np.uint8),
        scores,
    )


class _DasAccumulator:
    """Accumulate one DAS value per image and color: pixels of an image are not independent."""

    def __init__(self) -> None:
        self._sums: dict[int, list[float]] = defaultdict(lambda: [0, 0.0, 0.0])

    def add_means(self, means: Means) -> None:
        for key, das in zip(means.keys.tolist(), means.das.tolist(), strict=True):
            sums = self._sums[key]
            sums[:] = sums[0] + 1, sums[1] + das, sums[2] + das * das

    def compute_findings(self, decode_key: Callable[[int], tuple[int, ...]]) -> list[Finding]:
        keys = [key for key, sums in self._sums.items() if sums[0] >= _MIN_IMAGE_COUNT]
        counts, totals, square_sums = np.reshape([self._sums[key] for key in keys], (-1, 3)).T
        rows = zip(
            keys, counts, totals / counts, find_positive_means(totals, square_sums), strict=True
        )
        findings = [
            Finding(decode_key(key), int(n), float(das), bool(is_significant))
            for key, n, das, is_significant in rows
        ]
        return sorted(findings, key=lambda finding: -finding.das)
