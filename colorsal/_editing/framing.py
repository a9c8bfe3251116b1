"""Scores the offsets of a crop box that slides along one axis of an image.

benchmarks/tune_crop.py found the parameters on the faces of DUTS-TR.
"""

from typing import NamedTuple

import numpy as np

from colorsal._editing import face_framing
from colorsal._editing.crop_cues import CropCues
from colorsal._editing.face_framing import FACE_TUNING, FaceTuning, apply_smoothstep
from colorsal._image import resizing
from colorsal._util.types import Array, Map

_MIN_CANDIDATE_COUNT = 101
_MAX_CANDIDATE_COUNT = 1001
_CANDIDATES_PER_BOX_LENGTH = 40
_TIE_TOLERANCE = 1e-6  # as a fraction of the map's sum
_CENTERING_MARGIN = 0.06  # of the box. An object with this much free space is exactly centered
_MIN_GAZE_ON_OBJECT = 0.15  # the fraction of gaze from which an object has full weight
_EXTENT_QUANTILE = 0.004  # of the object's mass at each end, excluded from its extent
# These two limits keep the margins and the cost of centering local in a panorama.
_MAX_MEAN_SIDE = 1.5  # in lengths of the image's side across the sliding axis
_MAX_OFF_CENTER = 1.5  # in box lengths
_FACE_TOLERANCE = 0.01  # in faces: the most that centering the object may cost
_FOCAL_SIDE_LENGTH = 512  # a larger map is downsampled to find the focal point
_FOCAL_THRESHOLD = 0.3  # of the squared map's maximum. Lower values separate regions


class Tuning(NamedTuple):
    gaze_exponent: float = 1.6
    # The margins above, below and beside a gaze peak, as fractions of the mean side length.
    top_margin: float = 0.25
    bottom_margin: float = 0.28
    side_margin: float = 0.06  # fixed: the search would choose 0, and leave heads at the edge
    object_weight: float = 0.85
    object_top_weight: float = 0.16
    object_top_range: float = 0.15  # of the image height, over which the top counts as lost
    max_overflow: float = 0.03  # of the box. An object this much too long is still centered
    background_gaze_weight: float = 0.07
    centering_weight: float = 0.02


TUNING = Tuning()


def choose_offset(
    cues: CropCues,
    axis: int,
    length: int,
    limits: tuple[int, int],
    tuning: Tuning = TUNING,
    face_tuning: FaceTuning = FACE_TUNING,
) -> int:
    """Return the best offset within `limits` of a box of `length` px along `axis` (0 is x)."""
    if limits[0] == limits[1]:
        return limits[0]
    if cues.gaze is None:
        return _find_max_saliency_offset(cues, axis, length, limits)
    count = _CANDIDATES_PER_BOX_LENGTH * (limits[1] - limits[0]) // length
    offsets = np.linspace(*limits, min(max(count, _MIN_CANDIDATE_COUNT), _MAX_CANDIDATE_COUNT))
    profile = _compute_profile(cues, axis, tuning)
    scores = _score_profile(profile, cues.shape, axis, length, offsets, tuning)
    if len(cues.faces):
        faces = face_framing.score_faces(cues.faces, cues.shape, axis, length, offsets, face_tuning)
        index = face_framing.combine_scores(faces, scores, face_tuning).argmax()
        is_allowed = faces.set_indices == faces.set_indices[index]
        is_allowed &= faces.values >= faces.values[index] - _FACE_TOLERANCE
    else:
        index, is_allowed = scores.argmax(), np.ones(len(offsets), bool)

    # Blend toward centering as the object comes closer to fitting, which damps noise.
    extent, best = cues.shape[1 - axis], offsets[index]
    box_fraction, (start, end) = length / extent, profile.object_span
    centered = min(max((start + end - box_fraction) / 2 * extent, limits[0]), limits[1])
    free_fraction = (box_fraction - end + start) / box_fraction
    fit = apply_smoothstep(
        (free_fraction + tuning.max_overflow) / (tuning.max_overflow + _CENTERING_MARGIN)
    )
    first, last = _find_run(is_allowed, int(index))
    blended = best + (centered - best) * fit * profile.object_presence
    return round(float(min(max(blended, offsets[first]), offsets[last])))


