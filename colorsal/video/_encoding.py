"""Writes a cropped copy of a video with PyAV. Audio and subtitles are copied without decoding."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Stream
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from colorsal._editing.boxes import Size
from colorsal.video import _decoding, _formats, _truncation
from colorsal.video._clip import ProgressCallback
from colorsal.video._decoding import VideoFile
from colorsal.video._tracking import Track

# All other metadata is dropped, since each vendor has its own keys for the location.
_CONTAINER_KEYS = "title", "artist", "copyright"
_STREAM_KEYS = "title", "language", "filename", "mimetype"
_HEADER_SIZE = 128  # covers the start of a Matroska segment
_MATRIX_RGB, _MATRIX_BT709, _MATRIX_UNSPECIFIED, _MATRIX_BT601 = 0, 1, 2, 6  # ITU-T H.273


class _Encoder(NamedTuple):
    name: str
    default_crf: int
    max_crf: int
    side_lengths: range
    options: dict[str, str]


_H264 = _Encoder("libx264", 20, 51, range(2, 16_385), {})
_HEVC = _Encoder("libx265", 20, 51, range(16, 16_385), {})
_VP9 = _Encoder("libvpx-vp9", 30, 63, range(2, 16_385), {"b": "0", "cpu-used": "4", "row-mt": "1"})


def write_video(
    video: VideoFile,
    track: Track,
    size: Size,
    file: BinaryIO,
    file_format: str,
    quality: int | None,
    stamp: str,
    progress_callback: ProgressCallback,
) -> None:
    """Crop each frame to its box in `track`, and resize it to `size`."""
    muxer = _formats.VIDEO_MUXERS[file_format]
    try:
        with (
            video.open_container() as (source, source_stream),
            # Without bitexact, Matroska files contain random identifiers.
            av.open(file, "w", muxer, container_options={"fflags": "+bitexact"}) as output,
        ):
            stream = _add_video_stream(output, video, size, quality)
            copiers = _add_copied_streams(output, source, video, file_format)
            _copy_metadata(output, source, video.start_time)
            cropper = _Cropper(video, track, stream.cctx)
            durations: dict[int | None, int] = {}  # by timestamp, of the frames in the encoder

            def encode_frame(frame: av.VideoFrame | None) -> None:
                if frame:
                    durations[frame.pts] = frame.duration
                for packet in stream.encode(frame):
                    packet.duration = durations.pop(packet.pts, 0)
                    output.mux(packet)

            copied_streams = [source.streams[index] for index in copiers]
            for item in video.iter_items(source, source_stream, copied_streams, progress_callback):
                if isinstance(item, av.VideoFrame):
                    for frame in cropper.crop_frames(item):
                        encode_frame(frame)
                elif item.size:
                    copiers[item.stream_index].copy_packet(item)
            for last_frame in (*cropper.crop_frames(None), None):
                encode_frame(last_frame)
    except av.FFmpegError as error:
        raise OSError(f"{video.path}: cannot encode as {file_format}: {error.strerror}") from error
    if stamp:
        _append_comment(file, file_format, f"Software\0colorsal {stamp} ".encode())


def validate_output(video: VideoFile, size: Size, file_format: str) -> None:
    """Raise the errors of `write_video` that are known before the analysis."""
    encoder = _select_encoder(video, _formats.VIDEO_MUXERS[file_format])
    if any(length % 2 or length not in encoder.side_lengths for length in size):
        raise ValueError(
            f"{video.path}: encoder {encoder.name} requires even side lengths from"
            f" {encoder.side_lengths[0]} to {encoder.side_lengths[-1]:,}, got {size[0]}×{size[1]}"
        )


def _append_comment(file: BinaryIO, file_format: str, comment: bytes) -> None:
    """Append up to 126 bytes as padding, which players skip: a free box or an EBML Void element."""
    padding = struct.pack(">I4s", 8 + len(comment), b"free") + comment
    if file_format in ("mkv", "webm"):
        padding = bytes([0xEC, 0x80 | len(comment)]) + comment
        file.seek(0)
        start, length = _truncation.locate_segment_size(head := file.read(_HEADER_SIZE))
        segment_size = int.from_bytes(head[start : start + length]) + len(padding)
        file.seek(start)
        file.write(segment_size.to_bytes(length))
    file.seek(0, os.SEEK_END)
    file.write(padding)


def _has_high_bit_depth(video: VideoFile) -> bool:
    return video.first_frame.format.components[0].bits > 8


def _select_encoder(video: VideoFile, muxer: str) -> _Encoder:
    """Few devices can decode 10-bit H.264."""
    return _VP9 if muxer == "webm" else _HEVC if _has_high_bit_depth(video) else _H264


def _add_video_stream(
    output: OutputContainer, video: VideoFile, size: Size, quality: int | None
) -> av.VideoStream:
    encoder, frame = _select_encoder(video, output.format.name), video.first_frame
    crf = encoder.default_crf if quality is None else encoder.max_crf * (100 - quality) / 100
    options = encoder.options | {"crf": str(max(round(crf), 1))}  # 0 needs a lossless profile
    thread_count = _decoding.get_thread_count()
    if encoder is _HEVC:
        parameters = ["log-level=none", f"pools={thread_count}", *_format_hdr_parameters(frame)]
        options["x265-params"] = ":".join(parameters)
    stream = output.add_stream(encoder.name, video.frame_rate, options)
    assert isinstance(stream, av.VideoStream)
    context = stream.cctx
    context.width, context.height = size
    context.pix_fmt = "yuv420p10le" if _has_high_bit_depth(video) else "yuv420p"
    context.time_base = stream.time_base = video.time_base
    context.sample_aspect_ratio = Fraction(1)
    context.thread_type, context.thread_count = "FRAME", thread_count * 3 // 2  # as x264 would
    context.color_primaries, context.color_trc = frame.color_primaries, frame.color_trc
    context.colorspace, context.color_range = frame.colorspace, frame.color_range
    if frame.format.is_rgb or frame.format.has_palette or frame.colorspace == _MATRIX_RGB:
        context.colorspace, context.color_range = _MATRIX_BT709, ColorRange.MPEG
    elif frame.colorspace == _MATRIX_UNSPECIFIED:
        # Players infer a missing matrix from the frame size, which the crop changes.
        is_hd = frame.width >= 1280 or frame.height > 576
        context.colorspace = _MATRIX_BT709 if is_hd else _MATRIX_BT601
    if encoder is _HEVC and output.format.name != "matroska":
        context.codec_tag = "hvc1"  # Apple's players reject the default, hev1
    return stream


def _format_hdr_parameters(frame: av.VideoFrame) -> Iterator[str]:
    """Convert FFmpeg's AVMasteringDisplayMetadata and AVContentLightMetadata for x265."""
    if (display := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        *terms, has_primaries, has_luminance = struct.unpack_from("22i", bytes(display))
        if has_primaries and has_luminance and all(terms[1::2]):
            values = [Fraction(*pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
            red, green, blue, white = (
                f"({round(x * 50_000)},{round(y * 50_000)})"
                for x, y in zip(values[:8:2], values[1:8:2], strict=True)
            )
            luminance = f"({round(values[9] * 10_000)},{round(values[8] * 10_000)})"
            yield f"master-display=G{green}B{blue}R{red}WP{white}L{luminance}"
    if (light_level := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        yield "max-cll={},{}".format(*struct.unpack_from("2I", bytes(light_level)))


def _add_copied_streams(
    output: OutputContainer, source: InputContainer, video: VideoFile, file_format: str
) -> dict[int, _StreamCopier]:
    """Return the copiers by input index. Data streams are dropped: they may hold GPS."""
    fonts = [s for s in source.streams.attachments if "font" in (s.mimetype or "")]
    subtitles = [s for s in source.streams.subtitles if not _is_drone_telemetry(s)]
    streams: list[Stream] = [*source.streams.audio, *subtitles, *fonts * (file_format == "mkv")]
    copiers = {}
    for stream in streams:
        try:
            copy = output.add_stream_from_template(stream, opaque=True)
        except ValueError as error:
            codec_name = stream.cctx.codec.canonical_name if stream.cctx else "unknown"
            raise ValueError(
                f"{video.path}: format {file_format} cannot hold the {codec_name} {stream.type}"
                " stream, which is copied: choose another format, such as the input's or mkv"
            ) from error
        copy.disposition = stream.disposition
        copy.metadata.clear()
        copy.metadata.update(_select_metadata(stream.metadata, _STREAM_KEYS))
        if stream.type != "attachment":
            copiers[stream.index] = _StreamCopier(output, copy, video.start_time)
    return copiers


def _is_drone_telemetry(stream: Stream) -> bool:
    """DJI's drones write their coordinates as subtitles."""
    return "DJI" in _select_metadata(stream.metadata, ["handler_name"]).get("handler_name", "")


def _copy_metadata(output: OutputContainer, source: InputContainer, start_time: Fraction) -> None:
    output.metadata.update(_select_metadata(source.metadata, _CONTAINER_KEYS))
    chapters = source.chapters()
    for chapter in chapters:
        shift = round(start_time / chapter["time_base"])
        chapter["start"], chapter["end"] = max(chapter["start"] - shift, 0), chapter["end"] - shift
        chapter["metadata"] = _select_metadata(chapter.get("metadata", {}), _STREAM_KEYS)
    output.set_chapters(chapters)


def _select_metadata(metadata: dict[str, str], keys: Sequence[str]) -> dict[str, str]:
    return {key.lower(): value for key, value in metadata.items() if key.lower() in keys}


class _StreamCopier:
    def __init__(self, output: OutputContainer, stream: Stream, start_time: Fraction) -> None:
        self._output, self._stream, self._start_time = output, stream, start_time
        self._last_dts: int | None = None

    def copy_packet(self, packet: av.Packet[Any]) -> None:
        """Audio and subtitles are not reordered, so either timestamp serves as both."""
        if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
            timestamp -= round(self._start_time / packet.time_base)
            if self._last_dts is not None and self._stream.type == "audio":
                # Recordings can repeat a timestamp, which the MP4 muxer rejects.
                timestamp = max(timestamp, self._last_dts + 1)
            packet.pts = packet.dts = self._last_dts = timestamp
        packet.stream = self._stream
        self._output.mux(packet)


class _Cropper:
    """Deinterlaces, orients, crops and resizes frames for an encoder."""

    def __init__(self, video: VideoFile, track: Track, encoder: av.VideoCodecContext) -> None:
        self._video, self._boxes = video, iter(track)
        transpose, hflip, vflip = video.orientation
        filters = [
            *[("bwdif", "mode=send_frame:deint=interlaced")] * video.first_frame.interlaced_frame,
            *[("transpose", "cclock_flip")] * transpose,
            *[("hflip", "")] * hflip,
            *[("vflip", "")] * vflip,
            ("sidedata", "mode=delete:type=DISPLAYMATRIX"),
            ("settb", str(video.time_base)),  # bwdif halves it
        ]
        # A separate graph, since bwdif delays frames and a box applies to the next frame.
        self._upright_graph = _FilterChain(video.first_frame, video.time_base, filters).graph
        self._crop_chain: _FilterChain | None = None
        self._encoder = encoder

    def crop_frames(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """Yield the frames that are ready after `frame`. None flushes the rest."""
        self._upright_graph.vpush(frame)
        with suppress(BlockingIOError, EOFError):
            while True:
                yield self._crop_frame(self._upright_graph.vpull())

    def _crop_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        if (box := next(self._boxes, None)) is None:
            raise OSError(f"{self._video.path}: the file changed while it was read")
        left, top, right, bottom = map(int, box)
        encoder, time_base = self._encoder, self._video.time_base
        if self._crop_chain is None:
            scale = f"{encoder.width}:{encoder.height}:flags=bicubic+accurate_rnd"
            if frame.colorspace != _MATRIX_UNSPECIFIED or frame.format.has_palette:
                scale += f":out_color_matrix={encoder.colorspace}"
            filters = [
                # With exact, a slow pan moves in steps of one pixel instead of two.
                ("crop", f"{right - left}:{bottom - top}:exact=1"),
                ("scale", f"{scale}:out_range={int(encoder.color_range)}"),
                ("format", str(encoder.pix_fmt)),
            ]
            self._crop_chain = _FilterChain(frame, time_base, filters)
        self._crop_chain.nodes["crop"].process_command("x", str(left))
        self._crop_chain.nodes["crop"].process_command("y", str(top))
        self._crop_chain.graph.vpush(frame)
        cropped = self._crop_chain.graph.vpull()
        assert cropped.pts is not None
        cropped.pts -= round(self._video.start_time / time_base)
        cropped.pict_type = PictureType.NONE  # or the encoder would copy the input's frame types
        return cropped


class _FilterChain:
    def __init__(
        self, template: av.VideoFrame, time_base: Fraction, filters: Sequence[tuple[str, str]]
    ) -> None:
        """`filters` are names with arguments. The input frames are like `template`."""
        self.graph = Graph()
        self.graph.threads = _decoding.get_thread_count()
        source = (
            f"video_size={template.width}x{template.height}:pix_fmt={template.format.name}"
            f":time_base={time_base}:pixel_aspect=1"
            f":colorspace={int(template.colorspace)}:range={int(template.color_range)}"
        )
        self.nodes = {
            name: self.graph.add(name, arguments or None)
            for name, arguments in [("buffer", source), *filters, ("buffersink", "")]
        }
        self.graph.link_nodes(*self.nodes.values()).configure()
