"""Scores crop offsets by the faces that they keep or cut, independently of the faces' appearance.

The gaze and foreground maps favor some skin tones and genders (docs/crop-fairness.md). They may
therefore frame a set of faces, but only the number, size and position of faces choose the set.
The parameters were chosen with benchmarks/tune_crop.py. Its search would raise `min_score`, which
would make the detector's score matter for more faces.
"""

from typing import NamedTuple

import numpy as np

from colorsal._editing.boxes import Box
from colorsal._util.types import Array

_TIE_TOLERANCE = 1 / 3  # in faces. Sets of faces whose scores are this close to the best are tied
# Ties go to the faces nearest to this fraction of the extent. It is not 0.5, so that small
# differences in the faces' outlines do not decide a symmetric layout.
_PREFERRED_POSITION = 0.45
_POSITION_WEIGHT = 0.3
_FULL_SIZE_RATIO = 0.8  # a face of this size, relative to the largest, has full weight
_MIN_SET_WEIGHT = 0.5  # faces of less weight do not distinguish one set from another
_MIN_MAIN_WEIGHT = 0.25  # of a face that holds the focal point
_FULL_PRESENCE_WEIGHT = 0.7  # a face of this weight stops the maps from choosing the set


class FaceTuning(NamedTuple):
    # The detector's scores from which faces count. The best face needs a higher score than the
    # others, so that few animals count, while a person beside a clear face rarely counts less.
    min_best_score: float = 0.5
    min_score: float = 0.28
    score_range: float = 0.15  # over which the weight rises to 1
    cut_min_score: float = 0.2  # an uncertain face is not worth keeping, but is better not cut
    min_size_ratio: float = 0.28  # relative to the largest face. Smaller faces have no weight
    full_size: float = 0.06  # of the box's mean side length. Smaller faces have less weight
    # The margins that belong to the head, as fractions of the face's height or width.
    top_margin: float = 0.4
    bottom_margin: float = 0.34
    side_margin: float = 0.3
    cut_weight: float = 1.5
    cut_fraction: float = 0.3  # of a head, from which a cut has its full cost
    small_cut_weight: float = 0.3  # for a face without weight, relative to the largest face
    map_weight: float = 1.2


FACE_TUNING = FaceTuning()


class FaceScores(NamedTuple):
    """The effect of the faces at each offset."""

    values: Array  # the weighted count of faces kept, minus the cost of those cut
    set_indices: Array  # equal for offsets that keep the same set of faces
    set_positions: Array  # the mean position of that set, as a fraction of the extent
    presence: float  # 0 if all faces are uncertain or tiny, and 1 with a clear face
    total_weight: float


def compute_face_weights(faces: Array, side_length: float, tuning: FaceTuning) -> Array:
    """Return 0..1 for each face. All clear faces of similar size have exactly 1."""
    sizes = np.sqrt((faces[:, 2] - faces[:, 0]) * (faces[:, 3] - faces[:, 1]))
    confidences = _compute_confidences(faces[:, 4], tuning.min_score, tuning)
    ratios = sizes / ((sizes * confidences).max() / (confidences.max() + 1e-9) + 1e-9)
    relative = (ratios - tuning.min_size_ratio) / (_FULL_SIZE_RATIO - tuning.min_size_ratio)
    absolute = sizes / (tuning.full_size * side_length)
    return np.asarray(confidences * apply_smoothstep(np.minimum(relative, absolute)))


def score_faces(
    faces: Array, shape: tuple[int, int], axis: int, length: int, offsets: Array, tuning: FaceTuning
) -> FaceScores:
    """`faces` is as in `CropCues`, and not empty."""
    extent = shape[1 - axis]
    weights = compute_face_weights(faces, (length * shape[axis]) ** 0.5, tuning)
    kept = _compute_kept_fractions(faces, extent, axis, length, offsets, tuning)
    cut = np.minimum(np.minimum(kept, 1 - kept) / tuning.cut_fraction, 1)
    cut_confidences = _compute_confidences(faces[:, 4], tuning.cut_min_score, tuning)
    cut_weights = np.maximum(weights, tuning.small_cut_weight * cut_confidences)
    is_member = (kept > 0.5) & (weights > _MIN_SET_WEIGHT)
    centers = (faces[:, axis] + faces[:, 2 + axis]) / (2 * extent)
    set_positions = is_member @ centers / np.maximum(is_member.sum(1), 1)
    # A face is in the box over one range of offsets, so a set is a run of sorted offsets.
    set_indices = np.zeros(len(offsets), np.intp)
    np.cumsum((is_member[1:] != is_member[:-1]).any(1), out=set_indices[1:])
    return FaceScores(
        kept @ weights - tuning.cut_weight * (cut @ cut_weights),
        set_indices,
        set_positions,
        _compute_presence(weights),
        float(weights.sum()),
    )


