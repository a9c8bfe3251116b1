import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy import ndimage

import colorsal
from colorsal import fast
from colorsal._editing import connected_components
from colorsal._editing.crop_cues import CropCues
from colorsal._editing.cropping import CropConstraints, choose_crop
from tests.support import (
    INPUTS,
    compute_iou,
    generate_small_images,
    get_shared_path,
    load_sample,
    make_blobs,
    make_noise,
    read_pixels,
    write_image,
)


def make_disk(shape, x, y, radius):
    rows, columns = np.indices(shape)
    return np.hypot(columns - x, rows - y) < radius


@pytest.mark.parametrize("scale", [1, 5])
def test_a_coarse_map_snaps_to_the_object(scale):
    shape = 200 * scale, 300 * scale
    truth = make_disk(shape, 190 * scale, 90 * scale, 50 * scale)
    image = np.where(truth[..., None], (180, 40, 40), (60, 120, 60)) + make_noise(*shape) // 8
    coarse = ndimage.uniform_filter(
        make_disk(shape, 180 * scale, 95 * scale, 45 * scale) * 0.6, 30 * scale
    )
    assert compute_iou(coarse > 0.3, truth) < 0.75
    assert compute_iou(colorsal.cut(image.astype(np.uint8), coarse.clip(0)), truth) > 0.98


def test_from_a_coarse_map_two_objects_stay_and_a_speck_goes():
    objects = make_disk((100, 200), 50, 50, 25) | make_disk((100, 200), 150, 50, 20)
    everything = objects | make_disk((100, 200), 100, 20, 3)
    actual = colorsal.cut(everything * np.uint8(255), everything * 0.8)
    np.testing.assert_array_equal(actual, objects)


@given(
    generate_small_images(),
    st.sampled_from([bool, np.float32, np.uint8]),
    st.sampled_from([1, 255]),
)
def test_an_exact_mask_comes_back_unchanged(image, dtype, white):
    mask = image[..., 1] > 100
    given_mask = mask.astype(dtype) * np.uint8(white if dtype is np.uint8 else 1)
    np.testing.assert_array_equal(colorsal.cut(make_noise(*mask.shape), given_mask), mask)


def test_the_default_keeps_small_objects_and_real_holes():
    for name in ("mug.png", "one_large_three_small.png"):
        truth = (read_pixels(INPUTS / name) != read_pixels(INPUTS / name)[0, 0]).any(2)
        actual = colorsal.cut(INPUTS / name)
        assert compute_iou(actual, truth) > 0.95
        for mask in (truth, ~truth):
            labels, count = ndimage.label(mask)
            assert ndimage.mean(actual == truth, labels, range(1, count + 1)).min() > 0.8


@pytest.mark.parametrize("method", ["subject", "rncw"])
def test_the_opaque_part_of_a_cut_out_is_its_object(method):
    path = INPUTS / "white_on_transparent.png"
    opaque = read_pixels(path, "RGBA")[..., 3] > 127
    np.testing.assert_array_equal(colorsal.cut(path, method=method), opaque)
    np.testing.assert_array_equal(colorsal.cut(path, colorsal.saliency(path, method)), opaque)
    left, _, right, _ = colorsal.crop(path, 1, method=method)
    assert opaque[:, left:right].sum() == opaque.sum()


def test_rounded_corners_do_not_make_a_cut_out():
    rgba = np.dstack([load_sample(), np.full((100, 150), 255, np.uint8)])
    rgba[:4, :4, 3] = rgba[-4:, -4:, 3] = 0
    assert compute_iou(colorsal.cut(rgba), colorsal.cut(load_sample())) > 0.9


@given(generate_small_images(), st.sampled_from([0.01, 0.3, 1]))
def test_components_and_holes_match_scipy(image, fraction):
    mask = image[..., 0] > 110
    labels = ndimage.label(mask)[0]
    areas = np.bincount(labels.ravel(), mask.ravel())
    expected = mask & (areas >= fraction * areas.max())[labels]
    np.testing.assert_array_equal(
        connected_components.remove_small_components(mask, fraction), expected
    )
    holes = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)[0]
    small = (holes > 0) & (np.bincount(holes.ravel()) < fraction * mask.sum())[holes]
    np.testing.assert_array_equal(
        connected_components.fill_small_holes(mask, fraction), mask | small
    )


