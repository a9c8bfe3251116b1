"""Reframing of video files."""

import os
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from colorsal.video import compute_crop_track, reframe_video
from colorsal.video._reframing import open_clip_file
from tests.video import clips

av = pytest.importorskip("av")

from tests.video.video_files import (  # noqa: E402
    LOCATION,
    SIZE,
    TIME_BASE,
    decode_frames,
    make_frames,
    read_packets,
    read_pixels,
    write_video,
)


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_follows_track(path, frames, track):
    for actual, frame, (left, top, right, bottom) in zip(
        read_pixels(path), frames, track, strict=True
    ):
        assert np.abs(actual - frame[top:bottom, left:right]).mean() < 4


@pytest.mark.parametrize("file_format", ["mp4", "mov", "mkv", "webm"])
def test_output_shows_the_track(file_format):
    ball, lefts = clips.make_ball(24), np.linspace(10, 70, 30).round()
    frames = list(clips.iter_frames(clips.make_background(SIZE), ball, lefts))
    fractions = []
    track = reframe_video(
        write_video("in.mp4", frames),
        f"out/a.{file_format}",
        "9:16",
        progress_callback=fractions.append,
    )
    np.testing.assert_array_equal(track, compute_crop_track("in.mp4", "9:16"))
    assert (track[:, 2:] - track[:, :2] == (40, 72)).all()
    assert clips.compute_contained_fraction(track, lefts, ball) == 1
    assert_follows_track(f"out/a.{file_format}", read_pixels("in.mp4"), track)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("full_range.avi", "mjpeg", "yuvj420p"),
        ("rgb.mov", "png", "rgb24"),
        ("planar_rgb.mkv", "ffv1", "gbrp10le"),
        ("chroma_422.mkv", "ffv1", "yuv422p"),
    ],
)
def test_colors_are_preserved(name, codec, pixel_format):
    frames = np.full((3, 71, 127, 3), (220, 60, 20), np.uint8)  # odd sides, too
    write_video(name, frames, codec=codec, pixel_format=pixel_format)
    track = reframe_video(name, "out.mp4", "1:1")
    assert (track[:, 2:] - track[:, :2] == 70).all()
    assert_follows_track("out.mp4", frames, track)


@pytest.mark.parametrize(
    ("file_format", "subtitle_codec"), [("mp4", "mov_text"), ("mkv", "subrip")]
)
def test_streams_are_copied_in_sync_without_location(file_format, subtitle_codec):
    def add_metadata(container, stream):
        container.metadata.update(location=LOCATION, title="Harbor", comment=LOCATION)
        stream.metadata["location"] = LOCATION
        container.streams.audio[0].metadata["language"] = "fra"
        packets = []
        for handler_name, text in (("Subtitles", b"Hello"), ("DJI.Subtitle", LOCATION.encode())):
            subtitles = container.add_mux_stream(subtitle_codec)
            subtitles.time_base = TIME_BASE
            subtitles.metadata["handler_name"] = handler_name
            packet = av.Packet(struct.pack(">H", len(text)) + text)
            packet.stream, packet.time_base = subtitles, TIME_BASE
            packet.pts, packet.dts, packet.duration = 0, 0, 300
            packets.append(packet)
        return packets

    timestamps = [100, 133, 200, 210, 400, 433, 500, 900]
    source, output = Path(f"in.{file_format}"), Path(f"out.{file_format}")
    write_video(
        source, make_frames(8), timestamps=timestamps, audio_codec="aac", configure=add_metadata
    )
    reframe_video(source, output, "1:1")
    for stream_type in ("audio", "subtitles"):
        assert read_packets(output, stream_type) == read_packets(source, stream_type) != []
    times = [frame.time for frame in decode_frames(output)]
    assert times == pytest.approx([frame.time for frame in decode_frames(source)], abs=1e-3)
    assert np.diff(times) * 1000 == pytest.approx(np.diff(timestamps))
    assert b"+48.8577" in source.read_bytes()
    assert b"+48.8577" not in output.read_bytes()
    with av.open(output) as container:
        assert {key.lower() for key in container.metadata if "loc" in key.lower()} == set()
        assert container.metadata["title"] == "Harbor"
        assert container.streams.audio[0].language == "fra"


def test_transport_stream_starts_at_zero_in_sync():
    write_video("in.ts", audio_codec="mp2", container_options={"output_ts_offset": "100"})
    reframe_video("in.ts", "out.mkv", "1:1")
    (source_audio, source_video), (audio, video) = (
        (read_packets(name, "audio")[0][0], decode_frames(name)[0].time)
        for name in ("in.ts", "out.mkv")
    )
    assert source_audio > 99
    assert audio == 0
    assert video - audio == pytest.approx(source_video - source_audio, abs=1e-3)


