"""The choice of a crop's offset from faces and maps, the focal point, and panoramas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import colorsal
from colorsal._editing import framing, panoramas
from colorsal._editing.crop_cues import CropCues
from colorsal._editing.cropping import CropConstraints, choose_crop
from tests.support import INPUTS, make_blobs, make_noise


def make_peak(x, y, radius=3):
    rows, columns = np.indices((80, 80))
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / radius**2, dtype=np.float32)


def make_cues(shape, faces, gaze_weights=None):
    """`faces` are x, y, width and score. Each gets a peak in both maps."""
    gaze = sum(
        weight * make_peak(80 * x / shape[1], 80 * y / shape[0])
        for (x, y, *_), weight in zip(faces, gaze_weights or [1] * len(faces), strict=True)
    )
    rows = [(x - w / 2, y - w * 0.6, x + w / 2, y + w * 0.6, score) for x, y, w, score in faces]
    return CropCues(shape, np.sqrt(gaze / gaze.max()), gaze / gaze.max(), np.array(rows))


def compute_box(cues, aspect, **constraints):
    return choose_crop(cues, aspect, CropConstraints(**constraints)).box


def compute_inside_fractions(cues, box):
    overlaps = np.minimum(cues.faces[:, 2:4], box[2:]) - np.maximum(cues.faces[:, :2], box[:2])
    return (overlaps.clip(0) / (cues.faces[:, 2:4] - cues.faces[:, :2])).prod(1).round(3).tolist()


def draw_balls(size, centers, radius):
    """Return striped balls on a green texture."""
    texture = make_blobs(size[1], size[0], noise_level=12)[..., :1] * 0.3 + (50, 90, 50)
    image = Image.fromarray(texture.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for x, y in centers:
        draw.circle((x, y), radius, (200, 40, 30))
        draw.line((x - 0.9 * radius, y, x + 0.9 * radius, y), "white", radius // 3)
    return np.asarray(image)


similar_faces = st.tuples(
    st.floats(-12, 12), st.floats(85, 105), st.floats(0.7, 1), st.floats(0.05, 1)
)


@settings(max_examples=40)
@given(st.booleans(), similar_faces, similar_faces)
def test_position_alone_chooses_between_similar_faces(is_vertical, first, second):
    step = -1 if is_vertical else 1
    faces = [
        (*(center + shift, 150)[::step], width, score)
        for center, (shift, width, score, _) in ((150, first), (750, second))
    ]
    cues = make_cues((300, 900)[::step], faces, [first[3], second[3]])
    assert compute_inside_fractions(cues, compute_box(cues, 1)) == [1, 0]
    assert framing.score_offsets(cues, int(is_vertical), 300, np.arange(601)).argmax() < 110
    assert framing.find_focal_point(cues) == pytest.approx(faces[0][:2], abs=1)


@pytest.mark.parametrize(
    ("faces", "expected"),
    [
        ([(100, 150, 60, 0.9), (560, 150, 60, 0.9)], [0, 1]),  # the more central
        ([(400, 150, 35, 0.9), (790, 150, 100, 0.9)], [0, 1]),  # the much larger
        ([(400, 150, 60, 0.9), (700, 150, 60, 0.9), (820, 150, 60, 0.9)], [0, 1, 1]),  # the most
        ([(400, 150, 60, 0.25), (790, 150, 60, 0.9)], [0, 1]),  # the certain
    ],
)
def test_number_size_and_position_outweigh_the_maps(faces, expected):
    cues = make_cues((300, 900), faces, [1] + [0.2] * (len(faces) - 1))
    assert compute_inside_fractions(cues, compute_box(cues, 1)) == expected


@settings(max_examples=40)
@given(st.lists(st.integers(85, 130), min_size=2, max_size=5), st.sampled_from([1, 9 / 16]))
def test_no_face_of_a_group_is_cut(gaps, aspect):
    cues = make_cues((400, 720), [(x, 150, 40, 0.9) for x in np.cumsum(gaps)])
    assert set(compute_inside_fractions(cues, compute_box(cues, aspect))) - {0} == {1}


def test_a_face_at_the_border_or_larger_than_the_box_is_kept():
    cues = make_cues((300, 900), [(880, 150, 60, 0.9)])
    assert compute_box(cues, 1) == (600, 0, 900, 300)
    left, _, right, _ = compute_box(make_cues((300, 900), [(600, 150, 220, 0.9)]), 0.5)
    assert 490 <= left < right <= 710


def test_an_uncertain_or_tiny_face_does_not_replace_the_object():
    cues = CropCues((300, 900), make_peak(66, 40, 6), make_peak(66, 40, 6))
    for face in [(100, 100, 160, 170, 0.22), (100, 100, 103, 104, 0.9)]:
        with_face = cues._replace(faces=np.array([face]))
        assert compute_box(with_face, 1) == compute_box(cues, 1)
        assert framing.find_focal_point(with_face) == framing.find_focal_point(cues)


@pytest.mark.parametrize("gaze_weights", [[1, 0.2], [0.2, 1]])
def test_faces_follow_keep_and_avoid(gaze_weights):
    cues = make_cues((300, 900), [(150, 150, 90, 0.9), (750, 150, 90, 0.9)], gaze_weights)
    for constraints, expected in [
        ({"keep": ((600, 0, 610, 10),)}, [0, 1]),
        ({"avoid": ((0, 0, 300, 300),)}, [0, 1]),
        ({"avoid": ((440, 0, 460, 300),)}, [1, 0]),
    ]:
        assert compute_inside_fractions(cues, compute_box(cues, 1, **constraints)) == expected


def test_the_subject_box_holds_a_person_that_the_mask_lacks():
    faces = [(150, 150, 100, 0.9), (750, 150, 100, 0.7), (860, 20, 12, 0.9)]
    cues, mask = make_cues((300, 900), faces), np.zeros((300, 900), bool)
    mask[80:, 50:250] = True
    assert cues.find_subject_box(mask) == (50, 80, 800, 300)


@pytest.mark.parametrize("method", ["subject", "gaze", "rncw"])
def test_the_focal_point_lies_on_one_of_two_distant_subjects(method):
    centers = [(110, 160), (690, 160)]
    point = colorsal.analyze_image(INPUTS / "two_distant_subjects.jpg", method).focal_point
    assert np.linalg.norm(np.subtract(centers, point), axis=1).min() < 58


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 120))
def test_the_focal_point_lies_on_a_nonzero_pixel(height, width, seed):
    saliency = (make_noise(height, width, seed)[..., 0] > 128 + seed) * np.float32(1)
    x, y = framing.find_focal_point(CropCues((height, width), saliency))
    assert saliency[y, x] if saliency.any() else (x, y) == (width // 2, height // 2)


@pytest.mark.parametrize(("is_vertical", "center"), [(False, 90), (False, 2600), (True, 2100)])
def test_a_panorama_keeps_its_subject(is_vertical, center):
    step, axis = -1 if is_vertical else 1, int(is_vertical)
    analysis = colorsal.analyze_image(draw_balls((3200, 160)[::step], [(center, 80)[::step]], 26))
    start, end = analysis.get_crop_box((1, 1))[axis::2]
    assert start <= center - 26 < center + 26 <= end
    assert analysis.focal_point[axis] == pytest.approx(center, abs=26)


def test_a_panorama_file_keeps_a_faint_subject():
    left, _, right, _ = colorsal.crop(INPUTS / "panorama_20_to_1.jpg", 1)
    assert left <= 2574 < 2626 <= right


@pytest.mark.parametrize("shape", [(100, 410), (100, 2000), (2000, 100), (1, 5), (1, 9000)])
def test_tiles_report_faces_in_image_coordinates(shape):
    rgb, tile_shapes = np.zeros((*shape, 3), np.uint8), []
    y, x = (int(0.7 * length) for length in shape)
    rgb[y, x] = 255

    def predict_bright_pixel(tile):
        tile_shapes.append(tile.shape)
        corners = np.argwhere(tile[..., 0])[:, ::-1]
        boxes = np.hstack([corners, corners + 1]) / (tile.shape[1::-1] * 2)
        return make_peak(40, 40), make_peak(40, 40), np.c_[boxes, np.ones(len(boxes))]

    foreground, gaze, faces = panoramas.predict_panorama(rgb, predict_bright_pixel)
    assert 1 <= len(faces) <= 2
    np.testing.assert_allclose(
        faces[:, :4] * (shape[::-1] * 2), [[x, y, x + 1, y + 1]] * len(faces)
    )
    assert (foreground.shape, gaze.max()) == (gaze.shape, 1)
    assert len(tile_shapes) <= 18
