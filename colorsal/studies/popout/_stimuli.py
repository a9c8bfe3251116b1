"""Render the stimulus of a trial, and run a saliency method on it as the observer."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from colorsal._util import parallel
from colorsal._util.types import Array
from colorsal.studies.popout import _trials
from colorsal.studies.popout._responses import Answer
from colorsal.studies.popout._trials import POSITIONS, SIDE, SPACING, Position, Trial

GRAY = (128, 128, 128)
RED = (255, 0, 0)
_COLORS = {"color": (0, 255, 0), "intensity": (32, 0, 0), "orientation": RED}
_DOT_RADIUS = 1.5
_DOT_SPACING = 7
_SUPERSAMPLING = 4
_CELL_RADIUS = SPACING // 2 - 1
_CELL_SIDE = 2 * _CELL_RADIUS + 1
_TIE_TOLERANCE = 1e-4


def render(trial: Trial) -> Array:
    """Draw the stimulus of a trial: red horizontal bars on gray, with the targets among them.

    Parameters
    ----------
    trial : Trial
        A trial from `trial_list`.

    Returns
    -------
    ndarray
        The image, as uint8 (900, 900, 3).

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> from colorsal.studies.popout import render, trial_list
    >>> render(trial_list(repeats=1)[0]).shape
    (900, 900, 3)
    """
    image = _render_distractors(trial.size).copy()
    for feature, center, dot_count in trial.targets:
        angle = trial.angle if feature == "orientation" else 0
        image[_get_slices(center)] = _render_bar(trial.size, angle, _COLORS[feature], dot_count)
    return image


def _get_slices(center: Position) -> tuple[slice, slice]:
    """Return the row and column slices of the bar at `center`."""
    left, top = (SIDE // 2 + offset - _CELL_RADIUS for offset in center)
    return slice(top, top + _CELL_SIDE), slice(left, left + _CELL_SIDE)


@lru_cache(maxsize=16)
def _render_distractors(size: int) -> Array:
    image = np.full((SIDE, SIDE, 3), GRAY, np.uint8)
    for center in POSITIONS:
        image[_get_slices(center)] = _render_bar(size, 0, RED, 0)
    return image


@lru_cache(maxsize=256)
def _render_bar(size: int, angle: int, color: tuple[int, int, int], dot_count: int) -> Array:
    """Render a bar of length `size`. Its width is the odd integer nearest to `size / 4`."""
    y, x = (np.indices((_CELL_SIDE * _SUPERSAMPLING,) * 2) + 0.5) / _SUPERSAMPLING - _CELL_SIDE / 2
    sine, cosine = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    u, v = x * cosine - y * sine, x * sine + y * cosine
    is_inside = (np.abs(u) < size / 2) & (np.abs(v) < size // 8 + 0.5)
    supersampled = np.where(is_inside[..., None], color, GRAY)
    for position in (np.arange(dot_count) - (dot_count - 1) / 2) * _DOT_SPACING:
        supersampled[np.hypot(u - position, v) < _DOT_RADIUS] = 0
    blocks = supersampled.reshape(_CELL_SIDE, _SUPERSAMPLING, _CELL_SIDE, _SUPERSAMPLING, 3)
    return np.array(np.rint(blocks.mean(axis=(1, 3))), np.uint8)


def observe(
    saliency: Callable[[Array], Array], trials: Iterable[Trial], *, workers: int | None = None
) -> Iterator[Answer]:
    """Let a saliency method replace a human observer in the task.

    The method "sees" the bar with the highest peak in its map, among the possible target positions.
    A target that only ties with another bar is not seen. The duration of a trial has no effect on
    a method, and a method cannot count dots.

    Parameters
    ----------
    saliency : callable
        A function from an RGB array to a map of the same height and width.
    trials : iterable of Trial
        Trials from `trial_list`.
    workers : int, optional
        The number of threads. The default is one for each core.

    Returns
    -------
    iterator of Answer
        One answer for each trial.

    Examples
    --------
    >>> from colorsal.studies.popout import observe, trial_list
    >>> green_target = trial_list(repeats=1)[:1]
    >>> [answer.seen for answer in observe(lambda image: image[..., 1], green_target)]
    [frozenset({'color'})]
    """

    def run_trial(trial: Trial) -> Answer:
        saliency_map = saliency(render(trial))
        peaks = {p: float(saliency_map[_get_slices(p)].max()) for p in _trials.TARGET_POSITIONS}
        threshold = max(peaks.values()) - _TIE_TOLERANCE
        peak_positions = {position for position, peak in peaks.items() if peak >= threshold}
        # An orientation target at 0° is identical to a distractor.
        targets = {
            target.place: target.feature
            for target in trial.targets
            if target.feature != "orientation" or trial.angle
        }
        seen = frozenset(
            map(targets.__getitem__, peak_positions) if peak_positions <= targets.keys() else ()
        )
        return Answer(trial.phase, trial.target, trial.size, trial.duration_ms, trial.angle, seen)

    return parallel.map_ordered(run_trial, trials, workers)
