"""Reframing of animated GIF, WebP, PNG and AVIF files, which needs no extra."""

import numpy as np
import pytest
from PIL import Image, ImageSequence

from colorsal._image import reading
from colorsal.video import _animation, compute_crop_track, reframe_video
from tests.video import clips

FORMATS = "gif", "webp", "png", "avif"
DURATIONS = [100, 250, 100, 400, 200, 200]
BALL, LEFTS = clips.make_ball(24), np.arange(70, 100, 5)


def write_animation(path, background=None, **options):
    frames = []
    for left in LEFTS:
        frames.append((background or clips.make_background((128, 64))).copy())
        frames[-1].paste(BALL, (left, 20), BALL)
    frames[0].save(path, append_images=frames[1:], **{"duration": DURATIONS} | options)
    return path


def read_frames(path):
    """Return the RGBA pixels and the durations, as Pillow reads them."""
    with Image.open(path) as image:
        frames = [
            (np.array(frame.convert("RGBA"), int), frame.info["duration"])
            for frame in ImageSequence.Iterator(image)
        ]
    return [pixels for pixels, _ in frames], [duration for _, duration in frames]


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("input_format", FORMATS)
def test_frames_and_durations_are_kept(tmp_path, input_format, output_format):
    source = write_animation(tmp_path / f"in.{input_format}", loop=0)
    track = reframe_video(source, output := tmp_path / f"out.{output_format}", "3:4")
    np.testing.assert_array_equal(track, compute_crop_track(source, "3:4"))
    assert clips.compute_contained_fraction(track, LEFTS, BALL) == 1
    frames, durations = read_frames(output)
    assert durations == DURATIONS
    assert reading.read_image(output).animation.loop_count == 0
    for actual, frame, (left, _, right, _) in zip(
        frames, read_frames(source)[0], track, strict=True
    ):
        assert np.abs(actual - frame[:, left:right]).mean() < 3


@pytest.mark.parametrize(("loop_count", "gif_loop"), [(1, None), (3, 2)])
def test_loop_count_survives_every_format(tmp_path, loop_count, gif_loop):
    path = write_animation(tmp_path / "in.png", loop=loop_count)
    for file_format, expected in (("avif", None), ("gif", gif_loop), ("webp", loop_count)):
        reframe_video(path, path := tmp_path / f"out.{file_format}", "1:1", method="center")
        with Image.open(path) as image:
            assert image.info.get("loop") == expected


@pytest.mark.parametrize("file_format", FORMATS)
def test_transparency_is_kept_without_trails(tmp_path, file_format):
    source = write_animation(tmp_path / "in.png", Image.new("RGBA", (128, 64)))
    track = reframe_video(source, output := tmp_path / f"out.{file_format}", "1:1")
    assert clips.compute_contained_fraction(track, LEFTS, BALL) == 1
    for actual, frame, (left, _, right, _) in zip(
        read_frames(output)[0], read_frames(source)[0], track, strict=True
    ):
        np.testing.assert_array_equal(actual[..., 3] > 127, frame[:, left:right, 3] > 127)


@pytest.mark.parametrize("alpha", [0, 255])
@pytest.mark.parametrize("file_format", FORMATS)
def test_identical_crops_stay_separate_frames(tmp_path, file_format, alpha):
    source = write_animation(tmp_path / "in.png", Image.new("RGBA", (128, 64), (9, 99, 199, alpha)))
    output = tmp_path / f"out.{file_format}"
    reframe_video(source, output, "1:1", keep=(0, 0, 9, 9), method="center")  # without the ball
    frames, durations = read_frames(output)
    assert durations == DURATIONS
    assert np.abs(np.array(frames)[..., 3] - alpha).max() <= 1
    assert alpha == 0 or np.abs(np.array(frames)[..., :3] - (9, 99, 199)).max() <= 5  # lossy


def test_gif_rounding_keeps_the_total_duration(tmp_path):
    source = write_animation(tmp_path / "in.webp", duration=35)
    reframe_video(source, tmp_path / "out.gif", "1:1", method="center")
    assert sum(read_frames(tmp_path / "out.gif")[1]) == 6 * 35


@pytest.mark.parametrize("file_format", FORMATS)
def test_truncated_animation_is_rejected(tmp_path, file_format):
    source = write_animation(tmp_path / f"in.{file_format}")
    source.write_bytes(source.read_bytes()[:-60])
    with pytest.raises((OSError, ValueError), match=source.name):
        reframe_video(source, tmp_path / "out.gif", "1:1", method="center")
    assert list(tmp_path.iterdir()) == [source]


def test_invalid_output_is_rejected(tmp_path, monkeypatch):
    source = write_animation(tmp_path / "in.gif")
    for name in ("out.jpg", "out.mp4"):
        with pytest.raises(ValueError, match="unknown animation format"):
            reframe_video(source, tmp_path / name, "1:1")
    with pytest.raises(ValueError, match="quality 50 requires format webp or avif"):
        reframe_video(source, tmp_path / "out.gif", "1:1", quality=50)
    monkeypatch.setattr(_animation, "_MAX_PIXELS", 6 * 64 * 64 - 1)
    with pytest.raises(ValueError, match="got 6 frames of 64×64"):
        reframe_video(source, tmp_path / "out.gif", "1:1")