def test_a_constant_image_has_an_empty_mask():
    assert not colorsal.cut(np.full((50, 60), 9, np.uint8)).any()


def test_a_transparent_hole_is_not_filled():
    image = Image.new("RGBA", (120, 100))
    ImageDraw.Draw(image).ellipse((20, 10, 100, 90), "red")
    ImageDraw.Draw(image).ellipse((56, 46, 64, 54), (0, 0, 0, 0))
    np.testing.assert_array_equal(colorsal.cut(image), np.asarray(image)[..., 3] > 0)


@pytest.mark.parametrize("method", ["subject", "rncw", "learned"])
@pytest.mark.parametrize("size", [(150, 100), (400, 267)])
def test_a_methods_map_gives_the_mask_of_its_name(method, size):
    image = load_sample(*size)
    saliency, mask = colorsal.saliency(image, method), colorsal.cut(image, method=method)
    assert (mask.dtype, mask.shape) == (bool, image.shape[:2])
    np.testing.assert_array_equal(colorsal.cut(image, saliency), mask)


@given(generate_small_images())
def test_rncws_map_gives_the_box_of_its_name(image):
    saliency = colorsal.saliency(image)
    assert colorsal.crop(image, 0.6, method="rncw") == colorsal.crop(image, 0.6, saliency)


def test_cut_is_more_accurate_than_the_original_program():
    scores = []
    for path in sorted(get_shared_path("data/ECSSD/images").glob("*.jpg")):
        rgb, truth = (
            read_pixels(path),
            read_pixels(get_shared_path(f"data/ECSSD/masks/{path.stem}.png"), "L") > 128,
        )
        scores.append(compute_iou(colorsal.cut(rgb, fast.rc(rgb)), truth))
    assert len(scores) == 200
    assert np.mean(scores) >= 0.71


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.01, 100), st.integers(0, 99))
def test_the_box_is_the_best_and_centers_the_maps_mass(height, width, aspect, seed):
    saliency = (make_noise(height, width, seed)[..., 0] > 128 + seed) * np.float32(1)
    left, top, right, bottom = box = colorsal.crop(make_noise(height, width), aspect, saliency)
    box_width, box_height = right - left, bottom - top
    assert all(type(edge) is int for edge in box)
    assert 0 <= left < right <= width
    assert 0 <= top < bottom <= height
    assert (box_width, box_height) in [
        (width, max(round(width / aspect), 1)),
        (max(round(height * aspect), 1), height),
    ]

    def score_corner(x, y):
        off_center = abs(x + box_width / 2 - centroid[1]) + abs(y + box_height / 2 - centroid[0])
        return saliency[y : y + box_height, x : x + box_width].sum(), -off_center

    centroid = np.add(ndimage.center_of_mass(saliency + (not saliency.any())), 0.5)
    corners = np.ndindex(width - box_width + 1, height - box_height + 1)
    assert score_corner(left, top) == pytest.approx(
        max(score_corner(x, y) for x, y in corners), abs=1e-3
    )


@pytest.mark.parametrize("level", [0.0, 0.1, 1.0])
def test_a_constant_map_gives_the_center(level):
    assert colorsal.crop(make_noise(30, 900), 1, np.full((30, 900), level)) == (435, 0, 465, 30)


def test_a_large_rotated_jpeg_is_cropped_as_displayed(tmp_path):
    image = np.full((3001, 1003, 3), 200, np.uint8)
    image[2300:2700, 300:700] = (200, 0, 0)
    exif = Image.Exif()
    exif[0x0112] = 6
    write_image(tmp_path / "a.jpg", np.rot90(image), exif=exif)
    for saliency in (None, colorsal.saliency(image)):
        left, top, right, bottom = colorsal.crop(tmp_path / "a.jpg", 1, saliency)
        assert (left, right, bottom - top) == (0, 1003, 1003)
        assert top < 2300 < 2700 <= bottom


