"""Search for the three channel weights that predict a dataset's fixations best."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from colorsal._util import parallel
from colorsal._util.jit import compile_kernel
from colorsal._util.types import Array

POPULATION_SIZE = 60
PARENT_COUNT = 30
RUN_COUNT = 10
# The paper does not specify these parameters.
GENERATION_COUNT = 30
RANDOM_IMMIGRANT_COUNT = 6
MUTATION_RATE = 0.3
MUTATION_SIGMA = 0.05

GRID_STEP_COUNT = 50

Fitness = Callable[[Array], Array]
"""A function from weights of shape (n, 3) to n scores."""


class Samples(NamedTuple):
    """The values of one photo's three channels, each as an array of shape (3, n).

    Attributes
    ----------
    fixated : ndarray
        The values at the fixations.
    anywhere : ndarray
        The values at the cells of a uniform grid over the photo.
    """

    fixated: Array
    anywhere: Array


class Fit(NamedTuple):
    """The result of `fit`.

    Attributes
    ----------
    weights : ndarray
        The mean of the weights from the runs of the genetic algorithm. They sum to 1.
    spread : ndarray
        Their standard deviation over the runs.
    score : float
        The fitness of `weights`.
    grid_weights : ndarray
        The best weights on a grid with steps of 0.02, as a check.
    grid_score : float
        The fitness of `grid_weights`.
    """

    weights: Array
    spread: Array
    score: float
    grid_weights: Array
    grid_score: float


def mean_auc(images: Sequence[Samples]) -> Fitness:
    """Create a function that scores channel weights by their mean ROC area on a dataset.

    Parameters
    ----------
    images : sequence of Samples
        The channels' values on each photo.

    Returns
    -------
    callable
        A function that takes weights of shape (n, 3), and returns their n scores.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.studies.weight_search import Samples, mean_auc
    >>> image = Samples(fixated=np.array([[1.0], [0], [0]]), anywhere=np.full((3, 4), 0.5))
    >>> mean_auc([image])(np.eye(3)).tolist()
    [1.0, 0.0, 0.0]
    """
    fixated = np.concatenate([image.fixated for image in images], axis=1, dtype=np.float32)
    background = np.concatenate([image.anywhere for image in images], axis=1, dtype=np.float32)
    sizes = [(image.fixated.shape[1], image.anywhere.shape[1]) for image in images]
    offsets = np.cumsum([(0, 0), *sizes], axis=0)
    arrays = np.ascontiguousarray(fixated), np.ascontiguousarray(background), offsets
    return lambda weights: _compute_mean_auc(np.array(weights, np.float32, ndmin=2), *arrays)


def fit(fitness: Fitness, seed: int = 0, workers: int | None = None) -> Fit:
    """Find the best three weights with a genetic algorithm, and check them with a grid search.

    Parameters
    ----------
    fitness : callable
        A function from weights of shape (n, 3) to their n scores, such as `mean_auc` returns.
    seed : int
        The seed of the genetic algorithm.
    workers : int, optional
        The number of threads. The default is one for each core.

    Returns
    -------
    Fit
        The weights and scores that the two searches found.

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.studies.weight_search import fit
    >>> result = fit(lambda weights: -np.abs(np.atleast_2d(weights) - (0.2, 0.3, 0.5)).sum(axis=1))
    >>> result.weights.round(1).tolist()
    [0.2, 0.3, 0.5]
    """
    generators = np.random.default_rng(seed).spawn(RUN_COUNT)
    run_search = partial(_run_genetic_algorithm, fitness)
    run_weights = np.array(list(parallel.map_ordered(run_search, generators, workers)))
    steps = range(GRID_STEP_COUNT + 1)
    points = [(a, b, GRID_STEP_COUNT - a - b) for a in steps for b in steps[: len(steps) - a]]
    grid = np.array(points) / GRID_STEP_COUNT
    scores = np.concatenate(list(parallel.map_ordered(fitness, np.array_split(grid, 16), workers)))
    weights, best_index = run_weights.mean(axis=0), scores.argmax()
    score = float(fitness(weights)[0])
    return Fit(weights, run_weights.std(axis=0), score, grid[best_index], float(scores[best_index]))


def _run_genetic_algorithm(fitness: Fitness, rng: np.random.Generator) -> Array:
    """Return the best chromosome. Each sums to 1, since AUC is invariant to the weights' scale."""
    population = rng.dirichlet(np.ones(3), POPULATION_SIZE)
    scores = fitness(population)
    child_count = POPULATION_SIZE - PARENT_COUNT - RANDOM_IMMIGRANT_COUNT
    for _ in range(GENERATION_COUNT):
        parent_indices = np.argsort(-scores, kind="stable")[:PARENT_COUNT]
        first_parents, second_parents = population[rng.choice(parent_indices, (2, child_count))]
        children = first_parents + rng.random((child_count, 3)) * (second_parents - first_parents)
        mutations = rng.normal(0, MUTATION_SIGMA, (child_count, 3))
        children += mutations * (rng.random((child_count, 3)) < MUTATION_RATE)
        children = np.maximum(children, 1e-9)
        children /= children.sum(1, keepdims=True)
        offspring = np.r_[children, rng.dirichlet(np.ones(3), RANDOM_IMMIGRANT_COUNT)]
        population = np.r_[population[parent_indices], offspring]
        scores = np.r_[scores[parent_indices], fitness(offspring)]
    return np.asarray(population[scores.argmax()])


@compile_kernel
def _compute_weighted_sum(weights: Array, channels: Array, start: int, output: Array) -> None:
    first, second, third = channels[0, start:], channels[1, start:], channels[2, start:]
    for i in range(len(output)):
        output[i] = weights[0] * first[i] + weights[1] * second[i] + weights[2] * third[i]


@compile_kernel
def _compute_mean_auc(weights: Array, fixated: Array, background: Array, offsets: Array) -> Array:
    """Batched `metrics.roc_area`, by pairwise comparison: faster than sorting at these sizes."""
    totals = np.zeros(len(weights))
    for image in range(len(offsets) - 1):
        positives = np.empty(offsets[image + 1, 0] - offsets[image, 0], np.float32)
        negatives = np.empty(offsets[image + 1, 1] - offsets[image, 1], np.float32)
        for index in range(len(weights)):
            _compute_weighted_sum(weights[index], fixated, offsets[image, 0], positives)
            _compute_weighted_sum(weights[index], background, offsets[image, 1], negatives)
            doubled_rank_sum = 0
            for positive in positives:
                rank = np.int32(0)
                for i in range(len(negatives)):
                    rank = np.int32(rank + (negatives[i] < positive) + (negatives[i] <= positive))
                doubled_rank_sum += int(rank)
            totals[index] += doubled_rank_sum / (2 * len(positives) * len(negatives))
    return totals / (len(offsets) - 1)
