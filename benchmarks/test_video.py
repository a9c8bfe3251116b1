"""Reframing from 16:9 to 9:16: accuracy on generated clips, time and memory."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from benchmarks.support import Command, build_mosaic, load_small_images
from colorsal.video import compute_crop_track
from tests.support import get_shared_path
from tests.video import clips
from tests.video.video_files import decode_frames, write_video

# The same decoder, encoder and settings as colorsal, in a program that imports only PyAV.
CENTER_CROP_SCRIPT = """
import sys, av
with av.open(sys.argv[1]) as source, av.open(sys.argv[2], "w") as output:
    video = source.streams.video[0]
    video.cctx.thread_type = "AUTO"
    stream = output.add_stream("libx264", video.average_rate, {"crf": "20"})
    stream.cctx.width, stream.cctx.height, stream.cctx.thread_type = 608, 1080, "FRAME"
    graph = av.filter.Graph()
    nodes = graph.add_buffer(video), graph.add("crop", "608:1080"), graph.add("buffersink")
    graph.link_nodes(*nodes).configure()
    for frame in source.decode(video):
        graph.vpush(frame)
        frame = graph.vpull()
        frame.pict_type = 0
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))
"""


def load_subjects(count, max_size):
    """Return ECSSD's objects, cut out with their masks."""
    subjects = []
    for path in sorted(get_shared_path("data/ECSSD/masks").glob("*.png"))[:count]:
        with (
            Image.open(path) as mask,
            Image.open(path.parents[1] / f"images/{path.stem}.jpg") as image,
        ):
            subject = Image.merge("RGBA", [*image.convert("RGB").split(), mask.convert("L")])
            subjects.append(subject.crop(subject.getbbox()))
            subjects[-1].thumbnail(max_size)
    return subjects


def write_clip(path, size, seconds):
    """Write a subject that moves over sharp photos, with a drifting camera and sensor noise."""
    width, height = size
    # The period is the box's width, so that the background costs the same to encode in any box.
    tile = build_mosaic(round(height * 9 / 16), height) // 2 + 64
    background = np.tile(tile, (1, 4, 1))
    subject = load_subjects(1, (height // 3, height // 2))[0]
    noise = np.random.default_rng(0).integers(0, 8, (height + 64, width, 3), np.uint8)

    def iter_frames():
        lefts = clips.compute_lefts("oscillate", Image.new("1", size), subject, seconds)
        for index, left in enumerate(lefts):
            shift = round(50 + 50 * np.sin(index / 40))
            frame = Image.fromarray(background[:, shift : shift + width])
            frame.paste(subject, (int(left), height // 4), subject)
            yield np.minimum(frame, 247) + noise[index * 37 % 64 :][:height]

    return write_video(path, iter_frames(), options={"preset": "veryfast", "crf": "20"})


def test_tracks(report):
    fractions, jump_count = [], 0
    for seed, subject in enumerate(load_subjects(24, (100, 200))):
        background = clips.make_background((512, 288), seed)
        lefts = clips.compute_lefts(list(clips.PATHS)[seed % 4], background, subject)
        frames = clips.iter_frames(background, subject, lefts)
        track = compute_crop_track(frames, "9:16", frame_rate=clips.FRAME_RATE)
        fractions.append(clips.compute_contained_fraction(track, lefts, subject))
        jump_count += clips.count_jumps(track)
    detail = f"{100 * min(fractions):.1f}% in the worst of {len(fractions)} clips"
    report("video, frames with the whole subject", 100 * np.mean(fractions), "%", detail)
    report("video, jumps within a shot", jump_count)


@pytest.mark.parametrize("noise_level", [4, 16])
def test_static_scenes(report, noise_level):
    motion, no_subject = 0, Image.new("RGBA", (1, 1))
    for image in load_small_images()[:20]:
        frames = clips.iter_frames(Image.fromarray(image), no_subject, [0] * 50, noise_level)
        motion = max(motion, np.ptp(compute_crop_track(frames, "9:16", frame_rate=5), axis=0).max())
    report(f"video, motion on static scenes, noise {noise_level}", int(motion), "px")


def test_time_against_center_crop(side_by_side, report, tmp_path):
    source = write_clip(tmp_path / "clip.mp4", (1920, 1080), seconds=20)
    command = Command("crop", source, "--aspect", "9:16")
    arguments = [sys.executable, "-c", CENTER_CROP_SCRIPT, source, tmp_path / "center.mp4"]
    candidates = {
        "colorsal": command.as_candidate(tmp_path),
        "center crop": (subprocess.check_call, [arguments], None),
    }
    times = side_by_side(candidates, rounds=2, warm_up=False)
    report("video, 1080p, against a center crop", times["colorsal"] / times["center crop"], "×")
    assert len(decode_frames(command.output_directory / "clip.mp4")) == 20 * clips.FRAME_RATE


def test_memory_at_ten_times_the_length(report, tmp_path):
    megabytes = []
    for seconds in (6, 60):
        source = write_clip(tmp_path / f"{seconds}.mp4", (640, 360), seconds)
        command = Command("crop", source, "--aspect", "9:16")
        command(tmp_path)
        megabytes.append(command.peak_megabytes)
    detail = "{:.0f} and {:.0f} MB".format(*megabytes)
    report("video, peak memory at 10× the length", megabytes[1] / megabytes[0], "×", detail)
