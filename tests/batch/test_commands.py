"""The map, cut and crop commands on files and directories."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import colorsal
from colorsal._batch import operations
from colorsal._batch.input_index import InputIndex
from colorsal._editing.cropping import CropConstraints
from colorsal._editing.thumbnails import OutputSize
from colorsal._image import validation
from colorsal.data import SAMPLE_PHOTO
from colorsal.priors import ColorPrior
from tests.batch.support import NOT_FOUND, WINDOWS, create_symlink
from tests.support import (
    INPUTS,
    load_sample,
    make_blobs,
    read_directory,
    read_pixels,
    write_image,
    write_images,
)


def list_outputs(directory="out"):
    return sorted(read_directory(directory))


def test_map_forwards_method_options(cli):
    assert cli("map", SAMPLE_PHOTO, "-o", "out", "--method", "hc", "--max-side", "0")[0] == 0
    expected = validation.convert_to_uint8(colorsal.saliency(SAMPLE_PHOTO, "hc", max_side=None))
    np.testing.assert_array_equal(read_pixels("out/coffee.png", "L"), expected)


def test_overlay_brightness_correlates_with_the_map(cli):
    assert cli("map", SAMPLE_PHOTO, "-o", "out", "--overlay")[0] == 0
    heat = (read_pixels("out/coffee.png") - 0.4 * read_pixels(SAMPLE_PHOTO)).sum(-1)
    assert np.corrcoef(heat.ravel(), colorsal.saliency(SAMPLE_PHOTO).ravel())[0, 1] > 0.95


def test_outputs_mirror_the_input_tree_with_unique_names(cli):
    write_images(
        "in/a.jpg", "in/A.png", "in/b.v2.JPG", "in/deep/é c.png", "in/.hidden.jpg", "d.bmp"
    )
    Path("in/notes.txt").write_text("not an image")
    assert cli("map", "in", "d.bmp", "d.bmp", "-o", "out")[0] == 0
    assert list_outputs() == ["A.png.png", "a.jpg.png", "b.v2.png", "d.png", "deep/é c.png"]


def test_output_directory_inside_the_input_is_not_scanned(cli):
    write_images("in/a.jpg")
    for _ in range(2):
        assert cli("map", "in", "-o", "in/maps")[0] == 0
    assert list_outputs("in") == ["a.jpg", "maps/a.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in/a.png", "-o", "in"], "is an input"),
        (["in", "-o", "in"], "is an input directory"),
        (["other/a.png", "-o", "in"], "was not written by colorsal"),
        (["in", "other", "-o", "out"], "have the same output path"),
        (["missing.jpg", "-o", "out"], f"missing.jpg: {NOT_FOUND}"),
        (["in", "-o", "out", "--method", "best"], "unknown method 'best'"),
        (["in", "-o", "in/a.png"], "in/a.png"),
    ],
)
def test_errors_are_one_line_and_preserve_inputs(cli, arguments, message):
    write_images("in/a.png", "other/a.png")
    before = Path("in/a.png").read_bytes()
    code, _, errors = cli("map", *arguments)
    assert code == 1
    assert message in errors
    assert errors.count("\n") == 1
    assert Path("in/a.png").read_bytes() == before


@pytest.mark.skipif(WINDOWS, reason="Windows has no control characters in names")
def test_corrupt_image_does_not_stop_other_tasks(cli):
    write_images("in/a.jpg", "in/c.jpg")
    Path("in/b\x1b[2J.jpg").write_text("not an image")
    code, _, errors = cli("map", "in", "-o", "out")
    assert code == 1
    assert "in/b\\x1b[2J.jpg: not an image" in errors
    assert list_outputs() == ["a.png", "c.png"]


@given(
    st.sets(
        st.builds(
            "{}{}.{}".format,
            st.sampled_from(["a", "A", "é", "e\u0301"]),
            st.sampled_from(["", ".png", ".jpg", ".jpg~2"]),
            st.sampled_from(["jpg", "JPG", "png"]),
        ),
        min_size=1,
    )
)
def test_output_names_are_unique(tmp_path_factory, names):
    directory = tmp_path_factory.mktemp("in")
    for name in names:
        (directory / name).touch()
    index = InputIndex([directory], None)
    entries = list(index)
    index.close()
    folded = {entry.name.casefold().replace("e\u0301", "é") for entry in entries}
    assert len(folded) == len(list(directory.iterdir()))
    assert not {entry.previous_name for entry in entries} & {entry.name for entry in entries}


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not valid UTF-8")
def test_working_directory_and_special_files(cli):
    non_utf8_name = os.fsdecode(b"\xff.jpg")
    write_images("deep/a.jpg", non_utf8_name)
    create_symlink("loop.jpg", "loop.jpg")
    os.mkfifo("pipe.jpg")
    code, _, errors = cli("map", ".", "missing.jpg", "-o", "out")
    assert (code, errors.count("colorsal: ")) == (1, 3)
    assert list_outputs() == ["deep/a.png", non_utf8_name.replace("jpg", "png")]


def test_output_used_as_input_is_not_overwritten(cli):
    write_images("in/a.jpg")
    cli("map", "in", "-o", "out")
    before = read_directory("out")
    Path("links").mkdir()
    create_symlink("links/a.png", "../out/a.png")
    for input_path in ("out/a.png", "links"):
        assert "is an input" in cli("cut", input_path, "-o", "out")[2]
    assert read_directory("out") == before


COMMANDS = [["map"], ["cut"], ["crop"], ["crop", "--json"]]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_rerun_writes_only_stale_outputs(cli, command):
    def rerun_command(*options):
        summary = cli(*command, "in", "-o", "out", *options)[2].splitlines()[-1]
        shutil.rmtree("fresh", ignore_errors=True)
        cli(*command, "in", "-o", "fresh", *options)
        assert read_directory("out") == read_directory("fresh")
        return summary.removeprefix("out: ")

    write_images("in/a.bmp", "in/b.bmp", "in/c.bmp")
    assert rerun_command() == "3 written"
    assert rerun_command() == "3 up to date"
    before = Path("in/a.bmp").stat()
    write_images("in/a.bmp", seed=9)
    os.utime("in/a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rerun_command() == "1 written, 2 up to date"
    assert rerun_command("--method", "rncw:k=5") == "3 written"
    for weights in ((1, 1, 1), (1, 0, 0)):
        ColorPrior(weights, {}).save("prior.json")
        assert rerun_command("--method", "rncw", "--prior", "prior.json") == "3 written"
    assert rerun_command() == "3 written"
    write_images("in/c.png")
    rerun_command()
    before = read_directory("out")
    Path("in/b.bmp").write_text("damaged")
    failure, *_, summary = cli(*command, "in", "-o", "out")[2].splitlines()
    assert summary == "out: 3 up to date, 1 failed"
    assert "kept the stale output" in failure
    assert read_directory("out") == before


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[:-40],
    "zeros": lambda data: bytes(len(data)),
    "zero range": lambda data: data[:700] + bytes(1024) + data[1724:],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.avif"])
def test_output_corrupted_by_power_failure_is_rewritten(cli, name, corruption):
    write_image("a.bmp", load_sample())
    cli("crop", "a.bmp", "-o", name, "--method", "center")
    expected = Path(name).read_bytes()
    Path(name).write_bytes(CORRUPTIONS[corruption](expected))
    assert cli("crop", "a.bmp", "-o", name, "--method", "center")[0] == 0
    assert Path(name).read_bytes() == expected


def test_cut_writes_mask_or_cutout(cli):
    rgba = np.dstack([load_sample(), np.full((100, 150), 200, np.uint8)])
    write_image("a.png", rgba)
    mask = colorsal.cut("a.png")
    assert 0.05 < mask.mean() < 0.9
    cli("cut", "a.png", "-o", "out")
    np.testing.assert_array_equal(read_pixels("out/a.png", "L"), mask * 255)
    cli("cut", "a.png", "-o", "out", "--transparent")
    np.testing.assert_array_equal(read_pixels("out/a.png", "RGBA"), colorsal.cutout("a.png"))
    cli("cut", "a.png", "-o", "out", "--background", "#102030")
    assert read_pixels("out/a.png", "RGBA")[0, 0].tolist() == [16, 32, 48, 255]


def test_crop_writes_thumbnails(cli):
    write_image("a.jpg", load_sample(2400, 1600))
    cli("crop", "a.jpg", "-o", "full", "--size", "0", "--format", "png")
    left, top, right, bottom = colorsal.crop("a.jpg", 1)
    np.testing.assert_array_equal(
        read_pixels("full/a.png"), read_pixels("a.jpg")[top:bottom, left:right]
    )
    cli("crop", "a.jpg", "-o", "out", "--aspect", "1:1", "--aspect", "9 x 16")
    assert read_pixels("out/9x16/a.jpg").shape == (256, 144, 3)
    expected = Image.fromarray(read_pixels("full/a.png")).resize((256, 256))
    assert np.abs(read_pixels("out/1x1/a.jpg").astype(int) - expected).mean() < 3


def test_crop_prints_boxes_and_focal_points(cli):
    image = np.full((90, 300, 3), 200, np.uint8)
    image[31:60, 221:260] = (255, 0, 0)
    name = "a 'b'.png" if WINDOWS else 'a "b".png'
    write_image(name, image)
    code, text, _ = cli(
        "crop", name, "--json", "--aspect", "1", "--aspect", "16/9", "--method", "rncw"
    )
    assert code == 0
    assert json.loads(text) | {"stamp": ""} == {
        "format_version": 1,
        "photo": name,
        "width": 300,
        "height": 90,
        "focus": [240, 45],
        "boxes": {"1": [195, 0, 285, 90], "16:9": [140, 0, 300, 90]},
        "stamp": "",
    }


@pytest.mark.parametrize("aspect", ["0", "1:0", "-1:-1", "wide", "nan", "1:2:3", "", "inf"])
def test_invalid_aspect_is_named(cli, aspect):
    code, _, errors = cli("crop", SAMPLE_PHOTO, "--json", "--aspect", aspect)
    assert (code, errors.count("\n")) == (1, 1)
    assert "aspect" in errors
    assert repr(aspect) in errors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mine": 1}', "not written by colorsal"),
        ('{"format_version": 1, "photo": "a", "boxes": [1,,2]}\n', "not written by colorsal"),
        ('{"format_version": 2, "photo": "a"}', "needs a newer colorsal"),
    ],
)
def test_foreign_boxes_file_is_not_replaced(cli, text, message):
    Path("boxes.jsonl").write_text(text)
    assert message in cli("crop", SAMPLE_PHOTO, "--json", "-o", ".")[2]
    assert Path("boxes.jsonl").read_text() == text


def test_summary_counts_every_file(cli, monkeypatch):
    shutil.copytree(INPUTS / "mixed_folder", "in")
    for name in ("notes.txt", "raw.CR2", ".DS_Store"):
        Path("in", name).write_text("not an image")
    report = "skipped: 1 .cr2, 1 .txt, 1 hidden\nout: 6 written, 3 skipped\n"
    assert cli("map", "in", "-o", "out")[::2] == (0, report)
    monkeypatch.setattr("colorsal._util.optional_dependencies.find_spec", lambda module: None)
    code, _, errors = cli("map", "in", "-o", "other")
    assert "e.heic: pillow_heif is not installed" in errors
    assert "colorsal[heic]" in errors
    assert (code, errors.splitlines()[-1]) == (1, "other: 5 written, 1 failed, 3 skipped")


def test_outputs_are_inputs_only_when_passed_explicitly(cli):
    write_images("p/a.jpg", "p/b.jpg", "p/deep/c.jpg")
    for _ in range(2):
        cli("map", "p", "-o", "p/maps")
        summary = cli("cut", "p", "-o", "p/masks", "--transparent")[2]
    assert summary.endswith("\nskipped: 3 results of colorsal\np/masks: 3 up to date, 3 skipped\n")
    assert len(list_outputs("p")) == 10  # with confidence.jsonl
    assert cli("crop", "p/masks", "-o", "out")[2].endswith("out: 3 written, 1 skipped\n")


def test_symlink_cycles_are_scanned_once(cli):
    for name in "abcdef":
        write_images(f"in/{name}/photo.jpg")
        for other in "abcdef":
            create_symlink(f"in/{name}/to_{other}", f"../{other}")
    cli("map", "in", "-o", "out")
    assert list_outputs() == [f"{name}/photo.png" for name in "abcdef"]


@pytest.mark.parametrize("command", ["map", "cut", "crop"])
@pytest.mark.parametrize("name", ["r.png", "r.JPEG", "r.webp", "r.avif"])
def test_single_image_is_written_to_the_named_file(cli, command, name):
    write_image("a.png", load_sample())
    assert cli(command, "a.png", "-o", f"new/{name}")[::2] == (0, f"new/{name}: 1 written\n")
    assert cli(command, "a.png", "-o", f"new/{name}")[2] == f"new/{name}: 1 up to date\n"
    cli(command, "a.png", "-o", "plain", "--format", "png")
    with Image.open(f"new/{name}") as image:
        assert image.format == name[2:].upper()
    error = np.abs(read_pixels(f"new/{name}").astype(int) - read_pixels("plain/a.png"))
    assert error.mean() <= (0 if name == "r.webp" and command != "crop" else 6)


def test_quality_and_sizes(cli):
    for width, height in ((400, 267), (400, 225)):
        write_image(f"in/{height}.png", load_sample(width, height))
    cli("crop", "in", "-o", "out", "--aspect", "3:2")
    assert read_pixels("out/267.jpg").shape == read_pixels("out/225.jpg").shape == (171, 256, 3)
    cli("crop", "in", "-o", "low", "--aspect", "3:2", "--quality", "20")
    assert Path("low/267.jpg").stat().st_size < Path("out/267.jpg").stat().st_size / 2
    code, _, errors = cli("crop", "in", "-o", "exact", "--size", "250x250")
    assert (code, list_outputs("exact"), read_pixels("exact/267.jpg").shape) == (
        1,
        ["267.jpg"],
        (250, 250, 3),
    )
    assert "in/225.png: " in errors
    assert "--enlarge" in errors
    assert cli("crop", "in", "-o", "exact", "--size", "250x250", "--enlarge")[0] == 0
    boxes = cli("crop", "in/267.png", "--json", "--keep", "390,0,400,10")[1]
    assert json.loads(boxes)["boxes"] == {"1:1": [133, 0, 400, 267]}


@pytest.mark.parametrize(
    "command", ["map --overlay", "cut --transparent", "crop --size 0 --format png"]
)
def test_transparent_pixel_colors_do_not_leak_into_outputs(cli, command):
    for directory, seed in (("one", 1), ("other", 2)):
        rgba = np.dstack([load_sample(), np.full((100, 150), 255, np.uint8)])
        rgba[40:50, 60:80] = np.dstack([make_blobs(10, 20, seed), np.zeros((10, 20), np.uint8)])
        write_image(f"{directory}/a.png", rgba)
        assert cli(*command.split(), directory, "-o", f"{directory}_out")[0] == 0
    np.testing.assert_array_equal(
        read_pixels("one_out/a.png", "RGBA"), read_pixels("other_out/a.png", "RGBA")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("map --method gbvs:weights=1,2", "weights must be"),
        ("map --method center:spread=0", "spread must be between"),
        ("map --method rc:weights=1,1,2 --prior prior.json", "--prior conflicts"),
        ("map --method rc:max_side=9 --max-side 20", "max_side"),
        ("map --method learned --max-side 0", "400"),
        ("map --method subject:size=100", "multiple of 32"),
        ("map --method subject --backend cuda", "onnxruntime-gpu"),
        ("map --quality 80", "requires a lossy --format"),
        ("map --workers 2 --scheduler 127.0.0.1:1", "--workers conflicts"),
        ("cut --transparent --format jpg", "no alpha channel"),
        ("cut --background blurple", "blurple"),
        ("crop --json --size 100", "--size conflicts"),
        ("crop --json --format png", "--format conflicts"),
        ("crop --size 40x30 --aspect 1", "conflicts with --aspect"),
        ("crop --size 0 --enlarge", "--enlarge conflicts"),
        ("crop --size big", "'big'"),
        ("crop --keep 1,2", "keep"),
    ],
)
def test_invalid_options_are_rejected_before_writing(cli, arguments, message):
    write_images("in/a.jpg", "in/b.jpg")
    code, _, errors = cli(*arguments.split(), "in", "-o", "out")
    assert (code, errors.count("\n"), Path("out").exists()) == (1, 1, False)
    assert message in errors


@pytest.mark.parametrize("name_template", ["{}.jpg", "a.jpg"])
def test_index_cost_is_linear_in_the_directory_count(tmp_path, monkeypatch, name_template):
    original_connect, instruction_counts = sqlite3.connect, []

    def count_instruction():
        instruction_counts[-1] += 1

    def connect_with_counter(name):
        connection = original_connect(name)
        connection.set_progress_handler(count_instruction, 1)
        return connection

    directories = [tmp_path / str(number) for number in range(200)]
    for directory in directories:
        directory.mkdir()
        (directory / name_template.format(directory.name)).touch()
    monkeypatch.setattr(sqlite3, "connect", connect_with_counter)
    for directory_count in (50, 200):
        instruction_counts.append(0)
        with closing(InputIndex(directories[:directory_count], None)) as index:
            assert len(list(index)) == directory_count
    assert instruction_counts[1] < 4.2 * instruction_counts[0]


@pytest.mark.parametrize(
    "operation",
    [
        operations.MapOperation(overlay=False),
        operations.MaskOperation(),
        operations.CutoutOperation(background=None),
        operations.DropinOperation(),
        operations.ThumbnailOperation(aspects={}, size=OutputSize(), constraints=CropConstraints()),
        operations.BoxOperation({}, CropConstraints()),
    ],
    ids=lambda operation: type(operation).__name__,
)
def test_every_field_of_an_operation_is_hashed(operation):
    for field in fields(operation):
        values = ["changed"]
        if isinstance(nested := getattr(operation, field.name), OutputSize | CropConstraints):
            values = [replace(nested, **{inner.name: "changed"}) for inner in fields(nested)]
        for value in values:
            assert "changed" in replace(operation, **{field.name: value}).format_settings()
