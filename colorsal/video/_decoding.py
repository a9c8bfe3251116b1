"""Reads a local video file with PyAV."""

import errno
import heapq
import stat
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorTrc, VideoReformatter
from PIL import Image

from colorsal._image import colors, validation
from colorsal._image.containers import Cicp
from colorsal._image.decoded_image import DecodedImage
from colorsal._image.decoding import StoredImage
from colorsal._util import parallel
from colorsal._util.types import Array
from colorsal.video import _truncation
from colorsal.video._clip import PREVIEW_SIZE, Frame, Geometry, ProgressCallback

# Only self-contained formats. A playlist would make FFmpeg open further files or URLs.
_INPUT_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,ogg",
    "protocol_whitelist": "none",
}
_FORMAT_NAMES = "MP4, MOV, MKV, WebM, AVI, MPEG-TS, MPEG-PS, FLV or Ogg"
_PREVIEW_OVERSAMPLING = 5  # each preview pixel is the mean of this many squared
_REORDER_DEPTH = 4  # in frames
_MAX_PIXEL_ASPECT = 8
_MAX_THREAD_COUNT = 16  # FFmpeg's own limit for automatic frame threads


class Orientation(NamedTuple):
    """The steps from a stored frame to the displayed one, in order."""

    transpose: bool = False
    hflip: bool = False
    vflip: bool = False