def score_offsets(
    cues: CropCues, axis: int, length: int, offsets: Array, tuning: Tuning = TUNING
) -> Array:
    """Return a score for each of the ascending integer `offsets`. Higher is better.

    Scores span about 1, and only their differences matter. `offsets` should cover the whole range
    of the box, because each set of faces is scored by the best of its offsets.
    """
    if cues.gaze is None:
        cumulative = np.r_[0, np.cumsum(_upsample_profile(cues, axis), dtype=float)]
        return np.asarray(
            (cumulative[offsets + length] - cumulative[offsets]) / (cumulative[-1] or 1)
        )
    profile = _compute_profile(cues, axis, tuning)
    scores = _score_profile(profile, cues.shape, axis, length, offsets, tuning)
    if not len(cues.faces):
        return scores
    faces = face_framing.score_faces(cues.faces, cues.shape, axis, length, offsets, FACE_TUNING)
    return face_framing.combine_scores(faces, scores, FACE_TUNING)


def find_focal_point(cues: CropCues) -> tuple[int, int]:
    """Return the x and y of a pixel on the main face, or else on the map's strongest region."""
    height, width = cues.shape
    if (face := face_framing.find_main_face(cues.faces, cues.shape)) is not None:
        x, y = (face[:2] + face[2:4]) / 2
    else:
        weights = cues.saliency
        if cues.gaze is not None:
            weights = cues.gaze * np.sqrt(weights + TUNING.background_gaze_weight)
        x, y = _locate_strongest_region(weights) * (width, height)
    return min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)


def _locate_strongest_region(saliency: Map) -> Array:
    """Return the x and y of the region's center, as fractions of the width and height."""
    shape = np.minimum(saliency.shape, _FOCAL_SIDE_LENGTH)
    weights = np.square(resizing.resize_map(saliency, tuple(shape)), dtype=float)
    if not weights.any():
        return np.full(2, 0.5)
    weights[weights < _FOCAL_THRESHOLD * weights.max()] = 0
    # Cut the map along empty columns and rows, and keep the part with the most mass.
    spans = [slice(0, shape[0]), slice(0, shape[1])]
    for axis in (1, 0, 1):
        profile = weights[*spans].sum(1 - axis)
        run_masses = np.bincount(run_indices := np.cumsum(profile == 0), profile)
        indices = np.flatnonzero((run_indices == run_masses.argmax()) & (profile > 0))
        spans[axis] = slice(spans[axis].start + indices[0], spans[axis].start + indices[-1] + 1)
    region = weights[*spans]
    y, x = (_compute_centroid(region.sum(axis)) for axis in (1, 0))
    if not region[int(y), int(x)]:  # as in a ring: move to the middle of the row's strongest run
        y = y if region[int(y)].any() else region.sum(1).argmax() + 0.5
        row = region[int(y)]
        x = (sum(_find_run(row > 0, int(row.argmax()))) + 1) / 2
    return np.asarray((spans[1].start + x, spans[0].start + y) / shape[::-1])


def _find_run(mask: Array, index: int) -> tuple[int, int]:
    """Return the first and last index of the run of true values in `mask` that contains `index`."""
    gaps = np.flatnonzero(~mask)
    before, after = gaps[gaps < index].max(initial=-1), gaps[gaps > index].min(initial=len(mask))
    return int(before) + 1, int(after) - 1


class _Profile(NamedTuple):
    """The cues projected on the sliding axis. Positions are fractions of the image's extent."""

    positions: Array
    gaze_mass: Array
    object_mass: Array
    object_span: Array  # its start and end
    object_presence: Array  # 0 for an object that gets no gaze, which is noise in an empty scene


