"""Reframes one video or animation file. The public functions and batch runs share this."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from colorsal._editing.boxes import Size
from colorsal._editing.cropping import CropConstraints
from colorsal._editing.thumbnails import OutputSize
from colorsal._image import reading
from colorsal._pipeline import Analyzer
from colorsal._util import optional_dependencies, parameters
from colorsal.video import _animation, _formats, _tracking
from colorsal.video._animation import AnimationFile
from colorsal.video._clip import ProgressCallback, scale_progress

if TYPE_CHECKING:
    from colorsal.video._decoding import VideoFile

_ANALYSIS_FRACTION = 0.2  # of the progress. An estimate


def open_clip_file(path: Path) -> AnimationFile | VideoFile:
    if reading.has_image_suffix(path.name) or _formats.get_default_animation_format(path.name):
        return AnimationFile(path)
    require_video_extra()
    from colorsal.video._decoding import VideoFile

    return VideoFile(path)


def require_video_extra() -> None:
    optional_dependencies.require_extra("video", ("av",))


class Reframer:
    """Analyzes a file once, on construction, and writes an output for each aspect."""

    def __init__(
        self,
        path: Path,
        analyzer: Analyzer,
        aspects: Sequence[float],
        constraints: CropConstraints,
        output_size: OutputSize,
        file_format: str,
        quality: int | None,
        progress_callback: ProgressCallback,
    ) -> None:
        _tracking.validate_constraints(constraints)
        self._clip = clip = open_clip_file(path)
        self._file_format, self._quality = file_format, quality
        self._progress_callback = progress_callback
        self._sizes = [self._resolve_size(output_size, aspect) for aspect in aspects]
        if isinstance(clip, AnimationFile):
            parameters.validate_choice("animation format", file_format, _formats.ANIMATION_FORMATS)
            for size in self._sizes:
                _animation.validate_output(clip, size, file_format, quality)
        else:
            from colorsal.video import _encoding

            parameters.validate_choice("video format", file_format, _formats.VIDEO_MUXERS)
            for size in self._sizes:
                _encoding.validate_output(clip, size, file_format)
        callback = scale_progress(progress_callback, 0, _ANALYSIS_FRACTION)
        self.tracks = _tracking.analyze_clip(clip, analyzer, aspects, constraints, callback).tracks

    def write_output(self, file: BinaryIO, index: int, stamp: str = "") -> None:
        """Write the output for `aspects[index]`."""
        fraction = (1 - _ANALYSIS_FRACTION) / len(self.tracks)
        start = _ANALYSIS_FRACTION + index * fraction
        progress_callback = scale_progress(self._progress_callback, start, min(start + fraction, 1))
        track, size = self.tracks[index], self._sizes[index]
        arguments = track, size, file, self._file_format, self._quality, stamp, progress_callback
        if isinstance(self._clip, AnimationFile):
            _animation.write_animation(self._clip, *arguments)
        else:
            from colorsal.video import _encoding

            _encoding.write_video(self._clip, *arguments)
        progress_callback(1)

    def _resolve_size(self, output_size: OutputSize, aspect: float) -> Size:
        """Return a size in square pixels. Only an exact size may be invalid for the encoder."""
        geometry = self._clip.geometry
        box_size = geometry.compute_displayed_size(_tracking.compute_box_size(geometry, aspect)[0])
        size = output_size.resolve_size((0, 0, *box_size), aspect)
        multiple = 1 if output_size.exact else geometry.size_multiple
        width, height = (max(length - length % multiple, multiple) for length in size)
        return width, height