@pytest.mark.parametrize(
    "function", [colorsal.cut, lambda *a, **k: colorsal.crop(a[0], 1, *a[1:], **k)]
)
def test_maps_of_any_depth_are_taken_and_invalid_ones_named(function):
    image, saliency = load_sample(), make_blobs(100, 150, 3)[..., 0]
    for equivalent in (saliency / 255, saliency * np.uint16(257), np.asfortranarray(saliency)):
        np.testing.assert_array_equal(function(image, equivalent), function(image, saliency))
    for invalid, message in [
        (saliency.T, r"shape \(150, 100\)"),
        (saliency * np.nan, "NaN"),
        (saliency * 1.0, "0..1"),
        ("learned", "NumPy array"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            function(image, invalid)
    with pytest.raises(TypeError, match="method cannot be combined"):
        function(image, saliency, method="hc")


@pytest.mark.parametrize("aspect", [0, -1, np.nan, np.inf, "wide", None])
def test_an_invalid_aspect_is_named(aspect):
    with pytest.raises((ValueError, TypeError), match="aspect"):
        colorsal.crop(load_sample(), aspect)


def test_aspects_and_methods_are_spelled_as_on_the_command_line():
    assert colorsal.crop(load_sample(), "16:9") == colorsal.crop(load_sample(), 16 / 9)
    expected = colorsal.saliency(load_sample(), "rc", k=80, max_side=90)
    np.testing.assert_array_equal(colorsal.saliency(load_sample(), "rc:k=80:max_side=90"), expected)
    with pytest.raises(ValueError, match="k is given twice"):
        colorsal.saliency(load_sample(), "rc:k=80", k=70)


@pytest.mark.parametrize("x", [130, 300, 470])
def test_a_subject_that_fits_is_centered(x):
    image = np.where(make_disk((200, 600), x, 100, 50)[..., None], (200, 30, 30), 230).astype(
        np.uint8
    )
    left, _, right, _ = colorsal.crop(image, 1)
    assert (left + right) / 2 == pytest.approx(x, abs=6)


def test_a_box_keeps_the_head_and_as_many_heads_as_fit():
    rows, columns = np.indices((80, 80))

    def make_peak(x, y):
        return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8, dtype=np.float32)

    person = ((abs(columns - 40) < 15) & (rows > 10)).astype(np.float32)
    _, top, _, bottom = choose_crop(
        CropCues((800, 400), person, make_peak(40, 18)), 16 / 9, CropConstraints()
    ).box
    assert top < 120 < 240 < bottom
    group = (
        np.ones((80, 80), np.float32),
        make_peak(8, 30) + 0.9 * (make_peak(50, 30) + make_peak(66, 30)),
    )
    left, _, right, _ = choose_crop(CropCues((300, 900), *group), 1, CropConstraints()).box
    assert left < 540 < 770 < right


@settings(max_examples=30)
@given(st.integers(0, 149), st.integers(0, 99), st.integers(1, 100), st.floats(0.2, 5))
def test_a_box_to_keep_stays_or_is_rejected(x, y, side, aspect):
    image, keep = load_sample(), (x, y, min(x + side, 150), min(y + side, 100))
    for saliency in (None, make_blobs(100, 150)[..., 0]):
        unconstrained = colorsal.crop(image, aspect, saliency)
        if (
            unconstrained[2] - unconstrained[0] < keep[2] - x
            or unconstrained[3] - unconstrained[1] < keep[3] - y
        ):
            with pytest.raises(ValueError, match="does not fit"):
                colorsal.crop(image, aspect, saliency, keep=keep)
            continue
        box = colorsal.crop(image, aspect, saliency, keep=keep)
        assert (np.subtract(keep, box) * (1, 1, -1, -1) >= 0).all()
        assert (
            np.subtract(box[2:], box[:2]).tolist()
            == np.subtract(unconstrained[2:], unconstrained[:2]).tolist()
        )


@pytest.mark.parametrize(
    "keep", [(1, 2, 3), (5, 5, 5, 9), "logo", (0, 0, np.inf, 1), (200, 0, 300, 9)]
)
def test_an_invalid_box_to_keep_is_named(keep):
    with pytest.raises(ValueError, match="keep"):
        colorsal.crop(load_sample(), 1, keep=keep)


def test_a_thumbnail_has_exactly_its_size_or_is_rejected():
    image = load_sample(600, 400)
    small = colorsal.thumbnail(image, "120x63")
    expected = Image.fromarray(image).crop(colorsal.crop(image, 120 / 63)).resize((120, 63))
    assert (small.mode, small.size) == ("RGB", (120, 63))
    assert np.abs(np.asarray(small, int) - expected).mean() < 2
    with pytest.raises(ValueError, match=r"too small.*600×315"):
        colorsal.thumbnail(image, (1200, 630))
    assert colorsal.thumbnail(image, (1200, 630), enlarge=True).size == (1200, 630)
