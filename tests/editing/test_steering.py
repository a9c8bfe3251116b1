"""The options keep, avoid, zoom and pad."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import colorsal
from colorsal._editing import boxes
from tests.support import load_sample, make_blobs, read_pixels


def draw_disk(size, box):
    image = Image.new("RGB", size, (225, 230, 235))
    ImageDraw.Draw(image).ellipse(box, (200, 30, 30))
    return image


@st.composite
def generate_boxes(draw):
    left, top = draw(st.integers(0, 29)), draw(st.integers(0, 19))
    return (
        left,
        top,
        min(left + draw(st.integers(1, 9)), 30),
        min(top + draw(st.integers(1, 9)), 20),
    )


@settings(max_examples=150)
@given(
    st.lists(generate_boxes(), max_size=2),
    st.lists(generate_boxes(), max_size=3),
    st.sampled_from([0.5, 1, 2]),
    st.booleans(),
)
def test_constraints_hold_or_no_box_satisfies_them(keep, avoid, aspect, zoom):
    def is_valid(box):
        return all(boxes.contains_box(box, kept) for kept in keep) and not any(
            boxes.intersect_boxes(box, avoided) for avoided in avoid
        )

    image = make_blobs(20, 30, 3)
    try:
        box = colorsal.crop(image, aspect, image[..., 0] > 99, keep=keep, avoid=avoid, zoom=zoom)
    except ValueError:
        sizes = [(int(2 * n * aspect), 2 * n) for n in range(1, 11)]
        assert not any(
            is_valid((x, y, x + width, y + height))
            for width, height in sizes
            for x in range(31 - width)
            for y in range(21 - height)
        )
        return
    width, height = boxes.get_size(box)
    assert is_valid(box)
    assert boxes.contains_box((0, 0, 30, 20), box)
    assert abs(width - aspect * height) <= max(aspect, 1)


def test_a_crop_shrinks_to_avoid_a_watermark_and_keeps_its_subject():
    image = draw_disk((600, 300), (380, 60, 520, 200))
    box = colorsal.crop(image, 1, avoid=(300, 270, 600, 300))
    assert boxes.get_size(box) == (270, 270)
    assert boxes.contains_box(box, (380, 60, 520, 200))


@pytest.mark.parametrize("method", ["subject", "rncw"])
def test_zoom_leaves_a_margin_around_the_subject(method):
    image = draw_disk((900, 600), (500, 200, 700, 400))
    box = colorsal.crop(image, 1, zoom=True, method=method)
    np.testing.assert_allclose(box, (480, 180, 720, 420), atol=8)


def test_zoom_stops_at_the_output_resolution_unless_enlarge_is_set():
    image = draw_disk((900, 600), (550, 250, 650, 350))
    diameters = [
        (np.asarray(colorsal.thumbnail(image, (400, 400), **options))[200, :, 1] < 128).sum()
        for options in ({"zoom": True}, {"zoom": True, "enlarge": True})
    ]
    np.testing.assert_allclose(diameters, [101, 400 / 1.2], rtol=0.06)


def test_pad_keeps_a_subject_that_does_not_fit_and_changes_no_other_crop():
    image = draw_disk((400, 400), (20, 20, 380, 380))
    padded = np.asarray(colorsal.thumbnail(image, (320, 180), pad="blue"))
    is_disk = (padded[..., 0] > 150) & (padded[..., 1] < 100)
    assert is_disk.any(0).sum() == pytest.approx(is_disk.any(1).sum(), abs=1)
    assert not is_disk[[0, -1]].any()
    assert (padded[:, [0, -1]] == (0, 0, 255)).all()
    image = draw_disk((400, 400), (150, 150, 250, 250))
    unpadded = colorsal.thumbnail(image, (320, 180))
    np.testing.assert_array_equal(colorsal.thumbnail(image, (320, 180), pad="blue"), unpadded)


def test_pad_also_fills_transparent_pixels():
    cutout = colorsal.cutout(draw_disk((400, 400), (150, 150, 250, 250)))
    tile = colorsal.thumbnail(cutout, (60, 60), zoom=True, pad="blue")
    assert (tile.mode, tile.getpixel((0, 0))) == ("RGB", (0, 0, 255))


def test_an_aspect_may_be_a_pair():
    assert colorsal.crop(load_sample(), (16, 9)) == colorsal.crop(load_sample(), "16:9")
    for aspect in ((16, 0), (1, 2, 3), ("a", "b")):
        with pytest.raises(ValueError, match="aspect"):
            colorsal.crop(load_sample(), aspect)


def test_the_command_line_honors_every_box(cli):
    draw_disk((600, 300), (380, 60, 520, 200)).save("a.png")
    options = "--keep 10,10,30,30 --keep 200,200,220,220 --avoid 0,280,600,300 --avoid 250,0,280,99"
    code, stdout, _ = cli("crop", "a.png", "--json", *options.split())
    assert (code, json.loads(stdout)["boxes"]["1:1"][::2]) == (0, [0, 250])
    options = "--size 32x180 --zoom --pad blue -o out.png"
    assert cli("crop", "a.png", *options.split())[0] == 0
    expected = colorsal.thumbnail("a.png", (32, 180), zoom=True, pad="blue")
    np.testing.assert_array_equal(read_pixels("out.png"), expected)
