import csv
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from colorsal import metrics
from tests.support import get_shared_path, make_blobs, read_pixels

NAMES = metrics.ObjectScores.NAMES


def test_every_score_matches_pysodmetrics():
    rows = list(
        csv.DictReader(get_shared_path("reference/object_metrics/expected.csv").read_text().split())
    )
    assert len(rows) == 200
    for row in rows:
        prediction = read_pixels(get_shared_path(f"reference/rc/{row['image']}_RC.png"), "L")
        mask = read_pixels(get_shared_path(f"data/ECSSD/masks/{row['image']}.png"), "L")
        expected = {name: float(row[name]) for name in NAMES}
        assert metrics.object_scores(prediction, mask) == pytest.approx(expected, abs=1e-6)


@st.composite
def generate_cases(draw):
    height, width, seed = (
        draw(st.integers(1, 40)),
        draw(st.integers(1, 40)),
        draw(st.integers(0, 999)),
    )
    rng = np.random.default_rng(seed)
    mask = rng.random((height, width)) < draw(st.sampled_from([0, 0.005, 0.05, 0.5, 1]))
    if draw(st.booleans()):
        mask = make_blobs(height, width, seed)[..., 0] > 150
    levels = draw(st.sampled_from([1, 2, 256]))
    return (rng.integers(0, levels, mask.shape) * (255 // max(levels - 1, 1))).astype("u1"), mask


def compute_reference_weighted_f(normalized, mask):
    distance, nearest = ndimage.distance_transform_edt(~mask, return_indices=True)
    error = np.abs(normalized - mask)
    kernel = np.exp(-(np.arange(-3, 4)[:, None] ** 2 + np.arange(-3, 4) ** 2) / 50)
    smoothed = ndimage.convolve(error[tuple(nearest)], kernel / kernel.sum(), mode="constant")
    true_positives = mask.sum() - np.minimum(error, smoothed)[mask].sum()
    false_positives = (error * (2 - 0.5 ** (distance / 5)))[~mask].sum()
    return 2 * true_positives / (mask.sum() + true_positives + false_positives)


@given(generate_cases())
def test_scores_are_defined_and_follow_their_definitions(case):
    prediction, mask = case
    scores = metrics.object_scores(prediction, mask)
    assert all(0 <= score <= 1 + 1.01 / max(mask.size - 1, 1) for score in scores.values())
    assert scores == {name: getattr(metrics, name)(prediction, mask) for name in NAMES}
    normalized = prediction / 255
    if np.ptp(normalized):
        normalized = (normalized - normalized.min()) / np.ptp(normalized)
    assert scores["mae"] == pytest.approx(np.abs(normalized - mask).mean())
    if mask.any():
        assert scores["weighted_f"] == pytest.approx(
            compute_reference_weighted_f(normalized, mask), abs=1e-9
        )
    predicted = np.floor(normalized * 255) >= 128
    intersection, union = (predicted & mask).sum(), (predicted | mask).sum()
    assert metrics.iou(prediction, mask) == (intersection / union if union else 1)
    expected_dice = 2 * intersection / (predicted.sum() + mask.sum()) if union else 1
    assert metrics.dice(prediction, mask) == pytest.approx(expected_dice)
    precision, recall = metrics.precision_recall_curve(prediction, mask)
    for threshold in (0, 77, 255):
        predicted = np.floor(normalized * 255) >= threshold
        assert precision[threshold] == (predicted & mask).sum() / max(predicted.sum(), 1)
        assert recall[threshold] == (predicted & mask).sum() / max(mask.sum(), 1)


@given(generate_cases())
def test_mask_representations_are_equivalent(case):
    prediction, mask = case
    expected = metrics.object_scores(prediction, mask)
    representations = [
        mask.astype("u1"),
        mask * 1.0,
        mask * 255,
        mask * 255.0,
        mask * np.uint16(65535),
    ]
    for representation in (*representations, mask.tolist(), np.asfortranarray(mask)):
        assert metrics.object_scores(prediction, representation) == expected
    assert metrics.object_scores(prediction / 255, mask) == expected


def test_a_graded_mask_is_thresholded_at_128():
    graded = np.array([[0, 128, 129, 255]], np.uint8)
    for representation in (graded, graded / 255, graded / np.float32(255), graded * np.uint16(257)):
        assert metrics.mae([[0, 0, 1, 1]], representation) == 0


@pytest.mark.parametrize("corner", [(0, 0), (0, -1), (-1, 0), (-1, -1)])
def test_single_pixel_foreground_in_a_corner(corner):
    mask = np.zeros((20, 30), bool)
    mask[corner] = True
    scores = metrics.object_scores(mask, mask)
    assert [scores[name] for name in ("s_measure", "weighted_f", "f_max")] == pytest.approx([1] * 3)
    assert 0 <= metrics.s_measure(~mask, mask) <= 0.5  # by definition, constant blocks score 1


@pytest.mark.parametrize(("filled", "s_measure", "f_max"), [(False, 0.75, 0), (True, 0.25, 1)])
def test_empty_and_full_masks(filled, s_measure, f_max):
    scores = metrics.object_scores(np.full((10, 10), 0.25), np.full((10, 10), filled))
    assert (scores["s_measure"], scores["f_max"]) == pytest.approx((s_measure, f_max))
    assert scores["e_max"] == pytest.approx(100 / 99)


@pytest.mark.parametrize(
    ("prediction", "mask", "message"),
    [
        (np.zeros((3, 4)), np.zeros((4, 3)), r"\(4, 3\).*\(3, 4\)"),
        (np.zeros((3, 4, 3)), np.zeros((3, 4)), r"prediction .*\(3, 4, 3\)"),
        ([[np.nan, 1]], [[0, 1]], "prediction contains NaN"),
        ([[np.inf, np.inf]], [[0, 1]], "infinity"),
        ([[0, 1]], [[np.nan, 1]], "mask must be"),
        ([[0, 1]], [[-1, 1]], "mask must be"),
    ],
)
def test_invalid_input_is_rejected(prediction, mask, message):
    with pytest.raises(ValueError, match=message):
        metrics.mae(prediction, mask)


def test_two_threads_score_concurrently(monkeypatch):
    barrier = threading.Barrier(2, timeout=30)
    monkeypatch.setattr(
        "colorsal.metrics._weighted_f.compute_weighted_f", lambda *_: barrier.wait()
    )
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(metrics.weighted_f, [np.eye(3)] * 2, [np.eye(3)] * 2)) == [0, 1]
