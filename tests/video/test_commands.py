"""`colorsal crop`, `map` and `cut` on videos and animations."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import colorsal
from colorsal.video import compute_crop_track
from tests.support import ROOT, read_directory, write_images
from tests.video.test_animations import DURATIONS, FORMATS, read_frames, write_animation


@pytest.fixture
def video_files(cli):
    pytest.importorskip("av")
    from tests.video import video_files

    Path("in").mkdir()
    return video_files


def test_directory_with_photos_and_videos(cli, video_files):
    write_images("in/a.jpg", "in/b.mkv.jpg")
    video_files.write_video("in/a.mov", audio_codec="aac")
    video_files.write_video("in/b.mkv", video_files.make_frames(seed=1))
    Path("in/bad.mp4").write_bytes(Path("in/a.mov").read_bytes()[:900])
    Path("in/script.ts").write_text("let a = 1")
    command = "crop", "in", "-o", "out", "--aspect", "9:16", "--aspect", "1:1"
    code, _, errors = cli(*command)
    assert code == 1
    assert "in/bad.mp4: the video is truncated" in errors
    assert "out: 4 written, 1 failed, 1 skipped" in errors
    outputs = read_directory("out")
    names = "a.jpg", "a.mov", "b.mkv", "b.mkv.jpg"
    assert set(outputs) == {f"{label}/{name}" for label in ("9x16", "1x1") for name in names}
    assert video_files.read_pixels("out/9x16/a.mov").shape == (12, 72, 40, 3)
    assert video_files.read_pixels("out/1x1/b.mkv").shape == (12, 72, 72, 3)

    Path("out/1x1/a.mov").unlink()
    assert "out: 1 written, 3 up to date" in cli(*command)[2]
    assert read_directory("out") == outputs
    shutil.move("in", "moved")
    assert "out: 4 up to date" in cli("crop", "moved", *command[2:])[2]
    assert len(video_files.decode_frames("out/1x1/b.mkv")) == 12
    assert "8 results of colorsal" in cli("crop", ".", "--json", "--method", "center")[2]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_overwrite_policy(cli, video_files, name):
    source, output = video_files.write_video(Path("in", name)), Path("out", name)
    command = "crop", source, "-o", output
    output.parent.mkdir()
    shutil.copy(source, output)
    assert "was not written by colorsal" in cli(*command)[2]
    assert output.read_bytes() == source.read_bytes()
    assert cli(*command, "--overwrite")[0] == 0
    assert "1 written" in cli(*command, "--size", "48")[2]
    assert video_files.read_pixels(output).shape[1:3] == (48, 48)
    output.write_bytes(modified := output.read_bytes().replace(b"x264", b"y264"))
    assert "1 up to date" in cli(*command, "--size", "48")[2]
    assert "was modified after colorsal wrote it" in cli(*command)[2]
    assert output.read_bytes() == modified
    assert "is an input" in cli("crop", source, "-o", source, "--overwrite")[2]


def test_json_has_a_track_for_each_aspect(cli, video_files):
    frames = [*video_files.make_frames(6), *np.flip(video_files.make_frames(6, seed=1), 2).copy()]
    video_files.write_video("a.mp4", frames)
    for aspect in ("9:16", "1:1"):
        assert cli("crop", "a.mp4", "--json", "-o", "out", "--aspect", aspect)[0] == 0
    record = json.loads(Path("out/boxes.jsonl").read_text())
    assert (record["width"], record["height"], record["shot_starts"]) == (128, 72, [0, 6])
    assert record["times"] == pytest.approx(np.arange(12) * 0.04)
    assert record["focus"] == pytest.approx([108, 36], abs=12)
    for aspect in ("9:16", "1:1"):
        assert record["tracks"][aspect] == compute_crop_track("a.mp4", aspect).tolist()
        assert record["boxes"][aspect] == record["tracks"][aspect][0]
    record = json.loads(cli("crop", "a.mp4", "--json", "--keep", "40,0,90,10")[1])
    assert [box[0] for box in record["tracks"]["1:1"]] == [40] * 6 + [18] * 6


def test_format_selects_the_files_of_a_directory(cli, video_files):
    write_images("in/a.jpg")
    video_files.write_video("in/b.avi", video_files.make_frames(2))
    cases = {"": ["a.jpg", "b.mp4"], "--format webp": ["a.webp"], "--format MKV": ["b.mkv"]}
    for options, expected_names in cases.items():
        assert cli("crop", "in", "-o", "out", *options.split())[0] == 0
        assert sorted(read_directory("out")) == expected_names
        shutil.rmtree("out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("crop a.mp4 -o out --zoom", "a.mp4: zoom is not supported"),
        ("crop a.mp4 --json --avoid 0,0,9,9", "a.mp4: avoid is not supported"),
        ("crop a.gif -o out --pad white", "a.gif: pad is not supported"),
        ("crop a.mp4 -o out/a.jpg", "a.mp4: unknown video format 'jpg'"),
        ("crop a.mp4 -o out/a.avi", "unknown format 'avi'"),
        ("crop a.mp4 -o out/a.mp4 --format mkv", "--format mkv conflicts with the suffix"),
        ("crop a.gif -o out/a.mp4", "format mp4 requires a video as input, got a.gif"),
        ("crop a.mp4 -o out/a.gif", "format gif requires an animation file as input"),
        ("map a.mp4 -o out", "a.mp4: map requires a still image, got a video"),
        ("map a.gif -o out", "a.gif: map requires a still image, got an animation of 6 frames"),
        ("cut a.gif -o out", "a.gif: cut requires a still image, got an animation of 6 frames"),
    ],
)
def test_unsupported_request_is_rejected(cli, video_files, arguments, message):
    video_files.write_video("a.mp4", video_files.make_frames(1))
    write_animation("a.gif")
    code, _, errors = cli(*arguments.split())
    assert code == 1
    assert message in errors
    assert not any(read_directory("out").values())


def test_progress_bar_on_a_terminal(cli, video_files, monkeypatch):
    video_files.write_video("a.mp4")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    code, _, errors = cli("crop", "a.mp4", "-o", "out")
    assert code == 0
    assert "100%" in errors


def test_without_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    write_images("in/a.jpg")
    write_animation("in/b.gif")
    Path("in/a.mov").write_bytes(b"video")
    code, _, errors = cli("crop", "in", "-o", "out")
    assert code == 0
    assert "skipped: 1 .mov; to crop videos, run: " in errors
    assert sorted(read_directory("out")) == ["a.jpg", "b.gif"]
    code, _, errors = cli("crop", "in/a.mov", "-o", "out")
    assert code == 1
    assert "colorsal[video]" in errors
    with pytest.raises(OSError, match=r"colorsal\[video\]"):
        colorsal.video.reframe_video("in/a.mov", "out.mp4", "1:1")


def test_animations_keep_their_format_and_resume(cli):
    Path("in").mkdir()
    for file_format in FORMATS:
        write_animation(f"in/{file_format}.{file_format}", loop=2)
        write_images(f"in/still_{file_format}.{file_format}")
    command = "crop", "in", "-o", "out", "--size", "32", "--quality", "80"
    assert "out: 8 written" in cli(*command)[2]
    assert "out: 8 up to date" in cli(*command)[2]
    assert set(read_directory("out")) == {
        name for f in FORMATS for name in (f"{f}.{f}", f"still_{f}.jpg")
    }
    for file_format in FORMATS:
        frames, durations = read_frames(f"out/{file_format}.{file_format}")
        assert (frames[0].shape, durations) == ((32, 32, 4), DURATIONS)
    assert "out: 8 written" in cli(*command, "--aspect", "3:4")[2]
    assert len(json.loads(cli("crop", "in/gif.gif", "--json")[1])["tracks"]["1:1"]) == 6


def test_animation_in_another_format(cli):
    write_animation("a.gif")
    assert cli("crop", "a.gif", "-o", "a.webp")[0] == 0
    assert read_frames("a.webp")[1] == DURATIONS
    code, _, errors = cli("crop", "a.gif", "-o", "a.jpg")
    assert code == 0
    assert "a.gif: format jpg holds only the first of 6 frames" in errors
    with Image.open("a.jpg") as image:
        assert image.size == (64, 64)


def test_how_to_examples_run(cli, video_files):
    """tests/test_docs.py skips these blocks, since they need PyAV."""
    video_files.write_video("clip.mp4", video_files.make_frames(2))
    write_animation("loop.gif")
    page = (ROOT / "docs" / "how-to" / "video.md").read_text("utf-8")
    for language, block in re.findall(r"```(bash|py)\n(.*?)```", page, re.DOTALL):
        if language == "py":
            exec(block, {})
            continue
        for line in block.splitlines():
            assert cli(*shlex.split(line, comments=True)[1:])[0] == 0
    assert len(Path("track.txt").read_text().splitlines()) == 2