def _compute_profile(cues: CropCues, axis: int, tuning: Tuning) -> _Profile:
    assert cues.gaze is not None
    foreground, gaze = (values if axis else values.T for values in (cues.saliency, cues.gaze))
    positions = (np.arange(len(gaze)) + 0.5) / len(gaze)
    peaks = gaze**tuning.gaze_exponent
    object_gaze = (peaks * foreground).sum(1)
    object_mass = _normalize_sum(foreground.sum(1))
    quantiles = [_EXTENT_QUANTILE, 1 - _EXTENT_QUANTILE]
    cumulative_mass = np.concatenate([[0], object_mass.cumsum()])
    gaze_sums = peaks.sum(1)
    return _Profile(
        positions,
        _normalize_sum(object_gaze + tuning.background_gaze_weight * gaze_sums),
        object_mass,
        np.interp(quantiles, cumulative_mass, np.arange(len(gaze) + 1) / len(gaze)),
        apply_smoothstep(object_gaze.sum() / (_MIN_GAZE_ON_OBJECT * gaze_sums.sum() + 1e-12)),
    )


def _score_profile(
    profile: _Profile,
    shape: tuple[int, int],
    axis: int,
    length: int,
    offsets: Array,
    tuning: Tuning,
) -> Array:
    extent, is_vertical = shape[1 - axis], axis == 1
    starts, box_fraction = offsets / extent, length / extent
    breadth = shape[axis] / extent
    mean_side = min(breadth**0.5, _MAX_MEAN_SIDE * breadth)
    margins = (tuning.top_margin, tuning.bottom_margin) if is_vertical else [tuning.side_margin] * 2
    to_start = profile.positions - starts[:, None]
    to_end = box_fraction - to_start
    start_clearance = apply_smoothstep(to_start / (margins[0] * mean_side))
    end_clearance = apply_smoothstep(to_end / (margins[1] * mean_side))
    scores = start_clearance * end_clearance @ profile.gaze_mass
    off_center = starts + box_fraction / 2 - profile.positions @ profile.gaze_mass
    scores -= tuning.centering_weight * np.minimum(
        (off_center / box_fraction) ** 2, _MAX_OFF_CENTER**2
    )

    coverage = np.clip(np.minimum(to_start, to_end) * len(profile.positions) + 0.5, 0, 1)
    object_scores = tuning.object_weight * (coverage @ profile.object_mass)
    if is_vertical:
        top_clearance = (profile.object_span[0] - starts) / tuning.object_top_range
        object_scores += tuning.object_top_weight * apply_smoothstep(top_clearance + 0.7)
    return np.asarray(scores + profile.object_presence * object_scores)


def _find_max_saliency_offset(
    cues: CropCues, axis: int, length: int, limits: tuple[int, int]
) -> int:
    """Among the offsets with the highest sum, return the one that best centers the centroid."""
    offsets = np.arange(limits[0], limits[1] + 1)
    scores = score_offsets(cues, axis, length, offsets)
    best = offsets[scores >= scores.max() - _TIE_TOLERANCE]
    profile = _upsample_profile(cues, axis)
    centroid = round(_compute_centroid(profile), 3) if profile.any() else len(profile) / 2
    return int(best[np.abs(best + length / 2 - centroid).argmin()])


def _upsample_profile(cues: CropCues, axis: int) -> Array:
    profile = cues.saliency.mean(axis, dtype=float).astype(np.float32)
    return np.asarray(resizing.resize_map(profile[None], (1, cues.shape[1 - axis]))[0])


def _compute_centroid(profile: Array) -> float:
    return float(np.average(np.arange(len(profile)) + 0.5, weights=profile))


def _normalize_sum(profile: Array) -> Array:
    return np.asarray(profile / (profile.sum(dtype=float) + 1e-12))
