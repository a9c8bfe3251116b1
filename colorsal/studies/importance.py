"""Which early feature predicts fixations best (Eghdam et al. 2020, section 2.2)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from colorsal import features, metrics
from colorsal._image import resizing
from colorsal._image.resampling import resize_cubic
from colorsal._util import parallel, parameters
from colorsal._util.types import Array
from colorsal.datasets import Dataset, FixationItem
from colorsal.features._pyramid import compute_map_shape
from colorsal.methods import METHODS
from colorsal.studies import weight_search
from colorsal.studies._statistics import compute_paired_p_value
from colorsal.studies.weight_search import Fit, Samples

MODELS = {"itti": features.itti, "gbvs": features.gbvs}
CHANNELS = ("color", "intensity", "orientation")
PAIRS = tuple(map(" and ".join, combinations(CHANNELS, 2)))

# The per-image measures, each with the labels of its three values.
MEASURES = {
    "correlation with density": CHANNELS,
    "information with density": CHANNELS,
    "auc": CHANNELS,
    "least squares weight": CHANNELS,
    "correlation between": PAIRS,
    "information between": PAIRS,
}

# "maps" weights the normalized channels (the paper's equation 4), and "model" `FeatureMaps.terms`.
BASES = ("maps", "model")

_GRID_MAX_SIDE = 100
_HISTOGRAM_BIN_COUNT = 32  # more bins would be dominated by sampling noise
_SEARCH_GRID_SIDE = 24


class ImageMeasures(NamedTuple):
    """The measurements of one photo.

    Attributes
    ----------
    name : str
        The photo's name.
    values : dict of str to ndarray
        Three values for each of the measures that `Study.compare` takes.
    master_auc : float
        The ROC area of the model's master map.
    samples : dict of str to Samples
        The channels' values for the weight search, under "maps" and under "model".
    """

    name: str
    values: dict[str, Array]
    master_auc: float
    samples: dict[str, Samples]


class Comparison(NamedTuple):
    """One measure of the three channels, or of their three pairs, over all photos.

    Attributes
    ----------
    means : ndarray
        The three means.
    wins : ndarray
        The fraction of the photos on which each is highest. A tie is split.
    p_values : ndarray
        Paired t-tests of the first against the second, the first against the third, and the second
        against the third.
    """

    means: Array
    wins: Array
    p_values: Array


@dataclass(frozen=True)
class Study:
    """The result of `measure`. Its channels are always in the order color, intensity, orientation.

    Attributes
    ----------
    model : str
        "itti" or "gbvs".
    images : list of ImageMeasures
        The measurements of each photo.
    skipped : int
        The number of photos without fixations.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import Dataset, FixationItem, Fixations
    >>> from colorsal.studies.importance import measure
    >>> fixations = Fixations(np.array([[300, 150], [330, 260]]), observers=np.array([0, 1]))
    >>> study = measure(Dataset("csv", [FixationItem("cup", SAMPLE_PHOTO, lambda _: fixations)]))
    >>> study.compare("auc").means.shape
    (3,)
    >>> equal, fitted, p_value = study.gain("maps", study.fit("maps").weights)
    >>> fitted >= equal
    True
    """

    model: str
    images: list[ImageMeasures]
    skipped: int

    def compare(self, measure: str) -> Comparison:
        """Compare the three channels by one measure.

        Parameters
        ----------
        measure : str
            "correlation with density", "information with density", "auc" or "least squares weight".
            The measures "correlation between" and "information between" compare the pairs of
            channels instead.

        Returns
        -------
        Comparison
            The means, the fractions of wins and the p-values.
        """
        values = np.array([image.values[measure] for image in self.images])
        is_maximum = values == values.max(axis=1, keepdims=True)
        wins = (is_maximum / is_maximum.sum(axis=1, keepdims=True)).mean(axis=0)
        p_values = [compute_paired_p_value(*pair) for pair in combinations(values.T, 2)]
        return Comparison(values.mean(axis=0), wins, np.array(p_values))

    def fit(self, basis: str, *, seed: int = 0, workers: int | None = None) -> Fit:
        """Search for the channel weights that give the highest mean ROC area.

        Parameters
        ----------
        basis : {"maps", "model"}
            What the weights multiply. "maps" means the channel maps, each scaled to 0..1, as in the
            paper. "model" means the channels inside the model, so that the result is valid for its
            ``weights`` option.
        seed : int
            The seed of the genetic algorithm.
        workers : int, optional
            The number of threads. The default is one for each core.

        Returns
        -------
        colorsal.studies.weight_search.Fit
            The weights and their score.
        """
        parameters.validate_choice("basis", basis, BASES)
        fitness = weight_search.mean_auc([image.samples[basis] for image in self.images])
        return weight_search.fit(fitness, parameters.validate_integer("seed", seed, 0), workers)

    def gain(self, basis: str, weights: Array) -> tuple[float, float, float]:
        """Compare given channel weights with equal ones on this study's photos.

        Parameters
        ----------
        basis : {"maps", "model"}
            What the weights multiply. See `fit`.
        weights : ndarray
            Three weights, which may have been fitted on another dataset.

        Returns
        -------
        equal, fitted : float
            The mean ROC area with equal weights and with the given ones.
        p_value : float
            The paired t-test of the difference.
        """
        weight_sets = np.array([np.ones(3), weights])
        equal_aucs, fitted_aucs = np.transpose(
            [weight_search.mean_auc([image.samples[basis]])(weight_sets) for image in self.images]
        )
        return (
            float(equal_aucs.mean()),
            float(fitted_aucs.mean()),
            compute_paired_p_value(fitted_aucs, equal_aucs),
        )


def measure(
    dataset: Dataset[Any],
    model: str = "itti",
    *,
    first: int | None = 5,
    workers: int | None = None,
    watch: Callable[[Iterable[ImageMeasures | None]], Iterable[ImageMeasures | None]] = iter,
) -> Study:
    """Measure how well the color, intensity and orientation channels each predict fixations.

    This is the experiment of the paper's section 2.2.

    Parameters
    ----------
    dataset : Dataset
        A dataset of fixations.
    model : {"itti", "gbvs"}
        The model whose channels are compared.
    first : int or None
        How many of each observer's fixations to use, or None for all. A dataset without
        observers has no fixation order, so all its fixations are used.
    workers : int, optional
        The number of threads. The default is one for each core.
    watch : callable, optional
        A progress callback, which wraps the iterator of per-image results.

    Returns
    -------
    Study
        The measures of each photo, from which you can compare the channels and fit their weights.

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import Dataset, FixationItem, Fixations
    >>> from colorsal.studies.importance import measure
    >>> fixations = Fixations(np.array([[300, 150], [330, 260]]), observers=np.array([0, 1]))
    >>> study = measure(Dataset("csv", [FixationItem("cup", SAMPLE_PHOTO, lambda _: fixations)]))
    >>> study.compare("auc").means.shape
    (3,)
    """
    parameters.validate_choice("model", model, MODELS)
    if first is not None:
        parameters.validate_integer("first", first, 1)
    dataset.require_fixations()
    results = watch(parallel.map_ordered(partial(_measure_item, model, first), dataset, workers))
    image_measures = [result for result in results if result]
    if not image_measures:
        raise ValueError("dataset has no image with a fixation inside its bounds")
    return Study(model, image_measures, len(dataset) - len(image_measures))


def _measure_item(model: str, limit: int | None, item: FixationItem) -> ImageMeasures | None:
    fixations = item.fixations()
    if limit is not None and fixations.observers is not None:
        fixations = fixations.first(limit)
    points = fixations.points
    if not len(points):
        return None
    image = item.image()
    maps = MODELS[model](resizing.downsample_image(image, METHODS[model].side or max(image.shape)))

    # Both models are compared with the fixations on the same grid.
    grid_shape = compute_map_shape(image.shape, _GRID_MAX_SIDE)
    model_maps = np.array([maps.color, maps.intensity, maps.orientation, *maps.terms, maps.master])
    channels, terms, (master,) = np.split(resize_cubic(model_maps, grid_shape), [3, 6])
    density = resize_cubic(item.density(points), grid_shape)
    cells = np.unique(((points + 0.5) * grid_shape[::-1] / image.shape[1::-1]).astype(int), axis=0)
    is_fixated = np.zeros(grid_shape, bool)
    is_fixated[cells[:, 1], cells[:, 0]] = True

    compute_information = partial(metrics.mutual_information, bins=_HISTOGRAM_BIN_COUNT)
    design_matrix = channels.reshape(3, -1).T.astype(float)
    values = {
        "correlation with density": [metrics.cc(channel, density) for channel in channels],
        "information with density": [compute_information(channel, density) for channel in channels],
        "auc": [metrics.roc_area(channel, is_fixated) for channel in channels],
        "least squares weight": np.linalg.lstsq(design_matrix, density.ravel(), rcond=None)[0],
        "correlation between": [metrics.cc(*pair) for pair in combinations(channels, 2)],
        "information between": [compute_information(*pair) for pair in combinations(channels, 2)],
    }
    rows, columns = (
        ((np.arange(_SEARCH_GRID_SIDE) + 0.5) * n / _SEARCH_GRID_SIDE).astype(int)
        for n in grid_shape
    )
    samples = {
        basis: Samples(planes[:, is_fixated], planes[:, rows][:, :, columns].reshape(3, -1))
        for basis, planes in zip(BASES, (channels, terms), strict=True)
    }
    arrays = {name: np.array(measure_values) for name, measure_values in values.items()}
    return ImageMeasures(item.name, arrays, metrics.roc_area(master, is_fixated), samples)
