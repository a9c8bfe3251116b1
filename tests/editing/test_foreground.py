"""Graphics, plain backgrounds, small subjects, specks and confidence."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

import colorsal
from colorsal._editing import foreground, keying
from tests.support import (
    compute_iou,
    generate_small_images,
    get_shared_path,
    load_sample,
    make_noise,
    read_pixels,
    write_image,
    write_images,
)

INPUTS = Path(__file__).with_name("inputs")


@pytest.mark.parametrize("encoding", ["as stored", "JPEG", "enlarged"])
@pytest.mark.parametrize(
    ("name", "min_iou"),
    [("logo_with_text", 0.95), ("signature", 0.8), ("cartoon_white_parts", 0.95)],
)
def test_graphics_are_keyed(name, min_iou, encoding):
    source, truth = Image.open(INPUTS / f"{name}.png"), Image.open(INPUTS / f"{name}_mask.png")
    source.load(), truth.load()
    if encoding == "enlarged":
        source, truth = (
            image.resize((4 * image.width, 4 * image.height)) for image in (source, truth)
        )
    if encoding == "JPEG":
        source.save(source := io.BytesIO(), "JPEG", quality=85)
    analysis, truth = colorsal.analyze_image(source), np.asarray(truth.convert("L")) > 127
    assert compute_iou(analysis.get_mask(), truth) >= min_iou
    assert compute_iou(np.asarray(analysis.render_cutout())[..., 3] > 127, truth) >= min_iou
    assert analysis.confidence > 0.8


def test_a_green_screen_leaves_no_green_edge():
    red, green, blue, alpha = np.asarray(colorsal.cutout(INPUTS / "green_screen.jpg"), int).T
    assert (green - np.maximum(red, blue))[alpha > 0].max() <= 12
    assert (
        compute_iou(alpha.T > 127, read_pixels(INPUTS / "green_screen_mask.png", "L") > 127) > 0.99
    )


def test_a_green_subject_on_a_green_screen_keeps_its_color():
    image = Image.new("RGB", (300, 300), (0, 177, 64))
    ImageDraw.Draw(image).ellipse((70, 70, 230, 230), (150, 220, 90))
    cutout = np.asarray(colorsal.cutout(image), int)
    assert np.abs(cutout[cutout[..., 3] == 255] - (150, 220, 90, 255)).max() <= 12


@pytest.mark.parametrize(
    ("name", "left", "top"), [("transparent_border", 1, 1), ("transparent_padding", 0, 50)]
)
def test_transparent_padding_does_not_make_a_cut_out(name, left, top):
    mask = colorsal.cut(INPUTS / f"{name}.png")
    expected = np.zeros_like(mask)
    expected[top : top + 200, left : left + 300] = colorsal.cut(
        INPUTS / "transparent_border_reference.png"
    )
    np.testing.assert_array_equal(mask, expected)


def test_a_rectangular_cut_out_is_left_as_it_is():
    rgba = np.pad(
        np.dstack([load_sample(), np.full((100, 150), 255, np.uint8)]), [(30, 30)] * 2 + [(0, 0)]
    )
    np.testing.assert_array_equal(colorsal.cutout(rgba), rgba)


def test_a_cable_is_restored_and_a_shadow_is_not():
    rgb = np.full((200, 300, 3), 255, np.uint8)
    y, x = np.indices((200, 300))
    rgb -= (150 * np.exp(-((x - 100) ** 2 / 3000 + (y - 150) ** 2 / 150)))[..., None].astype(
        np.uint8
    )
    rgb[50:150, 50:150], rgb[80:82, 150:280] = make_noise(100, 100) // 2, 20
    predicted = np.zeros((200, 300), np.float32)
    predicted[50:150, 50:150] = 1
    key = keying.find_key(rgb)
    assert (key.is_graphic, key.is_isolated) == (False, True)
    expected = predicted.copy()
    expected[80:82, 150:280] = 1
    np.testing.assert_array_equal(keying.restore_thin_parts(rgb, key, predicted), expected)


def test_a_small_subject_gets_a_second_pass():
    background = Image.fromarray(make_noise(800, 1200) // 3 + 80)
    truth = Image.new("1", background.size)
    corners = [
        (
            700 + (90 if i % 2 else 45) * np.cos(i * np.pi / 7),
            300 + (90 if i % 2 else 45) * np.sin(i * np.pi / 7),
        )
        for i in range(14)
    ]
    ImageDraw.Draw(truth).polygon(corners, 1)
    background.paste((220, 40, 30), mask=truth)
    first_pass = colorsal.saliency(background, "subject") > 0.5
    iou = compute_iou(colorsal.cut(background, method="subject"), np.asarray(truth))
    assert iou > max(compute_iou(first_pass, np.asarray(truth)) + 0.02, 0.93)


def test_uncertain_specks_go_and_certain_small_objects_stay():
    expected = np.zeros((60, 90), np.float32)
    expected[5:45, 5:45], expected[45:47, 5:45], expected[50:53, 80:83] = 0.99, 0.4, 0.99
    probabilities = expected.copy()
    probabilities[5:12, 60:67], probabilities[30:35, 60:65] = 0.7, 0.45
    np.testing.assert_array_equal(foreground.remove_specks(probabilities), expected)


@given(generate_small_images(), st.integers(1, 9))
def test_the_max_filter_matches_scipy(image, radius):
    expected = ndimage.maximum_filter(image[..., 0], 2 * radius + 1, mode="nearest")
    np.testing.assert_array_equal(keying._apply_max_filter(image[..., 0], radius), expected)


@given(generate_small_images(), st.sampled_from(["subject", "rncw", "center"]))
def test_confidence_is_0_exactly_for_an_empty_mask(image, method):
    analysis = colorsal.analyze_image(image, method)
    assert 0 <= analysis.confidence < 1
    assert (analysis.confidence > 0) == analysis.get_mask().any()


def test_confidence_is_calibrated_and_ranks_masks():
    confidences, ious = [], []
    for path in sorted(get_shared_path("data/ECSSD/images").glob("*.jpg"))[::2]:
        analysis = colorsal.analyze_image(path, "subject")
        truth = read_pixels(path.parents[1] / f"masks/{path.stem}.png", "L") > 128
        (
            confidences.append(analysis.confidence),
            ious.append(compute_iou(analysis.get_mask(), truth)),
        )
    assert np.mean(confidences) == pytest.approx(np.mean(ious), abs=0.03)
    assert np.corrcoef(confidences, ious)[0, 1] > 0.6


def test_a_background_image_covers_the_result(cli):
    write_image(
        "backdrop.png",
        np.repeat(np.uint8([[[0, 0, 0], [9, 9, 200], [0, 0, 0]]]), 900, 1).repeat(400, 0),
    )
    source = INPUTS / "logo_with_text.png"
    expected = colorsal.cutout(source, background=(9, 9, 200))
    expected.save("result.jpg")
    for background in (
        "backdrop.png",
        Path("backdrop.png").read_bytes(),
        read_pixels("backdrop.png"),
    ):
        np.testing.assert_array_equal(colorsal.cutout(source, background=background), expected)
    arguments = "cut", source, "-o", "out.png", "--background", "backdrop.png"
    assert cli(*arguments)[0] == 0
    np.testing.assert_array_equal(read_pixels("out.png"), expected)
    write_image("backdrop.png", make_noise(9, 9))
    assert cli(*arguments)[2] == "out.png: 1 written\n"


def test_a_run_records_confidences_and_names_an_image_without_a_subject(cli):
    write_images("in/a.png", "in/b.png")
    Path("in/sky.jpg").write_bytes((INPUTS / "no_subject.jpg").read_bytes())
    expected = {
        f"in/{n}.png": round(colorsal.analyze_image(f"in/{n}.png").confidence, 3) for n in "ab"
    }
    for status in ("written", "up to date", "up to date"):
        code, _, stderr = cli(
            "cut", "in", "-o", "out", "--background", "white", "--review", "r.png"
        )
        failure, lowest, summary = stderr.splitlines()
        assert (code, failure) == (1, "colorsal: in/sky.jpg: no subject was found")
        assert lowest.startswith(f"least confident: {min(expected, key=expected.get)} (0.")
        assert summary == f"out: 2 {status}, 1 failed"
        records = map(json.loads, Path("out/confidence.jsonl").read_text().splitlines())
        assert {Path(r["photo"]).as_posix(): r["confidence"] for r in records} == expected
        assert not Path("out/sky.png").exists()
        assert (read_pixels("r.png") == (255, 0, 255)).all(2).any()
        if status != "written":
            Path("out/confidence.jsonl").unlink()  # the next run restores it
