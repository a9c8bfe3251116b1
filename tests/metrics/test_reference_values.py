"""Reference values that PySODMetrics and pysaliency 0.2.22 computed for generated inputs."""

import numpy as np
import pytest

from colorsal import metrics

PYSODMETRICS_SCORES = {
    2: {
        "mae": 0.17855436,
        "s_measure": 0.77710419,
        "weighted_f": 0.48813777,
        "f_adaptive": 0.77698029,
        "f_mean": 0.57512275,
        "f_max": 0.8774284,
        "e_adaptive": 0.91971305,
        "e_mean": 0.65419909,
        "e_max": 0.95724806,
    },
    18: {
        "mae": 0.32393426,
        "s_measure": 0.41024364,
        "weighted_f": 0.16958435,
        "f_adaptive": 0.18907841,
        "f_mean": 0.14950974,
        "f_max": 0.23183145,
        "e_adaptive": 0.72197556,
        "e_mean": 0.53271083,
        "e_max": 0.77052229,
    },
}
PYSALIENCY_SCORES = {
    2: {
        "auc_judd": 0.86869266,
        "roc_area": 0.85048828,
        "shuffled_auc": 0.86,
        "nss": 1.48740643,
        "cc": 0.932564,
        "sim": 0.81392736,
        "kl": 0.17185038,
        "log_likelihood": 1.20948829,
    },
    18: {
        "auc_judd": 0.59446265,
        "roc_area": 0.56962891,
        "shuffled_auc": 0.25,
        "nss": 0.33114022,
        "cc": 0.08319081,
        "sim": 0.43220595,
        "kl": 1.2039999,
        "log_likelihood": -0.50384301,
    },
}


def make_case(offset):
    y, x = np.mgrid[:48, :64]
    mask = (y - 20) ** 2 + (x - 25) ** 2 < 150
    peak = np.maximum(200 - ((y - 22) ** 2 + (x - 25 - offset) ** 2) // 2, 0)
    return (peak + (x * 7 + y * 13) % 41).astype(np.uint8), mask


@pytest.mark.parametrize("offset", PYSODMETRICS_SCORES)
def test_object_scores_match_pysodmetrics(offset):
    assert metrics.object_scores(*make_case(offset)) == pytest.approx(
        PYSODMETRICS_SCORES[offset], abs=1e-6
    )


def make_fixation_case(offset):
    y, x = np.mgrid[:48, :64]
    prediction = make_case(offset)[0] + (y * 64 + x) / 4096  # the ramp removes ties
    index = np.arange(20)
    points = np.column_stack([12 + index * 7 % 29, 8 + index * 11 % 27])
    return prediction, points, np.exp(-((y - 20) ** 2 + (x - 25) ** 2) / 200)


@pytest.mark.parametrize("offset", PYSALIENCY_SCORES)
def test_fixation_scores_match_pysaliency(offset):
    prediction, points, density = make_fixation_case(offset)
    actual = {
        "auc_judd": metrics.auc_judd(prediction, points),
        "roc_area": metrics.roc_area(prediction, points),
        "shuffled_auc": metrics.shuffled_auc(prediction, points, points + np.array([20, 5])),
        # pysaliency's standard deviation has ddof=0, and the MIT benchmark's has ddof=1.
        "nss": metrics.nss(prediction, points) * np.sqrt(density.size / (density.size - 1)),
        "cc": metrics.cc(prediction, density),
        # pysaliency does not subtract the minimum, so its inputs were shifted to start at 0.
        "sim": metrics.sim(prediction, density),
        "kl": metrics.kl(prediction, density),
        "log_likelihood": metrics.log_likelihood(prediction, points),
    }
    assert actual == pytest.approx(PYSALIENCY_SCORES[offset], abs=1e-6)
