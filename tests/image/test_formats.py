"""Every input format through every function, and through every command that reads images."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import colorsal
from colorsal._image import decoding, reading
from tests.image.support import encode_image
from tests.support import compute_iou, make_blobs, read_pixels, write_image, write_small_vgg

FORMATS_BY_SUFFIX = {"jpg": "JPEG", "tif": "TIFF", "heic": "HEIF"} | {
    suffix: suffix.upper() for suffix in ("mpo", "png", "webp", "avif", "bmp", "gif", "jxl")
}
MASK = np.zeros((48, 64), bool)
MASK[12:36, 16:48] = True
RGB = np.where(MASK[..., None], np.uint8([230, 30, 30]), make_blobs(48, 64, 1) // 8 + 100)


@cache
def encode_sample(suffix):
    options = {"append_images": [Image.fromarray(255 - RGB)]} if suffix == "mpo" else {}
    return encode_image(RGB, FORMATS_BY_SUFFIX[suffix], **options)


def write_dataset(directory, as_png):
    """Write the sample in each format, or with `as_png`, PNG copies of the decoded files."""
    for suffix in FORMATS_BY_SUFFIX:
        write_image(directory / f"masks/{suffix}.png", MASK)
        data = encode_sample(suffix)
        (directory / "images").mkdir(exist_ok=True)
        if as_png:
            write_image(directory / f"images/{suffix}.png", reading.load_rgb(data))
        else:
            (directory / f"images/{suffix}.{suffix}").write_bytes(data)
    rows = (f"{suffix},{20 + index},20" for index, suffix in enumerate(FORMATS_BY_SUFFIX))
    (directory.parent / "fixations.csv").write_text("\n".join(["image,x,y", *rows]))


def test_every_supported_format_is_covered():
    covered = {name.replace("HEIF", "HEIC") for name in FORMATS_BY_SUFFIX.values()}
    assert covered == {*decoding._SIGNATURES, "MPO"}


@pytest.mark.parametrize("suffix", FORMATS_BY_SUFFIX)
def test_functions_match_the_decoded_array(tmp_path, suffix):
    def compute_results(source):
        analysis = colorsal.analyze_image(source, method="hc")
        return [
            colorsal.cut(source, method="hc"),
            colorsal.saliency(source),
            colorsal.cutout(source, method="hc"),
            colorsal.cutout(source, MASK, background="white"),
            colorsal.crop(source, "1:1", method="hc"),
            colorsal.crop(source, "1:1", MASK),
            colorsal.thumbnail(source, (20, 10), method="hc"),
            analysis.render_cutout(),
            analysis.render_thumbnail((20, 10)),
        ]

    (path := tmp_path / f"a.{suffix}").write_bytes(encode_sample(suffix))
    rgb = reading.load_rgb(path)
    assert np.abs(rgb.astype(int) - RGB).mean() < 6
    expected_results = compute_results(rgb)
    assert compute_iou(expected_results[0], MASK) > 0.85
    for actual, expected in zip(compute_results(path), expected_results, strict=True):
        np.testing.assert_array_equal(actual, expected)
        if isinstance(actual, Image.Image):
            assert type(actual) is Image.Image
            assert encode_image(actual, "TIFF")


@pytest.mark.parametrize(
    "command",
    [
        "map data/images --method hc",
        "map data/images --method hc --overlay",
        "cut data/images --method hc",
        "cut data/images --method hc --transparent",
        "cut data/images --method hc --background white",
        "crop data/images --method hc --aspect 1:1 --size 20",
        "gaze data/images --fixations fixations.csv",
        "study twins data/images",
    ],
)
def test_commands_write_the_same_images_as_for_png_copies(cli, monkeypatch, tmp_path, command):
    def run_command(as_png):
        write_dataset(tmp_path / f"{as_png}/data", as_png)
        monkeypatch.chdir(tmp_path / f"{as_png}")
        code, _, errors = cli(*command.split(), "-o", "out")
        assert code == 0, errors
        paths = (path for path in Path("out").rglob("*") if reading.has_image_suffix(path.name))
        return {path: read_pixels(path, "RGBA").tobytes() for path in paths}

    outputs = run_command(as_png=False)
    assert len(outputs) >= len(FORMATS_BY_SUFFIX)
    assert outputs == run_command(as_png=True)


@pytest.mark.parametrize(
    ("command", "output_name"),
    [
        ("evaluate data --method hc", "per_image.csv"),
        ("study features data/images --fixations fixations.csv", "per_image.csv"),
        ("study color data/images --fixations fixations.csv --stand-in center", "colors.csv"),
        ("train data --model learned --epochs 1", "loss.csv"),
    ],
)
def test_dataset_commands_read_every_format(cli, tmp_path, command, output_name):
    if command.startswith("train"):
        pytest.importorskip("torch")
    write_dataset(tmp_path / "data", as_png=False)
    code, _, errors = cli(*command.split(), "-o", "out")
    assert code == 0, errors
    rows = Path("out", output_name).read_text().splitlines()[1:]
    assert rows
    if output_name == "per_image.csv":
        assert {row.split(",")[0] for row in rows} == set(FORMATS_BY_SUFFIX)


@pytest.mark.parametrize("suffix", FORMATS_BY_SUFFIX)
def test_demo_reads_every_format(cli, suffix):
    Path(f"a.{suffix}").write_bytes(encode_sample(suffix))
    assert cli("demo", f"a.{suffix}")[0] == 0
    red, green, _ = np.moveaxis(read_pixels("out/demo.png")[:72, :72], -1, 0)
    assert np.count_nonzero((red > 200) & (green < 70)) == pytest.approx(MASK.sum(), rel=0.2)


def test_ablation_reads_every_format(cli, tmp_path):
    pytest.importorskip("torch")
    write_small_vgg(tmp_path)
    for class_name in ("first", "second"):
        Path("classes", class_name).mkdir(parents=True)
        for suffix in FORMATS_BY_SUFFIX:
            Path("classes", class_name, f"{suffix}.{suffix}").write_bytes(encode_sample(suffix))
    code, _, errors = cli("study", "ablation", "classes", "--backbone", ".", "-o", "out")
    assert code == 0, errors
    assert len(Path("out/per_image.csv").read_text().splitlines()) == 1 + 2 * len(FORMATS_BY_SUFFIX)
