import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from colorsal import evaluation
from colorsal.datasets import Dataset, FixationItem, Fixations
from colorsal.evaluation._baselines import _compute_kernels
from tests.support import write_image

SHAPES = [(60, 80), (80, 60), (64, 64), (60, 80), (50, 90)]
OBSERVERS = np.arange(24) % 4


def build_dataset(directory, image_count, seed=0, observers=OBSERVERS):
    """Fixations cluster around the center and around one random point per image."""
    rng, items = np.random.RandomState(seed), []  # a stream that is stable across NumPy versions
    for index, shape in enumerate(SHAPES[:image_count]):
        centers = np.where(rng.rand(24, 1) < 0.7, rng.uniform(0.2, 0.8, 2), 0.5)
        positions = np.clip(centers + rng.normal(0, 0.05, (24, 2)), 0, 0.99)
        fixations = Fixations((positions * shape[::-1]).astype(int), observers)
        write_image(directory / f"{index}.png", np.full(shape, index, np.uint8))
        items.append(FixationItem(str(index), directory / f"{index}.png", lambda _, f=fixations: f))
    return Dataset("csv", items)


def predict_density(image):
    y, x = np.indices(image.shape[:2])
    return 0.01 + np.exp(-((y - 30) ** 2 + (x - 35) ** 2) / 400)


def predict_log_density(image):
    return np.log(predict_density(image) / predict_density(image).sum())


def test_scores_match_pysaliency(tmp_path):
    result = evaluation.evaluate(build_dataset(tmp_path, 5), {"model": predict_density})
    # From pysaliency 0.2.22's CrossvalidatedBaselineModel and GoldModel, given the fitted
    # parameters and the pixel centers of the fixations.
    expected = {
        "log_likelihood": 0.864645,
        "information_gain": -0.559339,
        "ceiling": 2.026772,
        "explained_gain": -0.275976,
    }
    actual = result.scores["model"] | {"ceiling": result.ceiling}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@given(st.integers(1, 40), st.floats(0.05, 30))
def test_kernels_equal_scipys_gaussian_filter(length, sigma):
    expected = ndimage.gaussian_filter1d(np.eye(length), sigma)
    np.testing.assert_allclose(
        _compute_kernels(np.arange(length), length, sigma), expected, atol=1e-12
    )


@settings(max_examples=8, deadline=None)
@given(st.sampled_from([2, 3, 5]), st.integers(0, 999))
def test_a_constant_map_has_no_information_gain(tmp_path_factory, image_count, seed):
    dataset = build_dataset(tmp_path_factory.mktemp("set"), image_count, seed)
    result = evaluation.evaluate(dataset, {"constant": lambda image: np.ones((4, 4))})
    assert result.scores["constant"]["log_likelihood"] == pytest.approx(0, abs=1e-6)
    assert result.scores["constant"]["information_gain"] < 0.05
    assert result.ceiling > 0.5


def test_log_densities_score_like_their_densities(tmp_path):
    dataset = build_dataset(tmp_path, 2)
    for item in dataset:
        np.save(tmp_path / f"{item.name}.npy", predict_log_density(item.image()) + 3)
    logits = evaluation.Function(lambda image: predict_log_density(image) + 3, log_density=True)
    methods = [predict_density, predict_log_density, logits]
    methods += [evaluation.Maps(tmp_path, label="log", log_density=True), evaluation.Maps(tmp_path)]
    result = evaluation.evaluate(dataset, methods, cache=tmp_path / "cache", workers=1)
    expected, *converted, unconverted = result.scores.values()
    assert converted == [pytest.approx(expected, abs=1e-5)] * 3
    assert math.isnan(unconverted["log_likelihood"])
    assert (
        evaluation.evaluate(dataset, methods[3:], cache=tmp_path / "cache").scores["log"]
        == converted[2]
    )

    accumulator = evaluation.Accumulator()
    for item in dataset:
        points = item.fixations().points
        accumulator.add_fixations(predict_log_density(item.image()), points, item.density())
    assert accumulator.scores()["log_likelihood"] == pytest.approx(expected["log_likelihood"])


@pytest.mark.parametrize("observers", [None, np.zeros(24, int)])
def test_the_ceiling_requires_two_observers(tmp_path, observers):
    result = evaluation.evaluate(build_dataset(tmp_path, 2, observers=observers), ["center"])
    assert result.ceiling is None
    assert {"information_gain", "explained_gain"} & set(result.scores["center"]) == {
        "information_gain"
    }
    assert "requires two observers" in str(result)


def test_changed_observers_invalidate_the_cache(tmp_path):
    def count_hits(observers):
        dataset = build_dataset(tmp_path, 2, observers=observers)
        return evaluation.evaluate(dataset, ["center"], cache=tmp_path).reused

    assert [count_hits(np.arange(24) % count) for count in (4, 4, 3)] == [0, 2, 0]


@pytest.fixture
def z_scored_maps(cli, mask_dataset):
    Path("f.csv").write_text("image,x,y,observer\na,30,20,1\na,31,22,2\nb,50,40,1\nb,52,41,2")
    Path("maps").mkdir()
    for name in "ab":
        np.save(f"maps/{name}.npy", predict_density(np.empty((30, 40))) - 0.3)
    return "evaluate", mask_dataset / "images", "--fixations", "f.csv", "--maps", "maps"


def test_negative_maps_get_every_score_that_is_defined(cli, z_scored_maps):
    code, output, _ = cli(*z_scored_maps, "--method", "center", "--metrics", "nss,auc_judd,kl")
    assert code == 0
    assert "maps has negative values" in output
    text = Path("evaluation/summary.json").read_text()
    assert "NaN" not in text
    scores = json.loads(text)["methods"][1]["scores"]
    assert scores["kl"] == dict.fromkeys(["value", "difference", "interval", "p_value"])
    assert scores["nss"]["interval"]
    assert "| \N{EN DASH} |" in Path("evaluation/table.md").read_text("utf-8")


def test_emd_is_optional(cli, z_scored_maps, monkeypatch):
    for module in ("evaluation._tasks", "_util.optional_dependencies"):
        monkeypatch.setattr(f"colorsal.{module}.find_spec", lambda name: None)
    code, _, errors = cli(*z_scored_maps, "--metrics", "emd")
    assert (code, "colorsal[emd]" in errors) == (1, True)
    code, output, _ = cli(*z_scored_maps)
    assert (code, "colorsal[emd]" in output) == (0, True)
    assert "emd" not in Path("evaluation/per_image.csv").read_text()