def combine_scores(faces: FaceScores, map_scores: Array, tuning: FaceTuning) -> Array:
    """Return scores in which `map_scores` rank only the offsets that keep the same faces."""
    combined = faces.values + tuning.map_weight * map_scores
    set_starts = faces.set_indices.searchsorted(np.arange(faces.set_indices[-1] + 1))
    best_values, best_combined = (
        np.maximum.reduceat(scores, set_starts)[faces.set_indices]
        for scores in (faces.values, combined)
    )
    neutral = np.minimum(best_values - faces.values.max() + _TIE_TOLERANCE, 0)
    neutral += score_positions(faces.set_positions) + combined - best_combined
    scores = faces.presence * neutral + (1 - faces.presence) * combined
    return np.asarray(scores / max(faces.total_weight, tuning.map_weight))


def score_positions(positions: Array) -> Array:
    """Return the tie-breaking scores of `positions`, which are fractions of the extent."""
    return np.asarray(-_POSITION_WEIGHT * np.abs(positions - _PREFERRED_POSITION))


def find_main_face(faces: Array, shape: tuple[int, int]) -> Array | None:
    """Return the face that position selects among the largest, or None without a clear face."""
    if not len(faces):
        return None
    weights = compute_face_weights(faces, min(shape), FACE_TUNING)
    if weights.max() < _MIN_MAIN_WEIGHT:
        return None
    tied = faces[weights >= weights.max() * (1 - _TIE_TOLERANCE)]
    centers = (tied[:, :2] + tied[:, 2:4]) / 2 / shape[::-1]
    return np.asarray(tied[(score_positions(centers) @ shape[::-1]).argmax()])


def find_clear_face_boxes(faces: Array, shape: tuple[int, int]) -> list[Box]:
    """Return the boxes, within the image, of the faces that are about as large as the largest."""
    if not len(faces):
        return []
    is_clear = compute_face_weights(faces, min(shape), FACE_TUNING) > _MIN_SET_WEIGHT
    corners = np.clip(faces[is_clear, :4], 0, shape[::-1] * 2).round().astype(int)
    return [(left, top, right, bottom) for left, top, right, bottom in corners.tolist()]


def compute_retained_faces(faces: Array, shape: tuple[int, int], box: Box) -> tuple[float, float]:
    """Return the weighted fraction of `faces` within `box`, and their presence as in FaceScores."""
    weights = compute_face_weights(faces, min(shape), FACE_TUNING)
    face_sizes = faces[:, 2:4] - faces[:, :2]
    overlaps = np.minimum(faces[:, 2:4], box[2:]) - np.maximum(faces[:, :2], box[:2])
    kept = np.maximum(overlaps / face_sizes, 0).prod(1)
    return float(kept @ weights / (weights.sum() + 1e-9)), _compute_presence(weights)


def _compute_confidences(scores: Array, min_score: float, tuning: FaceTuning) -> Array:
    margins = np.minimum(scores - min_score, scores.max() - tuning.min_best_score)
    return apply_smoothstep(margins / tuning.score_range)


def _compute_presence(weights: Array) -> float:
    return float(apply_smoothstep(weights.max() / _FULL_PRESENCE_WEIGHT))


def apply_smoothstep(values: Array | float) -> Array:
    clipped = np.minimum(np.maximum(values, 0.0), 1.0)  # np.clip is slower on small arrays
    return np.asarray(clipped * clipped * (3 - 2 * clipped))


def _compute_kept_fractions(
    faces: Array, extent: int, axis: int, length: int, offsets: Array, tuning: FaceTuning
) -> Array:
    """Return (offset, face): the part of a head in the box, relative to the most that can be."""
    before, after = (tuning.top_margin, tuning.bottom_margin) if axis else [tuning.side_margin] * 2
    face_lengths = faces[:, 2 + axis] - faces[:, axis]
    starts, head_lengths = (
        faces[:, axis] - before * face_lengths,
        (1 + before + after) * face_lengths,
    )
    box_starts = np.empty((len(offsets) + 1, len(faces)))
    box_starts[:-1] = offsets[:, None]
    box_starts[-1] = np.minimum(
        np.maximum(starts + (head_lengths - length) / 2, 0), extent - length
    )
    to_start = (box_starts - starts) / head_lengths
    fractions = apply_smoothstep(to_start + length / head_lengths) - apply_smoothstep(to_start)
    return np.asarray(np.minimum(fractions[:-1] / (fractions[-1] + 1e-9), 1))
