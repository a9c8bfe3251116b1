"""The track of frames in memory, which needs no extra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import colorsal
from colorsal.video import _camera_path, _shots, compute_crop_track
from colorsal.video._frame_sequence import FrameSequence
from tests.support import load_sample, make_blobs
from tests.video import clips

BACKGROUND, BALL = clips.make_background((256, 144)), clips.make_ball(40)


def track_ball(lefts, aspect="9:16", noise_level=0, **options):
    frames = clips.iter_frames(BACKGROUND, BALL, lefts, noise_level)
    return compute_crop_track(frames, aspect, frame_rate=clips.FRAME_RATE, **options)


@pytest.mark.parametrize("path", clips.PATHS)
def test_follows_moving_subject_smoothly(path):
    lefts = clips.compute_lefts(path, BACKGROUND, BALL)
    track = track_ball(lefts)
    assert track.shape == (len(lefts), 4)
    assert (track[:, 2:] - track[:, :2] == (81, 144)).all()
    assert clips.compute_contained_fraction(track, lefts, BALL) >= 0.99
    assert clips.count_jumps(track) == 0
    assert np.abs(np.diff(track[:, 0], 2)).max() <= 2  # rounding alone gives 1


def test_follows_vertical_motion():
    lefts = clips.compute_lefts("run", BACKGROUND, BALL, seconds=4)
    frames = (frame.swapaxes(0, 1) for frame in clips.iter_frames(BACKGROUND, BALL, lefts))
    track = compute_crop_track(frames, "1:1", frame_rate=clips.FRAME_RATE)
    assert clips.compute_contained_fraction(track[:, [1, 0, 3, 2]], lefts, BALL) >= 0.99


@pytest.mark.parametrize("noise_level", [4, 40])
def test_static_scene_with_noise_holds_still(noise_level):
    assert len(np.unique(track_ball([180] * 40, noise_level=noise_level), axis=0)) == 1


def test_holds_still_while_subject_stays_in_box():
    lefts = np.round(150 + 14 * np.sin(np.arange(75) / 8)).astype(int)
    track = track_ball(lefts)
    assert len(np.unique(track, axis=0)) == 1
    assert clips.compute_contained_fraction(track, lefts, BALL) == 1


@pytest.mark.parametrize("method", ["subject", "rncw"])
def test_still_frames_get_the_still_crop(method):
    image = load_sample(300, 200)
    track = compute_crop_track([image] * 3, "9:16", method=method)
    assert np.abs(track - colorsal.crop(image, "9:16", method=method)).max() <= 2


def test_does_not_swing_between_two_subjects():
    frames = []
    for index in range(40):
        frames.append(frame := BACKGROUND.copy())
        for left, sign in ((10, 1), (190, -1)):
            ball = clips.make_ball(round(40 + 14 * sign * np.sin(index * np.pi / 10)))
            frame.paste(ball, (left, 45), ball)
    still_lefts = [colorsal.crop(frames[index], "9:16")[0] for index in (5, 15)]
    assert still_lefts[1] - still_lefts[0] > 100
    track = compute_crop_track(frames, "9:16", frame_rate=5)
    assert np.ptp(track[:, 0]) <= 8
    assert track[:, 0].max() <= 10 or track[:, 2].min() >= 244


def test_jumps_exactly_at_a_cut():
    frames = [
        *clips.iter_frames(BACKGROUND, BALL, [10] * 13),
        *clips.iter_frames(clips.make_background((256, 144), seed=1), BALL, [200] * 9),
    ]
    track = compute_crop_track(frames, "9:16")
    assert np.flatnonzero(np.diff(track[:, 0])).tolist() == [12]
    assert clips.compute_contained_fraction(track, np.repeat([10, 200], [13, 9]), BALL) == 1


def find_cuts(frames, frame_rate=25):
    marked = _shots.mark_shot_ends(FrameSequence(frames, frame_rate).iter_frames(64, None))
    return [index + 1 for index, (_, is_shot_end) in enumerate(marked) if is_shot_end][:-1]


def test_shot_detection():
    first, second, third = (np.asarray(clips.make_background((64, 36), s)) for s in range(3))
    flash = np.full_like(first, 255)
    caption = np.vstack([first[:30], flash[30:]])
    panorama = make_blobs(36, 200, seed=2)
    fast_pan = [panorama[:, left : left + 64] for left in range(0, 130, 10)]
    assert find_cuts([first] * 9 + [second] * 2 + [third] * 9) == [9, 11]
    assert find_cuts([first] + [second] * 9 + [third]) == [1, 10]
    assert find_cuts([first, second, third, first], frame_rate=1) == [1, 2, 3]
    assert find_cuts([first] * 9 + [flash] * 2 + [first] * 9) == []
    assert find_cuts([first] * 9 + [caption] * 9) == []
    assert find_cuts([load_sample(64, 36) // 2] * 9 + [load_sample(64, 36) // 2 + 12] * 9) == []
    assert find_cuts(np.linspace(first, second, 20).astype(np.uint8)) == []
    assert find_cuts(fast_pan) == find_cuts(np.repeat(fast_pan, 3, axis=0)) == []


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.integers(2, 60), st.integers(1, 40), st.floats(0.01, 0.1))
def test_any_path_stays_within_limits(seed, frame_count, position_count, max_step):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([0, 0.01, 0.04, 0.04, 0.5, 1000], frame_count))
    positions = np.cumsum(rng.uniform(0.01, 0.1, position_count))
    indices = np.unique([0, frame_count - 1, *rng.integers(frame_count, size=frame_count // 3)])
    samples = [
        _camera_path.Sample(index, -np.abs(positions - target), target)
        for index, target in zip(indices, rng.choice(positions, len(indices)), strict=True)
    ]
    path = _camera_path.plan_path(times, samples, positions, max_step)
    assert path.shape == times.shape
    assert positions[0] <= path.min() <= path.max() <= positions[-1]
    assert np.abs(np.diff(path)).max() <= max_step + 1e-9


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 40), st.floats(0.02, 50), st.integers(1, 3))
def test_any_box_is_within_the_frame(height, width, aspect, frame_count):
    frames = [make_blobs(height, width, seed) for seed in range(frame_count)]
    track = compute_crop_track(frames, aspect, method="hc")
    left, top, right, bottom = colorsal.crop(frames[0], aspect, method="hc")
    assert (track[:, 2:] - track[:, :2] == (right - left, bottom - top)).all()
    assert (track >= 0).all()
    assert (track[:, 2:] <= (width, height)).all()


def test_keep_holds_in_every_frame():
    track = track_ball(np.linspace(0, 216, 40), "1:1", keep=(101, 5, 131, 20))
    assert (track[0, 0], track[-1, 0]) == (0, 101)
    assert (track[:, 0] <= 101).all()
    assert (track[:, 2] >= 131).all()


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_frames_may_share_a_buffer(mode):
    frames = clips.iter_frames(BACKGROUND, BALL, np.linspace(0, 100, 20))
    frames = [np.array(Image.fromarray(frame).convert(mode)) for frame in frames]
    for frame in frames:
        frame[0, 0] = 0  # so that the alpha channel is used
    buffer = np.empty_like(frames[0])

    def iter_buffer():
        for frame in frames:
            buffer[:] = frame
            yield buffer

    expected = compute_crop_track(frames, "9:16")
    np.testing.assert_array_equal(compute_crop_track(iter_buffer(), "9:16"), expected)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "at least one frame"),
        ([BACKGROUND, BALL], {}, "frame 1 must have the size of the first frame, 256×144, got 40"),
        (np.asarray(BACKGROUND), {}, "got one image"),
        (BACKGROUND, {}, "path or an iterable of frames"),
        (b"data", {}, "path or an iterable of frames"),
        ([BACKGROUND], {"frame_rate": 0}, "frame_rate must be between"),
        ("clip.mp4", {"frame_rate": 25}, "frame_rate applies only to frames"),
        ([BACKGROUND], {"keep": (0, 0, 200, 10)}, "does not fit in the largest crop, 144×144"),
        ([BACKGROUND], {"keep": (300, 0, 310, 10)}, "outside"),
        ([BACKGROUND], {"zoom": True}, "zoom is not supported"),
        ([BACKGROUND], {"avoid": (0, 0, 9, 9)}, "avoid is not supported"),
        ([BACKGROUND], {"pad": "white"}, "pad is not supported"),
    ],
)
def test_invalid_arguments_are_rejected(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compute_crop_track(source, "1:1", **options)
