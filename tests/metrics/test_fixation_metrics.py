import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from colorsal import metrics
from colorsal._image import validation
from tests.support import get_shared_path, read_pixels

POINT_METRICS = [metrics.auc_judd, metrics.auc_borji, metrics.roc_area, metrics.nss]


def read_reference_table(name):
    return list(
        csv.DictReader(get_shared_path(f"reference/fixation_metrics/{name}").read_text().split())
    )


@pytest.mark.parametrize("image", range(1001, 1011))
def test_every_score_matches_the_mit_benchmark(image):
    (row,) = (row for row in read_reference_table("expected.csv") if row["image"] == str(image))
    points = [
        (int(r["x"]), int(r["y"]))
        for r in read_reference_table("fixations.csv")
        if r["image"] == str(image)
    ]
    prediction, density, baseline = (
        read_pixels(get_shared_path(f"reference/fixation_metrics/{name}.png"), "L")
        for name in (f"{image}_prediction", f"{image}_density", "baseline")
    )
    for name, actual, tolerance in [
        ("auc_judd", metrics.auc_judd(prediction, points), 1e-6),
        ("auc_borji", metrics.auc_borji(prediction, points), 0.003),
        ("auc_borji_10000", metrics.auc_borji(prediction, points), 0.001),
        ("nss", metrics.nss(prediction, points), 1e-6),
        ("cc", metrics.cc(prediction, density), 1e-6),
        ("sim", metrics.sim(prediction, density), 1e-6),
        ("kl", metrics.kl(prediction, density), 1e-6),
        ("info_gain", metrics.information_gain(prediction, points, baseline), 1e-6),
        ("emd", metrics.emd(prediction, density), 0.001),
    ]:
        assert actual == pytest.approx(float(row[name]), abs=tolerance), name
    actual_density = validation.convert_to_uint8(metrics.density_map(points, density.shape, 24))
    np.testing.assert_allclose(actual_density.astype(int), density, atol=1)


@st.composite
def generate_cases(draw):
    height, width = draw(st.integers(1, 50)), draw(st.integers(3, 50))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    prediction = rng.integers(0, draw(st.sampled_from([2, 5, 1000])), (height, width)) / 7
    prediction.flat[:2] = 0, 1
    return prediction, rng.integers(0, (width, height), (draw(st.integers(1, 30)), 2))


def build_fixation_map(points, shape):
    fixated = np.zeros(shape, bool)
    fixated[points[:, 1], points[:, 0]] = True
    return fixated


def compute_rank_auc(positives, negatives):
    return stats.mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)


@given(generate_cases())
def test_scores_follow_their_definitions(case):
    prediction, points = case
    fixated = build_fixation_map(points, prediction.shape)
    density = metrics.density_map(points, prediction.shape, 2.6)
    blurred = ndimage.gaussian_filter(fixated * 1.0, 2.6, mode="constant")
    np.testing.assert_allclose(density, blurred / blurred.max(), atol=1e-6)
    negatives = points[::-1] // 2
    for actual, expected in [
        (
            metrics.roc_area(prediction, points),
            compute_rank_auc(prediction[fixated], prediction.ravel()),
        ),
        (
            metrics.shuffled_auc(prediction, points, negatives),
            compute_rank_auc(prediction[fixated], prediction[negatives[:, 1], negatives[:, 0]]),
        ),
        (metrics.nss(prediction, points), stats.zscore(prediction, None, 1)[fixated].mean()),
        (metrics.cc(prediction, blurred), np.corrcoef(prediction.ravel(), blurred.ravel())[0, 1]),
        (metrics.kl(prediction + 1, blurred), stats.entropy(blurred, prediction + 1, axis=None)),
        (
            metrics.log_likelihood(prediction + 1, points),
            np.log2((prediction + 1) / (prediction + 1).mean())[points[:, 1], points[:, 0]].mean(),
        ),
        (metrics.sim(prediction, 3 * prediction + 5), 1),
        (metrics.information_gain(prediction, points, prediction), 0),
    ]:
        assert actual == pytest.approx(expected, abs=1e-9)


@given(generate_cases())
def test_fixation_representations_are_equivalent(case):
    prediction, points = case
    fixated = build_fixation_map(points, prediction.shape)
    representations = [
        points.tolist(),
        points - 0.4,
        points.astype("u1"),
        np.r_[points, points[:1]],
    ]
    for metric in POINT_METRICS:
        for representation in (*representations, fixated, fixated * 255):
            assert metric(prediction, representation) == metric(prediction, points)


@pytest.mark.parametrize("value", [0, 0.3, 255])
def test_a_constant_map_scores_at_chance(value):
    constant, points = np.full((70, 90), value), [(3, 4), (50, 60)]
    density = metrics.density_map(points, constant.shape, 5).astype(float)
    probabilities = density / density.sum()
    assert [metric(constant, points) for metric in POINT_METRICS] == [0.5, 0.5, 0.5, 0]
    assert metrics.shuffled_auc(constant, points, [(9, 9)]) == 0.5
    assert metrics.cc(constant, density) == 0
    assert metrics.mutual_information(constant, density) == pytest.approx(0, abs=1e-12)
    assert metrics.sim(constant, density) == pytest.approx(
        np.minimum(probabilities, 1 / constant.size).sum()
    )
    assert metrics.kl(constant, density) == pytest.approx(
        stats.entropy(probabilities, constant + 1, axis=None)
    )
    assert metrics.information_gain(constant, points, constant + 1) == pytest.approx(0, abs=1e-12)
    assert metrics.emd(constant, constant + 1) == pytest.approx(0, abs=1e-9)
    assert metrics.emd(constant, density) > 0


@pytest.mark.parametrize("shape", [(320, 640), (3000, 4000)])
def test_emd_equals_the_translation_distance(shape):
    left, right = (metrics.density_map([(x, 160)], shape, 30) for x in (160, 480))
    assert metrics.emd(left, right) == pytest.approx(10, rel=0.02)


def test_mutual_information_counts_bits():
    rows, columns = np.indices((8, 8))
    assert metrics.mutual_information(rows, 7 - rows) == pytest.approx(3)
    assert metrics.mutual_information(rows, rows, bins=2) == pytest.approx(1)
    assert metrics.mutual_information(rows, columns) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("metric", POINT_METRICS)
@pytest.mark.parametrize(
    ("fixations", "message"),
    [
        ([(-1, 2)], "x=-1, y=2 is outside the 30×20 image"),
        ([(3, 4), (30, 2)], "x=30, y=2 is outside"),
        ([(2, 19.5)], "outside"),
        ([(np.nan, 2)], "outside"),
        ([], "at least one point"),
        (np.zeros((20, 30)), "at least one point"),
        (np.ones((2, 5)), r"\(2, 5\)"),
        (ndimage.gaussian_filter(np.eye(20, 30), 2), "graded map"),
    ],
)
def test_invalid_fixations_are_rejected(metric, fixations, message):
    with pytest.raises(ValueError, match=message):
        metric(np.eye(20, 30), fixations)


@pytest.mark.parametrize("metric", [metrics.kl, metrics.emd, metrics.log_likelihood])
def test_distribution_metrics_reject_negative_values(metric):
    with pytest.raises(ValueError, match="prediction must be non-negative"):
        metric([[-1, 2]], [[1, 2]])
