"""The overwrite policy of batch runs, and outputs stored by earlier releases."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from colorsal._batch import jobs, operations
from colorsal._cli import app
from colorsal._outputs import manifest, stamps
from tests.batch.support import NOT_FOUND, create_symlink
from tests.support import make_blobs, read_directory, read_pixels, write_image, write_images

RELEASE_0_1_0 = Path(__file__).with_name("release-0.1.0")
# Written by that release. Only the absolute paths in the manifests were replaced.
RELEASE_0_2_0 = Path(__file__).with_name("release-0.2.0")


def list_box_images(directory="out"):
    lines = Path(directory, "boxes.jsonl").read_text().splitlines()
    return [json.loads(line)["photo"].replace(os.sep, "/") for line in lines]


def has_xattr_support():
    try:
        os.setxattr(".", "user.test", b"")
    except OSError, AttributeError:
        return False
    return True


@pytest.mark.parametrize(
    ("first", "second"),
    [("crop one", "crop other"), ("map one", "cut one"), ("cut one", "map other")],
)
def test_output_of_another_image_or_command_is_rejected(cli, first, second):
    write_images("one/IMG_1.jpg", "other/IMG_1.jpg")
    cli(*first.split(), "-o", "out")
    before = read_directory("out")
    code, _, errors = cli(*second.split(), "-o", "out")
    assert (code, read_directory("out")) == (1, before)
    assert "out/IMG_1." in errors
    assert "`{} {}/IMG_1.jpg` would replace".format(*second.split()) in errors
    assert ("of `{} one/IMG_1.jpg`".format(*first.split()) in errors) == has_xattr_support()
    assert cli(*second.split(), "-o", "out", "--overwrite")[0] == 0
    assert read_directory("out") != before


def test_output_contains_no_directory_name(cli):
    write_images("secret_client/a.jpg")
    cli("crop", "secret_client", "-o", "out")
    assert b"secret" not in Path("out/a.jpg").read_bytes()


def test_overwrite_replaces_a_foreign_file_but_no_input_or_link(cli):
    write_images("in/a.jpg", "in/b.jpg", "in/c.jpg", "out/a.png")
    create_symlink("out/b.png", "nowhere")
    cli("cut", "in/c.jpg", "-o", "out")
    before = read_directory("out")
    arguments = "map", "in/a.jpg", "in/b.jpg", "out/c.png", "-o", "out"
    assert "out/a.png was not written by colorsal" in cli(*arguments)[2]
    assert read_directory("out") == before
    errors = cli(*arguments, "--overwrite")[2]
    assert (errors.count("not a regular file"), errors.count("is an input")) == (1, 1)
    assert stamps.read_stamp(Path("out/a.png")).integrity == "valid"
    assert read_directory("out")["c.png"] == before["c.png"]
    assert Path("out/b.png").is_symlink()


@pytest.mark.parametrize("name", ["b.png", "b.jpg", "b.webp", "b.avif"])
def test_retouched_output_is_kept(cli, name):
    write_images("a.png")
    arguments = "cut", "a.png", "-o", name, "--method"
    cli(*arguments, "hc")
    with Image.open(name) as image:
        options = {key: image.info[key] for key in ("comment", "xmp") if key in image.info}
        png_text = PngImagePlugin.PngInfo()
        png_text.add_text("Software", image.info.get("Software", ""))
        retouched = image.rotate(180)
    retouched.paste(0, (0, 0, 60, 20))
    # Padded EXIF data and uncompressed black rows both contain a sector of zeros.
    exif = Image.Exif()
    exif[0xEA1C] = bytes(2060)
    retouched.save(name, exif=exif, pnginfo=png_text, compress_level=0, **options)
    assert stamps.read_stamp(Path(name)).integrity == "modified"
    before = Path(name).read_bytes()
    assert cli(*arguments, "hc")[2].endswith(f"{name}: 1 up to date\n")
    assert cli(*arguments, "hc", "--overwrite")[2].endswith(f"{name}: 1 up to date\n")
    assert f"{name} was modified after" in cli(*arguments, "lc")[2]
    assert Path(name).read_bytes() == before
    assert cli(*arguments, "lc", "--overwrite")[2].endswith(f"{name}: 1 written\n")


@pytest.mark.parametrize("name", ["b.png", "b.jpg", "b.webp", "b.avif"])
def test_truncated_file_that_differs_from_the_output_is_rejected(cli, name):
    write_images("a.png")
    cli("map", "a.png", "-o", name)
    Path(name).write_bytes(data := Path(name).read_bytes()[:-30] + b"edit")
    code, _, errors = cli("map", "a.png", "-o", name)
    assert (code, "--overwrite" in errors, Path(name).read_bytes()) == (1, True, data)


def test_file_written_while_the_task_runs_is_kept(cli, monkeypatch):
    def write_file_and_render(operation, analysis):
        Path("b.png").write_text("user data")
        return [make_blobs(4, 4)]

    write_images("a.png")
    monkeypatch.setattr(operations.MapOperation, "render_images", write_file_and_render)
    assert "b.png was not written by colorsal" in cli("map", "a.png", "-o", "b.png")[2]
    assert Path("b.png").read_text() == "user data"


def test_boxes_of_other_aspects_are_kept_and_updated(cli):
    def run_crop(*options, directory="out"):
        assert cli("crop", "in", "--json", "--method", "hc", "-o", directory, *options)[0] == 0
        return json.loads(Path(directory, "boxes.jsonl").read_text())["boxes"]

    write_images("in/a.png")
    square = run_crop("--aspect", "1:1", "--keep", "0,0,5,5")
    wide = run_crop("--aspect", "16:9", directory="wide")
    assert run_crop("--aspect", "16:9") == square | wide
    assert cli("crop", "in", "--json", "--method", "hc", "-o", "out", "--aspect", "16:9")[2] == (
        "out: 1 up to date\n"
    )
    write_image("in/a.png", make_blobs(90, 50))
    expected = run_crop("--aspect", "1:1", "--aspect", "16:9", directory="fresh")
    assert run_crop("--aspect", "16:9") == expected


def test_modified_box_record_is_kept(cli):
    write_images("in/a.png")
    arguments = "crop", "in", "--json", "-o", "out", "--method"
    cli(*arguments, "hc")
    path = Path("out/boxes.jsonl")
    text = json.dumps(json.loads(path.read_text()) | {"boxes": {"1:1": [1, 1, 9, 9]}}) + "\n"
    path.write_text(text)
    assert cli(*arguments, "hc")[2] == "out: 1 up to date\n"
    assert "in/a.png in boxes.jsonl was modified" in cli(*arguments, "lc")[2]
    assert path.read_text() == text
    assert cli(*arguments, "lc", "--overwrite")[0] == 0
    cli("crop", "in", "--json", "-o", "fresh", "--method", "lc")
    assert read_directory("out") == read_directory("fresh")


@pytest.mark.parametrize("name", ["boxes.jsonl", ".boxes.jsonl.journal", "a.png"])
def test_failed_stat_of_an_output_is_an_error(cli, monkeypatch, name):
    def stat_or_fail(path, original_stat=os.stat, **options):
        if str(path) == str(Path("out", name)):
            raise OSError(errno.ESTALE, "Stale file handle", str(path))
        return original_stat(path, **options)

    write_images("a.png", "other/a.png")
    command = ["map"] if name == "a.png" else ["crop", "--json"]
    cli(*command, "a.png", "-o", "out", "--method", "center")
    before = read_directory("out")
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat_or_fail)
        code, _, errors = cli(*command, "other", "-o", "out", "--method", "center")
    assert (code, read_directory("out")) == (1, before)
    assert f"out/{name}: Stale file handle" in errors


@pytest.mark.parametrize("command", ["map", "crop --json"])
def test_input_can_move_and_then_change(cli, command):
    write_images("old/a.png")
    cli(*command.split(), "old", "-o", "out")
    Path("old").rename("new")
    assert cli(*command.split(), "new", "-o", "out")[0] == 0
    write_images("new/a.png", seed=5)
    assert cli(*command.split(), "new", "-o", "out")[2] == "out: 1 written\n"
    cli(*command.split(), "new", "-o", "fresh")
    assert read_directory("out") == read_directory("fresh")


def test_inputs_and_outputs_can_move_together(cli):
    write_images("old/in/a.png")
    cli("map", "old/in", "-o", "old/out")
    Path("old").rename("new")
    write_images("new/in/a.png", seed=5)
    assert cli("map", "new/in", "-o", "new/out")[2] == "new/out: 1 written\n"


def test_output_of_an_unmounted_input_is_kept(cli):
    write_images("disk/a.jpg", "in/b.jpg")
    create_symlink("in/a.jpg", "../disk/a.jpg")
    cli("map", "in", "-o", "out")
    before = read_directory("out")
    Path("disk").rename("away")
    code, _, errors = cli("map", "in", "-o", "out")
    assert (code, read_directory("out")) == (1, before)
    assert f"{NOT_FOUND}; kept the stale output (out/a.png)" in errors


def test_concurrent_runs_keep_all_box_records(cli):
    months = [f"month{index}" for index in range(6)]
    for index, month in enumerate(months):
        write_images(f"{month}/a.png", f"{month}/b.png", seed=index)
    cli("crop", months[0], "--json", "-o", "out")

    def run_crop(month):
        app(["crop", month, "--json", "-o", "out"], standalone_mode=False)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(run_crop, months[1:]))
    assert list_box_images() == [f"{month}/{name}.png" for month in months for name in "ab"]
    assert list(read_directory("out")) == ["boxes.jsonl"]
    cli("crop", Path(months[0]).absolute(), "--json", "-o", "out")
    assert len(list_box_images()) == 12


def test_box_record_with_the_same_relative_path_is_rejected(cli, monkeypatch):
    write_images("one/a.png", "other/a.png")
    monkeypatch.chdir("one")
    cli("crop", "a.png", "--json", "-o", "../out")
    before = read_directory("../out")
    monkeypatch.chdir("../other")
    assert "another image" in cli("crop", "a.png", "--json", "-o", "../out")[2]
    assert read_directory("../out") == before


@pytest.mark.parametrize("corruption", [lambda data: bytes(len(data)), lambda data: data[:-30]])
def test_corrupt_boxes_file_is_repaired(cli, corruption):
    write_images("in/a.png", "in/b.png")
    cli("crop", "in", "--json", "-o", "out")
    expected = read_directory("out")
    Path("out/boxes.jsonl").write_bytes(corruption(expected["boxes.jsonl"]))
    assert cli("crop", "in", "--json", "-o", "out")[0] == 0
    assert read_directory("out") == expected


RELEASE_0_1_0_COMMANDS = [
    "map Imgs -o maps",
    "cut Imgs -o masks --method hc",
    "crop Imgs -o thumbs --aspect 16:9 --aspect 1",
    "crop Imgs --json -o boxes",
    "dropin .",
]


@pytest.mark.parametrize("command", RELEASE_0_1_0_COMMANDS)
def test_directory_of_release_0_1_0_resumes(cli, command):
    shutil.copytree(RELEASE_0_1_0, ".", dirs_exist_ok=True)
    write_images("Imgs/b.jpg", seed=7)
    before = set(read_directory("."))
    assert cli(*command.split())[2].endswith(": 3 written\n")
    assert cli(*command.split())[2].endswith(": 3 up to date\n")
    assert {n for n in read_directory(".") if not n.endswith("confidence.jsonl")} == before


def test_outputs_of_release_0_1_0_are_not_replaced_by_other_images(cli):
    shutil.copytree(RELEASE_0_1_0, ".", dirs_exist_ok=True)
    write_images("other/a.jpg", "other/z.jpg", seed=7)
    before = read_pixels("maps/a.png")
    cli("map", "other", "-o", "maps")
    assert cli("map", "other", "-o", "maps")[0] == cli("cut", "Imgs", "-o", "maps")[0] == 1
    assert (read_pixels("maps/a.png") == before).all()
    cli("crop", "other", "--json", "-o", "boxes")
    assert list_box_images("boxes") == [
        "Imgs/a.jpg",
        "Imgs/b.jpg",
        "Imgs/c.jpg",
        "other/a.jpg",
        "other/z.jpg",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "map Imgs -o maps --method hc",
        "cut Imgs -o masks --method hc --format webp",
        "cut Imgs -o cutouts --method hc --background white --format avif",
        "crop Imgs -o thumbs --method hc --aspect 16:9 --aspect 1 --keep 1,1,5,5",
        "crop Imgs --json -o boxes --method hc",
        "dropin .",
    ],
)
def test_batch_directory_of_release_0_2_0_resumes(cli, monkeypatch, command):
    shutil.copytree(RELEASE_0_2_0, ".", dirs_exist_ok=True)
    before = set(read_directory("."))
    monkeypatch.setattr(jobs, "VERSION", "0.2.0")  # so the hashed settings must be identical
    assert cli(*command.split())[2].endswith(": 2 up to date\n")
    monkeypatch.setattr(jobs, "VERSION", "99.0.0")
    assert cli(*command.split())[2].endswith(": 2 written\n")
    assert {n for n in read_directory(".") if not n.endswith("confidence.jsonl")} == before


def test_stamps_of_release_0_2_0_are_valid():
    for directory in ("maps", "masks", "cutouts", "thumbs/1", "Saliency"):
        paths = list((RELEASE_0_2_0 / directory).iterdir())
        assert {stamps.read_stamp(path).integrity for path in paths} == {"valid"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate dataset --method center --workers 1 -o evaluation", "table.tex"),
        ("study twins Imgs --observers 2 -o twins", "viewing_list.csv"),
    ],
)
def test_manifest_of_release_0_2_0_allows_a_rerun(cli, command, name):
    shutil.copytree(RELEASE_0_2_0, ".", dirs_exist_ok=True)
    directory = Path(command.split()[-1])
    assert name in manifest.read_manifest(directory)
    assert cli(*command.split())[0] == 0