class VideoFile:
    """The main video stream of a file. Each pass opens the file again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.open_container() as (container, stream):
            self.time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
            rate = stream.guessed_rate or stream.average_rate or Fraction(25)
            self.frame_rate = Fraction(rate.numerator, rate.denominator)
            self.start_time = Fraction(container.start_time or 0, av.time_base)
            self._file_size = container.size or 1
            self.first_frame = frame = next(
                item
                for item in self.iter_items(container, stream, [], lambda _: None)
                if isinstance(item, av.VideoFrame)
            )
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
        if not 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT:
            raise ValueError(
                f"{path}: the pixel aspect ratio must be between 1:{_MAX_PIXEL_ASPECT}"
                f" and {_MAX_PIXEL_ASPECT}:1, got {pixel_aspect:g}"
            )
        self.orientation = _read_orientation(frame)
        self.geometry = Geometry((frame.width, frame.height), pixel_aspect, 2)
        if self.orientation.transpose:
            self.geometry = Geometry((frame.height, frame.width), 1 / pixel_aspect, 2)

    @contextmanager
    def open_container(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        """FFmpeg gets a file object, so it never interprets the path as a URL or a pattern."""
        if not stat.S_ISREG(self.path.stat().st_mode):
            raise OSError(f"{self.path}: not a regular file")
        with self.path.open("rb", buffering=0) as file:
            _truncation.validate_file_size(self.path, file)
            file.seek(0)
            try:
                container = av.open(file, "r", container_options=_INPUT_OPTIONS)
            except (av.FFmpegError, OSError) as error:
                _reraise_io_error(error)
                raise OSError(
                    f"{self.path}: truncated, corrupt or not a video ({_FORMAT_NAMES})"
                ) from error
            with container:
                yield container, self._select_stream(container)

    def iter_items(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        copied_streams: Sequence[av.stream.Stream],
        progress_callback: ProgressCallback,
    ) -> Iterator[av.VideoFrame | av.Packet[Any]]:
        """Yield decoded frames and the packets of `copied_streams`, in the order of the file.

        Frames have increasing timestamps, and the size and pixel format of the first one.
        """
        first_frame, frame_count = None, 0
        sequencer = _TimestampSequencer(self)
        try:
            for packet in container.demux([stream, *copied_streams]):
                if packet.stream_index != stream.index:
                    yield packet
                    continue
                if packet.pos is not None:
                    progress_callback(packet.pos / self._file_size)
                for frame in _decode_packet(stream, packet, is_started=frame_count > 0):
                    first_frame, frame_count = first_frame or frame, frame_count + 1
                    sequencer.push_frame(
                        frame.reformat(first_frame.width, first_frame.height, first_frame.format)
                    )
                    yield from sequencer.pop_frames(_REORDER_DEPTH)
        except (av.FFmpegError, _CorruptDataError) as error:
            raise OSError(
                f"{self.path}: the video is truncated or corrupt after {frame_count} frames"
            ) from error
        if not frame_count:
            raise OSError(f"{self.path}: the video has no decodable frame")
        yield from sequencer.pop_frames(0)

    def iter_frames(
        self, max_side: int | None, progress_callback: ProgressCallback
    ) -> Iterator[Frame]:
        preview_reformatter, image_reformatter = VideoReformatter(), VideoReformatter()
        width, height = (length * _PREVIEW_OVERSAMPLING for length in PREVIEW_SIZE)
        with self.open_container() as (container, stream):
            # Deblocking takes a quarter of the decoding time, and is invisible after downsampling.
            stream.cctx.options["skip_loop_filter"] = "all"
            if stream.cctx.thread_count > 1:  # more frames decode ahead while one is scored
                stream.cctx.thread_count = min(2 * stream.cctx.thread_count, _MAX_THREAD_COUNT)
            for frame in self.iter_items(container, stream, [], progress_callback):
                assert isinstance(frame, av.VideoFrame)
                assert frame.pts is not None
                samples = preview_reformatter.reformat(
                    frame, width, height, "rgb24", interpolation="POINT", threads=1
                )
                preview = Image.fromarray(samples.to_ndarray()).reduce(_PREVIEW_OVERSAMPLING)
                yield Frame(
                    float(frame.pts * self.time_base - self.start_time),
                    np.asarray(preview),
                    partial(self._convert_frame, image_reformatter, frame, max_side),
                )

    def _convert_frame(
        self, reformatter: VideoReformatter, frame: av.VideoFrame, max_side: int | None
    ) -> DecodedImage:
        displayed_size = self.geometry.compute_displayed_size(self.geometry.size)
        scale = min(max_side / max(displayed_size), 1) if max_side else 1
        size = [max(round(length * scale), 1) for length in displayed_size]
        transpose, hflip, vflip = self.orientation
        width, height = size[::-1] if transpose else size
        rgb: Array = reformatter.reformat(
            frame, width, height, "rgb24", interpolation="AREA", threads=1
        ).to_ndarray()
        rgb = rgb.swapaxes(0, 1) if transpose else rgb
        rgb = np.ascontiguousarray(rgb[:: -1 if vflip else 1, :: -1 if hflip else 1])
        if frame.color_trc not in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            return DecodedImage(rgb, displayed_size[::-1])
        cicp = Cicp(frame.color_primaries, frame.color_trc)  # tone-map HDR as for a still image
        image, conversion = colors.convert_to_rgb(
            StoredImage(Image.fromarray(rgb), rgb.shape[:2], None, 1, {}, cicp)
        )
        return DecodedImage(image, displayed_size[::-1], conversion=conversion)

    def _select_stream(self, container: InputContainer) -> av.VideoStream:
        streams = [
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        if not streams:
            raise ValueError(f"{self.path}: the file has no video stream")
        stream = max(streams, key=lambda stream: Disposition.default in stream.disposition)
        decoder: av.VideoCodecContext | None = stream.cctx
        if decoder is None:
            raise OSError(f"{self.path}: PyAV has no decoder for the video stream")
        try:
            validation.validate_pixel_count(decoder.width, decoder.height)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        decoder.thread_type, decoder.thread_count = "AUTO", get_thread_count()
        return stream


class _TimestampSequencer:
    """Sorts timestamps, which in AVI files and their remuxed copies are in decoding order."""

    def __init__(self, video: VideoFile) -> None:
        self._video = video
        self._frames: deque[av.VideoFrame] = deque()
        self._timestamps: list[int] = []  # a heap
        self._next_pts = round(video.start_time / video.time_base)
        self._last_pts: int | None = None

    def push_frame(self, frame: av.VideoFrame) -> None:
        default_duration = 1 / (self._video.frame_rate * self._video.time_base)
        frame.duration = frame.duration or max(round(default_duration), 1)
        pts = self._next_pts if frame.pts is None else frame.pts
        self._next_pts = max(self._next_pts, pts + frame.duration)
        self._frames.append(frame)
        heapq.heappush(self._timestamps, pts)

    def pop_frames(self, remaining_count: int) -> Iterator[av.VideoFrame]:
        while len(self._frames) > remaining_count:
            frame, pts = self._frames.popleft(), heapq.heappop(self._timestamps)
            if self._last_pts is not None and pts <= self._last_pts:
                if (seconds := float((self._last_pts - pts) * self._video.time_base)) > 1:
                    raise OSError(
                        f"{self._video.path}: the timestamps jump back by {seconds:.1f} s,"
                        " as in concatenated files: remux the video first"
                    )
                pts = self._last_pts + 1
            frame.pts = self._last_pts = pts
            yield frame


def get_thread_count() -> int:
    return min(parallel.get_threads_per_item(), _MAX_THREAD_COUNT)


class _CorruptDataError(Exception):
    """The demuxer or the decoder has flagged data that it would conceal."""


def _reraise_io_error(error: Exception) -> None:
    """Unless invalid data caused it: EINVAL comes from a seek to a negative offset."""
    if not isinstance(error, av.FFmpegError) and getattr(error, "errno", None) != errno.EINVAL:
        raise error


def _decode_packet(
    stream: av.VideoStream, packet: av.Packet[Any], is_started: bool
) -> list[av.VideoFrame]:
    """A recording may start between keyframes, so errors before the first frame are ignored."""
    try:
        frames = stream.decode(packet)
    except av.InvalidDataError:
        if is_started:
            raise
        return []
    # A transport stream also flags the intact packet at which two recordings were joined.
    is_truncated = packet.is_corrupt and stream.container.format.name != "mpegts"
    if is_truncated or (is_started and any(frame.decode_error_flags for frame in frames)):
        raise _CorruptDataError
    return frames


def _read_orientation(frame: av.VideoFrame) -> Orientation:
    """Round the display matrix to a multiple of 90°. It maps (x, y) to (ax + cy, bx + dy)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Orientation()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