def test_repeated_audio_timestamp_is_accepted():
    write_video("clean.mkv", make_frames(2), audio_codec="aac")
    with av.open("clean.mkv") as source, av.open("in.mkv", "w") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size:
                if packet.stream.type == "audio":
                    packet.pts = packet.dts = max(packet.pts // 50 * 50, 0)
                packet.stream = streams[packet.stream_index]
                output.mux(packet)
    reframe_video("in.mkv", "out.mp4", "1:1")
    assert len(read_packets("out.mp4", "audio")) == len(read_packets("in.mkv", "audio"))


def test_frame_size_may_change():
    frames = np.full((2, 72, 128, 3), (220, 60, 20), np.uint8)
    write_video("a.ts", frames)
    write_video("b.ts", frames[:, :36, :64].copy(), timestamps=[400, 440])
    Path("in.ts").write_bytes(Path("a.ts").read_bytes() + Path("b.ts").read_bytes())
    track = reframe_video("in.ts", "out.mp4", "1:1")
    assert_follows_track("out.mp4", [*frames, *frames], track)


def test_timestamps_in_decoding_order_are_sorted():
    write_video("in.avi", options={"x264-params": "bframes=3:b-adapt=0"})
    reframe_video("in.avi", "out.mp4", "1:1")
    assert np.diff([frame.time for frame in decode_frames("out.mp4")]) == pytest.approx([0.04] * 11)


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_is_applied(degrees, hflip):
    frames = np.array(make_frames(2))
    write_video("in.mp4", frames, configure=lambda _, s: s.set_display_rotation(degrees, hflip))
    displayed = np.rot90(frames, degrees // 90, axes=(1, 2))[:, :, :: -1 if hflip else 1]
    track = reframe_video("in.mp4", "out.mp4", "1:1")
    assert np.abs(track - compute_crop_track(displayed, "1:1")).max() <= 4
    assert_follows_track("out.mp4", displayed, track)
    assert "DISPLAYMATRIX" not in decode_frames("out.mp4")[0].side_data


@pytest.mark.parametrize(("degrees", "box_size"), [(0, (36, 72)), (90, (72, 36))])
def test_anamorphic_video_gets_square_pixels(degrees, box_size):
    def configure_stream(container, stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees)

    frames = [frame[:, ::2].copy() for frame in make_frames(2)]
    track = reframe_video(
        write_video("in.mp4", frames, configure=configure_stream), "out.mp4", "1:1"
    )
    assert tuple(track[0, 2:] - track[0, :2]) == box_size
    is_red = np.abs(read_pixels("out.mp4")[0] - (230, 30, 30)).max(axis=2) < 60
    assert is_red.shape == (72, 72)
    assert [is_red.any(axis).sum() for axis in (0, 1)] == pytest.approx([22, 22], abs=2)
    with av.open("out.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == 1


def test_hdr_stays_hdr():
    def set_color_tags(container, stream):
        stream.cctx.color_primaries, stream.cctx.color_trc, stream.cctx.colorspace = 9, 16, 9

    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x265-params": f"log-level=none:master-display={display}:max-cll=1000,400"}
    write_video(
        "in.mp4",
        make_frames(2),
        codec="libx265",
        pixel_format="yuv420p10le",
        options=options,
        configure=set_color_tags,
    )
    track = reframe_video("in.mp4", "out.mp4", "1:1")
    source, output = (decode_frames(name)[0] for name in ("in.mp4", "out.mp4"))
    assert output.format.name == "yuv420p10le"
    assert (output.color_primaries, output.color_trc, output.colorspace) == (9, 16, 9)
    for name in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(output.side_data[name]) == bytes(source.side_data[name])
    assert b"hvc1" in Path("out.mp4").read_bytes()
    assert_follows_track("out.mp4", read_pixels("in.mp4"), track)


def test_hdr_is_tone_mapped_for_the_analysis():
    def set_pq_transfer(container, stream):
        stream.cctx.color_trc = 16

    reference_white = np.full((1, 16, 16, 3), 148, np.uint8)  # 203 nits
    write_video("in.mp4", reference_white, configure=set_pq_transfer)
    (frame,) = open_clip_file(Path("in.mp4")).iter_frames(None, lambda fraction: None)
    assert frame.load_image().get_rgb().min() >= 220


def test_interlaced_video_is_deinterlaced():
    ball, background = clips.make_ball(40), clips.make_background(SIZE)
    fields = np.array(list(clips.iter_frames(background, ball, range(16, 76, 6))))
    frames = fields[::2].copy()
    frames[:, 1::2] = fields[1::2, 1::2]
    write_video("in.mp4", frames, options={"flags": "+ildct+ilme", "crf": "5"})
    reframe_video("in.mp4", "out.mp4", "16:9")
    source, output = (np.abs(np.diff(read_pixels(n), axis=1)).mean() for n in ("in.mp4", "out.mp4"))
    assert output < 0.6 * source
    assert [frame.time for frame in decode_frames("out.mp4")] == [0, 0.04, 0.08, 0.12, 0.16]


@pytest.mark.parametrize(
    ("options", "expected_size"),
    [
        ({"aspect": "9:16", "size": 55}, (30, 54)),
        ({"aspect": "9:16", "size": 500}, (40, 72)),
        ({"size": "36x48"}, (36, 48)),
        ({"size": (90, 160), "enlarge": True}, (90, 160)),
    ],
)
def test_output_size(options, expected_size):
    reframe_video(write_video("in.mp4", make_frames(1)), "out.mp4", **options)
    assert read_pixels("out.mp4").shape[2:0:-1] == expected_size


def test_quality_changes_the_file_size():
    write_video("in.mp4")
    for quality in (1, 100):
        reframe_video("in.mp4", f"{quality}.mp4", "1:1", quality=quality)
    assert Path("1.mp4").stat().st_size < Path("100.mp4").stat().st_size


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.mp4", {"size": "35x35"}, "requires even side lengths from 2 to 16,384, got 35×35"),
        ("out.mp4", {"size": "90x160"}, "too small for size 90×160"),
        ("out.mp4", {}, "either aspect or an exact size"),
        ("out.mp4", {"aspect": 1, "size": "36x36"}, "either aspect or an exact size"),
        ("out.mp4", {"aspect": 1, "quality": 101}, "quality must be at most 100"),
        ("out.mp4", {"aspect": 1, "zoom": True}, "zoom is not supported"),
        ("out.gif", {"aspect": 1}, "unknown video format 'gif'"),
        ("out.webm", {"aspect": 1}, "webm cannot hold the aac audio stream"),
        ("in.mp4", {"aspect": 1}, "output_path must differ from input_path"),
    ],
)
def test_invalid_output_is_rejected(output, options, message):
    write_video("in.mp4", make_frames(1), audio_codec="aac")
    with pytest.raises(ValueError, match=message):
        reframe_video("in.mp4", output, **options)
    assert [path.name for path in Path().iterdir()] == ["in.mp4"]


@pytest.mark.parametrize(
    ("name", "container_options"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.ts", {}),
    ],
)
def test_truncated_file_is_rejected(name, container_options):
    data = write_video(Path(name), container_options=container_options).read_bytes()
    Path("out.mp4").write_bytes(b"earlier")
    for size in (0, 10, len(data) // 2 | 1, len(data) - 5):
        Path(name).write_bytes(data[:size])
        with pytest.raises(OSError, match=f"^{name}: .*truncated"):
            reframe_video(name, "out.mp4", "1:1")
    assert sorted(path.name for path in Path().iterdir()) == [name, "out.mp4"]
    assert Path("out.mp4").read_bytes() == b"earlier"


def test_corrupt_frame_is_rejected():
    data = write_video(Path("a.mp4")).read_bytes()
    packet = read_packets("a.mp4", "video")[-3][2]
    Path("a.mp4").write_bytes(data.replace(packet, b"\x7f" * len(packet)))
    with pytest.raises(OSError, match=r"a\.mp4: the video is truncated or corrupt after"):
        reframe_video("a.mp4", "out.mp4", "1:1")


def test_interrupted_encoding_leaves_no_file():
    def raise_interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reframe_video(write_video("a.mp4"), "out.mp4", "1:1", progress_callback=raise_interrupt)
    assert [path.name for path in Path().iterdir()] == ["a.mp4"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile a.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlist_is_rejected(name, text):
    write_video("a.ts", make_frames(2))
    Path(name).write_text(text)
    assert len(decode_frames(name)) == 2  # FFmpeg by itself follows it
    with pytest.raises(OSError, match="not a video"):
        compute_crop_track(name, "1:1")


def test_path_is_never_a_url():
    write_video("a.mp4", make_frames(2))
    with pytest.raises(OSError, match=r"file:a\.mp4"):
        compute_crop_track("file:a.mp4", "1:1")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_rejected():
    os.mkfifo("a.mp4")
    with pytest.raises(OSError, match="not a regular file"):
        compute_crop_track("a.mp4", "1:1")
