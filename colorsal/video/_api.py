"""The public functions."""

import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from PIL import Image

from colorsal import methods
from colorsal._editing import boxes
from colorsal._editing.boxes import Aspect, Boxes
from colorsal._editing.cropping import CropConstraints
from colorsal._editing.thumbnails import OutputSize
from colorsal._image import reading
from colorsal._image.reading import ImageSource
from colorsal._pipeline import Analyzer
from colorsal._util import files, parameters
from colorsal.video import _formats, _reframing, _tracking
from colorsal.video._clip import Clip, ProgressCallback, ignore_progress
from colorsal.video._frame_sequence import FrameSequence
from colorsal.video._tracking import Track

_DEFAULT_FRAME_RATE = 30


def compute_crop_track(
    source: str | os.PathLike[str] | Iterable[ImageSource],
    aspect: Aspect,
    *,
    keep: Boxes = None,
    frame_rate: float | None = None,
    **settings: Any,
) -> Track:
    """Choose a crop box for each frame of a video or animation.

    All boxes have the same size, the largest that the aspect allows. For a video file, their
    side lengths are even, as encoders require.

    Parameters
    ----------
    source : path or iterable of images
        A local video or animation file, or frames of equal size, each as for `colorsal.saliency`.
        Frames are read once, and may share one buffer.
    aspect : float, str or pair
        The displayed width divided by the height, as for `colorsal.crop`.
    keep : box or list of boxes, optional
        What must stay in the crop in every frame.
    frame_rate : float, optional
        The frames per second of an iterable, by default 30. A file has its own timestamps.
    **settings
        The method and its options, as for `colorsal.crop`.

    Returns
    -------
    ndarray
        The left, top, right and bottom for each frame, as integers (frame_count, 4). They count
        stored pixels after the video's rotation, as FFmpeg's crop filter does.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.video import compute_crop_track
    >>> frames = np.full((3, 90, 300, 3), 200, np.uint8)
    >>> frames[:, 30:60, 220:260] = (255, 0, 0)
    >>> compute_crop_track(frames, "1:1", method="hc").tolist()
    [[194, 0, 284, 90], [194, 0, 284, 90], [194, 0, 284, 90]]
    """
    ratio = boxes.parse_aspect(aspect)[1]
    constraints, analyzer = _parse_settings(keep, settings)
    clip = _open_source(source, frame_rate)
    return _tracking.analyze_clip(clip, analyzer, [ratio], constraints, ignore_progress).tracks[0]


def reframe_video(
    input_path: str | os.PathLike[str],
    output_path: str | os.PathLike[str],
    aspect: Aspect | None = None,
    *,
    size: int | Sequence[int] | str | None = None,
    enlarge: bool = False,
    keep: Boxes = None,
    quality: int | None = None,
    progress_callback: ProgressCallback | None = None,
    **settings: Any,
) -> Track:
    """Write a copy of a video or animation that is cropped along `compute_crop_track`.

    A video keeps its timestamps, color tags, audio and subtitles, and loses its location. An
    animation keeps its frame durations and its loop count.

    Parameters
    ----------
    input_path : path
        A local video or animation file.
    output_path : path
        Its suffix selects the format: mp4, m4v, mov, mkv or webm for a video, and gif, webp, png or
        avif for an animation. An existing file is replaced, but only by a complete result.
    aspect : float, str or pair, optional
        As for `colorsal.crop`. It is required unless `size` is a width and a height.
    size : int, two ints or str, optional
        The maximum side length, or an exact size such as "1080x1920". By default, the box's size.
    enlarge : bool
        Whether to upsample a box that is smaller than `size`.
    keep : box or list of boxes, optional
        As for `compute_crop_track`.
    quality : int, optional
        The encoder quality, from 1 to 100.
    progress_callback : callable, optional
        Receives the completed fraction, from 0 to 1.
    **settings
        The method and its options, as for `colorsal.crop`.

    Returns
    -------
    ndarray
        The track that was applied.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> from colorsal.video import reframe_video
    >>> first, *others = (Image.new("L", (160, 90), level) for level in (0, 5, 10))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     first.save(f"{directory}/wide.gif", append_images=others, duration=100)
    ...     reframe_video(f"{directory}/wide.gif", f"{directory}/square.gif", "1:1").shape
    (3, 4)
    """
    input_path, output_path = Path(input_path), Path(output_path)
    output_size = _parse_output_size(size, enlarge)
    if (aspect is None) == (output_size.exact is None):
        raise ValueError(f"pass either aspect or an exact size, got {aspect=} and {size=}")
    ratio = boxes.parse_aspect((output_size.exact or ()) if aspect is None else aspect)[1]
    if quality is not None and parameters.validate_integer("quality", quality, 1) > 100:
        raise ValueError(f"quality must be at most 100, got {quality}")
    constraints, analyzer = _parse_settings(keep, settings)
    files.validate_not_reserved(output_path)
    if files.is_same_file(input_path, output_path):
        raise ValueError(f"output_path must differ from input_path, got {output_path}")
    reframer = _reframing.Reframer(
        input_path,
        analyzer,
        [ratio],
        constraints,
        output_size,
        _formats.get_suffix(output_path.name),
        quality,
        progress_callback or ignore_progress,
    )
    with files.open_atomic_writer(output_path, fsync=True) as file:
        reframer.write_output(file, 0)
    return reframer.tracks[0]


def _parse_settings(keep: Boxes, settings: dict[str, Any]) -> tuple[CropConstraints, Analyzer]:
    unsupported = {
        name: settings.pop(name) for name in ("avoid", "zoom", "pad") if name in settings
    }
    constraints = CropConstraints.from_arguments(keep, **unsupported)
    _tracking.validate_constraints(constraints)
    return constraints, Analyzer(settings.pop("method", methods.DEFAULT_FOR_EDITS), **settings)


def _parse_output_size(size: Any, enlarge: bool) -> OutputSize:
    if isinstance(size, str) and size.isdecimal():
        size = int(size)
    if size is not None and not isinstance(size, Integral):
        return OutputSize(boxes.parse_size(size), enlarge=enlarge)
    side_length = parameters.validate_integer("size", size or 0, 0)  # type: ignore[arg-type]
    if enlarge and not side_length:
        raise ValueError("enlarge=True requires a size")
    return OutputSize(longer_side=side_length or None, enlarge=enlarge)


def _open_source(source: Any, frame_rate: float | None) -> Clip:
    if isinstance(source, str | os.PathLike):
        if frame_rate is not None:
            raise ValueError(f"frame_rate applies only to frames, but source is the file {source}")
        return _reframing.open_clip_file(Path(source))
    if reading.is_encoded(source) or isinstance(source, Image.Image):
        raise TypeError(
            f"source must be a path or an iterable of frames, got {type(source).__name__}"
        )
    shape: Sequence[int] = getattr(source, "shape", ())
    if len(shape) == 3 and shape[2] in (3, 4):
        raise ValueError(f"source must be (frame_count, H, W, 3), got one image of {tuple(shape)}")
    frame_rate = _DEFAULT_FRAME_RATE if frame_rate is None else frame_rate
    return FrameSequence(source, parameters.validate_number("frame_rate", frame_rate, 1e-3, 1e4))
