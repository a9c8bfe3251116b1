"""Plans the path of a box through one shot, from the scores of sampled frames.

Positions are in box lengths, times in seconds, and costs in lost score multiplied by seconds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from colorsal._util.types import Array

_SCORE_TOLERANCE = 0.03  # a position within this of the best score has no loss
_MARGIN = 0.12  # a position scores as the worst one within this distance
_MAX_MARGIN_LOSS = 0.17  # so that the margin alone rarely starts a pan
_MAX_SPEED = 2.0
_MAX_FRAME_INTERVAL = 1.0  # a longer one counts as this, which bounds the size of the time grid

# Beyond each end of a shot. Without it, a pan would start late and stop early to save its cost.
_END_SECONDS = 2.0
_PAN_START_COST = 0.25
_PAN_COST_PER_SECOND = 0.07
_SQUARED_SPEED_COST = 0.02
# Per box length. Following a subject is cheap, and crossing to another subject is expensive.
_FOLLOW_COST, _CROSSING_COST = 0.1, 3.0
_SUBJECT_RADIUS = 0.3  # a position shows a subject if no score within this distance is much higher
_SUBJECT_TOLERANCE = 0.2
_MIN_SUBJECT_SCORE = 0.4  # as a fraction of the range of the scores
# Per second and box length of distance from the still crop, while holding and while panning.
_HOLD_CENTERING_COST, _PAN_CENTERING_COST = 0.05, 0.3
_MAX_CENTERING_DISTANCE = 0.3  # further away, the still crop shows another subject

_SMOOTHING_SECONDS = 1.0  # the length of the Hann window
_OVERSHOOT = 0.05
_GRID_RATE = 50  # per second


class Sample(NamedTuple):
    frame_index: int  # within the shot
    scores: Array  # for each candidate position
    still_position: float  # the crop of this frame as a still image


def plan_path(times: Array, samples: Sequence[Sample], positions: Array, max_step: float) -> Array:
    """Return a position for each of `times`, with at most `max_step` between consecutive ones.

    `positions` are the candidates, in increasing order. `samples` include the first and last frame.
    """
    held_index = _find_held_position(samples, positions)
    if held_index is not None:
        return np.full(len(times), positions[held_index])
    clock = np.r_[0, np.cumsum(np.clip(np.diff(times), 1e-3, _MAX_FRAME_INTERVAL))]
    frame_indices = [sample.frame_index for sample in samples]
    intervals = np.diff(clock[frame_indices])
    max_distances = np.minimum(_MAX_SPEED * intervals, max_step * np.diff(frame_indices))
    # The overshoot makes the smoothed path reach a limit in time for a subject at the frame's edge.
    targets = np.r_[positions[0] - _OVERSHOOT, positions[1:-1], positions[-1] + _OVERSHOOT]
    waypoints = targets[_find_cheapest_path(samples, positions, intervals, max_distances)]
    path = np.clip(_smooth_path(clock, clock[frame_indices], waypoints), *positions[[0, -1]])
    if np.abs(np.diff(path)).max() > max_step:  # possible at a variable frame rate
        for index in range(1, len(path)):
            path[index] = np.clip(
                path[index], path[index - 1] - max_step, path[index - 1] + max_step
            )
    return np.asarray(path)


def _find_held_position(samples: Sequence[Sample], positions: Array) -> int | None:
    """Return the index of the best position that has no loss in any sample, if there is one."""
    is_lossless, costs = np.ones(len(positions), bool), np.zeros(len(positions))
    for sample in samples:
        is_lossless &= _compute_losses(sample.scores) == 0
        costs += np.square(positions - sample.still_position)
    return int(np.where(is_lossless, costs, np.inf).argmin()) if is_lossless.any() else None


def _find_cheapest_path(
    samples: Sequence[Sample], positions: Array, intervals: Array, max_distances: Array
) -> Array:
    """Return a position index per sample. Viterbi, over the states of holding and of panning."""
    indices, gaps = np.arange(len(positions)), np.diff(positions)
    distances = np.abs(positions - positions[:, None])
    durations = (np.r_[_END_SECONDS, intervals] + np.r_[intervals, _END_SECONDS]) / 2
    # For each sample, state and position: the previous state × position count + position index.
    predecessors = np.zeros((len(samples), 2, len(positions)), np.int16)
    costs = np.zeros((2, len(positions)))
    costs[1] = _PAN_START_COST
    showed_subject = np.zeros(len(positions), bool)
    for index, sample in enumerate(samples):
        shows_subject = _find_subject_positions(sample.scores, gaps.mean())
        if index:
            is_on_subject = shows_subject | showed_subject
            is_following = is_on_subject[1:] | is_on_subject[:-1]
            travel = np.r_[
                0, np.cumsum(gaps * np.where(is_following, _FOLLOW_COST, _CROSSING_COST))
            ]
            departures = costs + np.array([[_PAN_START_COST], [0]])
            moves = np.abs(travel - travel[:, None]) + departures.min(axis=0)
            moves += _SQUARED_SPEED_COST / intervals[index - 1] * np.square(distances)
            moves[distances > max(max_distances[index - 1], gaps.max())] = np.inf
            origins = moves.argmin(axis=1)
            predecessors[index, 0] = costs.argmin(axis=0) * len(positions) + indices
            predecessors[index, 1] = departures.argmin(axis=0)[origins] * len(positions) + origins
            costs = np.stack([costs.min(axis=0), moves[indices, origins]])
        showed_subject = shows_subject
        margin_scores = _get_windows(sample.scores, _MARGIN / gaps.mean()).min(axis=1)
        margin_losses = np.minimum(_compute_losses(margin_scores), _MAX_MARGIN_LOSS)
        losses = np.maximum(_compute_losses(sample.scores), margin_losses)
        off_center = np.minimum(np.abs(positions - sample.still_position), _MAX_CENTERING_DISTANCE)
        costs[0] += durations[index] * (losses + _HOLD_CENTERING_COST * off_center)
        costs[1] += durations[index] * (
            losses + _PAN_CENTERING_COST * off_center + _PAN_COST_PER_SECOND
        )
    path = [int(costs.argmin())]
    for row in predecessors[:0:-1]:
        path.append(int(row.flat[path[-1]]))
    return np.asarray(np.remainder(path[::-1], len(positions)))


def _compute_losses(scores: Array) -> Array:
    return np.asarray(np.maximum(scores.max() - scores - _SCORE_TOLERANCE, 0))


def _find_subject_positions(scores: Array, spacing: float) -> Array:
    local_best = _get_windows(scores, _SUBJECT_RADIUS / spacing).max(axis=1)
    min_score = scores.min() + _MIN_SUBJECT_SCORE * np.ptp(scores)
    return np.asarray(scores >= np.maximum(local_best - _SUBJECT_TOLERANCE, min_score))


def _get_windows(values: Array, radius: float) -> Array:
    """Return a row for each value, with the values within `radius` indices of it."""
    pad_width = min(round(radius), len(values))
    return sliding_window_view(np.pad(values, pad_width, "edge"), 2 * pad_width + 1)


def _smooth_path(times: Array, waypoint_times: Array, waypoints: Array) -> Array:
    """The window is centered and finite, so a pan starts early and a held position stays exact."""
    grid = np.arange(int(times[-1] * _GRID_RATE) + 2) / _GRID_RATE
    radius = round(_SMOOTHING_SECONDS * _GRID_RATE / 2)
    window = np.hanning(2 * radius + 1)
    # Odd reflection keeps the position and the speed at both ends of the shot.
    path = np.pad(np.interp(grid, waypoint_times, waypoints), radius, "reflect", reflect_type="odd")
    return np.asarray(np.interp(times, grid, np.convolve(path, window / window.sum(), "valid")))
