"""Computes crop tracks: scores a few frames a second as stills, and plans each shot's path."""

import math
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from colorsal._editing import cropping, framing, panoramas
from colorsal._editing.crop_cues import CropCues
from colorsal._editing.cropping import CropConstraints
from colorsal._pipeline import Analyzer, ImageAnalysis
from colorsal._util.types import Array
from colorsal.video import _camera_path, _shots
from colorsal.video._clip import Clip, Geometry, ProgressCallback

Track = NDArray[np.int64]  # (frame_count, 4): left, top, right and bottom

_SAMPLE_INTERVAL_SECONDS = 0.19  # five samples a second at 10, 25, 30, 50 and 60 frames a second
_NOISE_LEVEL = 16  # a frame whose preview differs by no more than this reuses the last scores
_CANDIDATE_SPACING = 0.02  # as a fraction of the box's length
_MAX_CANDIDATE_COUNT = 256
_MAX_STEP = 0.1  # per frame, as a fraction of the box's shorter side


class ClipAnalysis(NamedTuple):
    times: Array  # of each frame, in seconds
    shot_starts: list[int]  # frame indices
    tracks: list[Track]  # for each aspect
    focal_point: tuple[int, int]  # of the first frame


def analyze_clip(
    clip: Clip,
    analyzer: Analyzer,
    aspects: Sequence[float],
    constraints: CropConstraints,
    progress_callback: ProgressCallback,
) -> ClipAnalysis:
    """Read `clip` once. Only the times, the tracks and the current shot's scores are kept."""
    validate_constraints(constraints)
    trackers = [_Tracker(clip.geometry, aspect, constraints) for aspect in aspects]
    times, shot_starts, focal_point = array("d"), [0], (0, 0)
    sample_time, size = -math.inf, clip.geometry.size
    scored_preview: Array = np.zeros(())
    max_side = analyzer.max_side and panoramas.scale_side_length(analyzer.max_side, size[::-1])
    frames = clip.iter_frames(max_side, progress_callback)
    for frame, is_shot_end in _shots.mark_shot_ends(frames):
        index_in_shot = len(times) - shot_starts[-1]
        times.append(frame.time)
        if is_shot_end or not index_in_shot or frame.time >= sample_time + _SAMPLE_INTERVAL_SECONDS:
            sample_time, preview = frame.time, frame.preview.astype(np.int16)
            if not index_in_shot or np.abs(preview - scored_preview).max() > _NOISE_LEVEL:
                scored_preview = preview
                image: Any = frame.load_image()
                cues = ImageAnalysis(image, analyzer)._crop_cues
                for tracker in trackers:
                    tracker.score_frame(cues)
                if len(times) == 1:
                    focal_point = _find_focal_point(cues, clip.geometry)
            for tracker in trackers:
                tracker.add_sample(index_in_shot)
        if is_shot_end:
            for tracker in trackers:
                tracker.finish_shot(np.array(times[shot_starts[-1] :]))
            shot_starts.append(len(times))
    tracks = [tracker.get_track() for tracker in trackers]
    return ClipAnalysis(np.array(times), shot_starts[:-1], tracks, focal_point)


def validate_constraints(constraints: CropConstraints) -> None:
    for name in ("avoid", "zoom", "pad"):
        if getattr(constraints, name):
            raise ValueError(f"{name} is not supported for videos and animations, only keep is")


def compute_box_size(geometry: Geometry, aspect: float) -> tuple[tuple[int, int], int]:
    """Return the size of the box in stored pixels, and the axis along which it moves."""
    multiple = geometry.size_multiple
    if min(geometry.size) < multiple:
        raise ValueError("frames must be at least 2×2 px, got {}×{}".format(*geometry.size))
    (columns, rows), axis = cropping.compute_largest_size(
        (geometry.size[0] // multiple, geometry.size[1] // multiple), aspect / geometry.pixel_aspect
    )
    return (columns * multiple, rows * multiple), axis


def _find_focal_point(cues: CropCues, geometry: Geometry) -> tuple[int, int]:
    """Convert from square pixels to stored pixels."""
    (x, y), (height, width) = framing.find_focal_point(cues), cues.shape
    return x * geometry.size[0] // width, y * geometry.size[1] // height


class _Tracker:
    """Builds the track for one aspect."""

    def __init__(self, geometry: Geometry, aspect: float, constraints: CropConstraints) -> None:
        self._size, self._axis = size, axis = compute_box_size(geometry, aspect)
        self._extent, self._length = geometry.size[axis], size[axis]
        frame_box = 0, 0, *geometry.size
        required = cropping.enclose_keep_boxes(constraints.keep, frame_box)
        first, last = cropping.compute_offset_limits(frame_box, required, axis, self._length)
        if first > last:
            raise ValueError(
                f"keep={required} does not fit in the largest crop, {size[0]}×{size[1]}"
            )
        # Rounding to `size_multiple` can leave one pixel free along the other axis.
        self._fixed_offset = min(
            cropping.compute_offset_limits(frame_box, required, 1 - axis, size[1 - axis])
        )
        count = math.ceil((last - first) / (_CANDIDATE_SPACING * self._length)) + 1
        offsets = np.linspace(first, last, min(count, _MAX_CANDIDATE_COUNT))
        # A held box starts on a chroma sample.
        offsets = np.round(offsets / geometry.size_multiple) * geometry.size_multiple
        self._offsets = np.unique(np.clip(offsets, first, last)).astype(int)
        self._scores, self._still_position = np.zeros(len(self._offsets), np.float32), 0.0
        self._samples: list[_camera_path.Sample] = []
        self._shot_offsets: list[Array] = []

    def score_frame(self, cues: CropCues) -> None:
        extent = cues.shape[1 - self._axis]  # in square pixels
        length = max(round(self._length * extent / self._extent), 1)
        offsets = np.minimum(self._offsets * extent // self._extent, extent - length)
        self._scores = framing.score_offsets(cues, self._axis, length, offsets).astype(np.float32)
        limits = int(offsets[0]), int(offsets[-1])
        self._still_position = framing.choose_offset(cues, self._axis, length, limits) / length

    def add_sample(self, frame_index: int) -> None:
        """Use the scores of the last `score_frame`."""
        self._samples.append(_camera_path.Sample(frame_index, self._scores, self._still_position))

    def finish_shot(self, times: Array) -> None:
        # Rounding cannot take a step above an integer limit, which the epsilon keeps strict.
        max_step = max(int(_MAX_STEP * min(self._size)) - 1e-6, 0) / self._length
        path = _camera_path.plan_path(times, self._samples, self._offsets / self._length, max_step)
        self._shot_offsets.append(np.round(path * self._length).astype(np.int64))
        self._samples = []

    def get_track(self) -> Track:
        offsets = np.concatenate(self._shot_offsets)
        corners = np.full((len(offsets), 2), self._fixed_offset, np.int64)
        corners[:, self._axis] = offsets
        return np.hstack([corners, corners + self._size])
