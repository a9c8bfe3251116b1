"""Incremental evaluation, for a caller's own loop."""

from typing import Any

import numpy as np

from colorsal._util.types import Array
from colorsal.datasets._items import resize_to_shape
from colorsal.evaluation import _tensors
from colorsal.evaluation._predictions import convert_log_density
from colorsal.evaluation._tasks import MaskScorer, ObjectTask, compute_single_image_metrics
from colorsal.metrics._inputs import validate_mask


class Accumulator:
    """Collect the scores that `evaluate` gives, incrementally and in constant memory.

    Attributes
    ----------
    images : int
        The number of maps that have been added.

    Examples
    --------
    >>> from colorsal.evaluation import Accumulator
    >>> accumulator = Accumulator()
    >>> accumulator.add([[0.0, 1.0], [0.2, 1.0]], [[0, 1], [0, 1]])
    >>> accumulator.add([[1.0, 0.0], [0.0, 0.0]], [[1, 0], [0, 0]])
    >>> accumulator.images, round(accumulator.scores()["mae"], 3)
    (2, 0.025)
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Clear all scores, for example at the start of an epoch.

        Examples
        --------
        >>> from colorsal.evaluation import Accumulator
        >>> accumulator = Accumulator()
        >>> accumulator.add([[0.0, 1.0]], [[0, 1]])
        >>> accumulator.reset()
        >>> accumulator.images
        0
        """
        self.images = 0
        self._sums: dict[str, Array] = {}

    def add(self, maps: Any, masks: Any) -> None:
        """Score one map or a batch of maps against their masks.

        Parameters
        ----------
        maps, masks : array or tensor
            Each has shape (H, W), (N, H, W) or (N, 1, H, W), and may be on any device. A map is
            resized if its mask has another size.
        """
        maps, masks = (
            _tensors.split_into_maps(_tensors.convert_to_array(values), name)
            for values, name in ((maps, "maps"), (masks, "masks"))
        )
        if len(maps) != len(masks):
            raise ValueError(
                f"batch sizes differ: maps have shape {maps.shape}, masks {masks.shape}"
            )
        _reject_transposed_shape(maps.shape[1:], masks.shape[1:])
        # Measure the whole batch first, so that an invalid map leaves the sums unchanged.
        measurements = [
            MaskScorer(validate_mask(mask)).measure(saliency)
            for saliency, mask in zip(maps, masks, strict=True)
        ]
        for measurement in measurements:
            self._add_scores(ObjectTask().compute_scores(measurement).scores)

    def add_fixations(self, saliency: Any, fixations: Any, density: Any) -> None:
        """Score one map against fixations.

        Shuffled AUC and information gain are left out, because they need the other images.

        Parameters
        ----------
        saliency : array or tensor
            The map, density or normalized log density, of any height and width.
        fixations : array or tensor
            The fixations, as (n, 2) points of x and y, or as a binary map.
        density : array or tensor
            The blurred fixations, at the size of the image.

        Examples
        --------
        >>> from colorsal.evaluation import Accumulator
        >>> accumulator = Accumulator()
        >>> accumulator.add_fixations([[0, 1, 2], [3, 4, 9]], [(2, 1)], [[0, 0, 1], [0, 1, 2]])
        >>> accumulator.scores()["auc_judd"]
        1.0
        """
        saliency, fixations, density = (
            np.squeeze(array) if array.ndim > 2 else array
            for array in map(_tensors.convert_to_array, (saliency, fixations, density))
        )
        _reject_transposed_shape(saliency.shape, density.shape)
        saliency = resize_to_shape(convert_log_density(saliency), density.shape)
        scores = compute_single_image_metrics(saliency, fixations, density)
        self._add_scores({name: np.array([score]) for name, score in scores.items()})

    def scores(self) -> dict[str, float]:
        """Compute the scores of all maps so far.

        Returns
        -------
        dict of str to float
            The mean of each metric. Max F and max E are the peaks of the mean curves, as in papers.
        """
        if not self.images:
            raise ValueError("scores() requires at least one added map")
        return {name: float(total.max()) / self.images for name, total in self._sums.items()}

    def _add_scores(self, scores: dict[str, Array]) -> None:
        if self._sums and self._sums.keys() != scores.keys():
            raise ValueError("an Accumulator accepts masks or fixations, not both")
        self.images += 1
        for name, score in scores.items():
            self._sums[name] = self._sums.get(name, 0) + score


def _reject_transposed_shape(shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape == expected[::-1] != expected:
        raise ValueError(f"the map is transposed: expected shape {expected}, got {shape}")
