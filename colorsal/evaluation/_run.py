"""Evaluation of several methods on a dataset, in one pass."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from colorsal._util import parallel, parameters
from colorsal._util.hashing import hash_values
from colorsal._util.version import VERSION
from colorsal.datasets import Dataset, Item, ObjectItem
from colorsal.evaluation._results import Evaluation, ImageResult
from colorsal.evaluation._score_cache import FORMAT_VERSION, ScoreCache
from colorsal.evaluation._sources import MethodLike, Source, create_sources
from colorsal.evaluation._tasks import FixationTask, ObjectTask, Task
from colorsal.evaluation._training_images import find_training_set, get_training_sets

_ASPECT_TOLERANCE = 0.02  # relative


def evaluate(
    dataset: Dataset[Any],
    methods: Iterable[MethodLike] | Mapping[str, MethodLike],
    *,
    reference: str | None = None,
    workers: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    watch: Callable[[Iterable[ImageResult]], Iterable[ImageResult]] = iter,
) -> Evaluation:
    """Score methods on every image of a dataset. Memory does not grow with the number of images.

    Parameters
    ----------
    dataset : Dataset
        A dataset from `colorsal.datasets.load`.
    methods : iterable or mapping
        What to score: names of colorsal's methods, `Maps`, or your own functions and torch models
        (see `Function`). The keys of a mapping become their labels.
    reference : str, optional
        The label of the method that the others are compared with. The default is the first.
    workers : int, optional
        The number of threads. The default is one for each core.
    cache : path, optional
        A directory for the score cache, so that only new or changed maps are scored. The scores of
        user-defined functions are not cached, because they have no fingerprint.
    watch : callable, optional
        It is given the stream of `ImageResult` and returns it. Use it to store the results of
        single images, or to show progress.

    Returns
    -------
    Evaluation
        The scores, which print as a table.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from colorsal import datasets
    >>> from colorsal.evaluation import evaluate
    >>> directory = tempfile.TemporaryDirectory()
    >>> image = Image.new("L", (64, 48))
    >>> image.paste(255, (16, 16, 32, 32))
    >>> for name in ("a.jpg", "a.png"):  # an image and its mask
    ...     image.save(Path(directory.name, name))
    >>> evaluate(datasets.load(directory.name), {"red": lambda rgb: rgb[..., 0]})
    1 image    MAE      S  max F  max E     wF
    red      0.000  1.000  1.000  1.000  1.000
    >>> directory.cleanup()
    """
    sources = create_sources(methods)
    validate_evaluation(dataset, sources)
    labels = [source.label for source in sources]
    reference = parameters.validate_choice("reference", reference or labels[0], labels)
    task = ObjectTask() if isinstance(dataset[0], ObjectItem) else FixationTask(dataset.items)
    evaluation = Evaluation(dataset, sources, task, reference)
    with ExitStack() as stack:
        score_cache = stack.enter_context(closing(ScoreCache(Path(cache)))) if cache else None
        orientation_check = _OrientationCheck(dataset.items)
        score_item = functools.partial(_score_item, task, sources, score_cache, orientation_check)
        results = parallel.map_ordered(score_item, dataset, workers)
        if hasattr(results, "close"):  # the workers must stop before the cache closes
            stack.callback(results.close)
        for result in watch(results):
            evaluation.add(result)
    if not evaluation.images:
        raise ValueError("the dataset has no fixation within the bounds of its image")
    return evaluation


def validate_evaluation(dataset: Dataset[Any], sources: Sequence[Source]) -> None:
    labels = [source.label for source in sources]
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"expected at least one method, with unique labels, got {labels}")
    for source in sources:
        source.check(dataset.items)


class _OrientationCheck:
    """Rejects a map that has the aspect ratio of the transposed image.

    A model with a fixed output size is exempt, since its maps are meant to be resized.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._fixed_shapes: set[tuple[str, tuple[int, ...]]] = set()  # with the source's label

    def validate(self, source: Source, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
        if shape == expected or len(shape) != 2 or (source.label, shape) in self._fixed_shapes:
            return
        if shape == expected[::-1] or (
            _has_same_aspect(shape[::-1], expected) and not _has_same_aspect(shape, expected)
        ):
            if not self._is_fixed_shape(source, shape):
                raise ValueError(
                    f"the map is {shape[1]}×{shape[0]}, but the image is"
                    f" {expected[1]}×{expected[0]} as displayed: transpose or rotate the map,"
                    " or resize it if it is only stretched"
                )
            self._fixed_shapes.add((source.label, shape))

    def _is_fixed_shape(self, source: Source, shape: tuple[int, ...]) -> bool:
        """Return whether `source` also returns `shape` for an image of another aspect ratio."""
        for item in self._items:
            if not _has_same_aspect(tuple(sorted(item.shape())), tuple(sorted(shape))):
                return np.shape(source.map(item, item.image)) == shape
        return False


def _has_same_aspect(shape: tuple[int, ...], other_shape: tuple[int, ...]) -> bool:
    return math.isclose(
        shape[0] * other_shape[1], shape[1] * other_shape[0], rel_tol=_ASPECT_TOLERANCE
    )


def _score_item(
    task: Task,
    sources: Sequence[Source],
    cache: ScoreCache | None,
    orientation_check: _OrientationCheck,
    item: Any,
) -> ImageResult:
    scorer = task.create_scorer(item)
    flags = scorer.flags
    if flags.has_no_fixations:
        return ImageResult(item, [], flags, 0)
    load_image, scores, hit_count = functools.cache(item.image), [], 0
    if any(map(get_training_sets, sources)):
        flags = flags._replace(training_set=find_training_set(load_image()))
    item_key = cache and (VERSION, FORMAT_VERSION, *task.compute_cache_key(item))
    for source in sources:
        key = None
        if cache and hasattr(source, "fingerprint"):
            key = hash_values(item_key, source.fingerprint(item))
        measurement = cache.get(key) if cache and key else None
        hit_count += measurement is not None
        if measurement is None:
            saliency = np.asarray(source.map(item, load_image))
            try:
                orientation_check.validate(source, saliency.shape, scorer.shape)
                measurement = scorer.measure(saliency)
            except ValueError as error:
                raise ValueError(f"{source.label} on {item.name}: {error}") from error
            if cache and key:
                cache.put(key, measurement)
        scores.append(task.compute_scores(measurement))
    return ImageResult(item, scores, flags, hit_count)
