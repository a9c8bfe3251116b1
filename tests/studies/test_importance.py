import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import io, stats

from colorsal import datasets, features, metrics
from colorsal._image.resampling import resize_cubic
from colorsal.datasets import Dataset, FixationItem, Fixations
from colorsal.features._master_map import normalize_maps
from colorsal.studies import importance, weight_search
from colorsal.studies._statistics import compute_paired_p_value
from tests.support import get_shared_path, read_pixels, write_image

SHAPE = 300, 400


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Images of patches that each differ from the background in one feature."""
    directory, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    stripes = np.where(np.arange(48) // 6 % 2, 90, 170)[:, None, None]
    for index in range(24):
        photo = np.full((*SHAPE, 3), 130, np.uint8)
        for pattern, cell in zip(
            [(130, 20, 20), 230, stripes] * 2, rng.permutation(15), strict=False
        ):
            top, left = 56 + cell // 5 * 66, 44 + cell % 5 * 66
            photo[top : top + 48, left : left + 48] = pattern
        write_image(directory / f"{index}.png", photo)
    return sorted(directory.iterdir())


def simulate_dataset(photos, compute_density, count=600):
    """Sample `count` fixations per image from `compute_density(maps)`."""
    rng, items = np.random.default_rng(1), []
    for path in photos:
        probabilities = (
            resize_cubic(compute_density(features.itti(read_pixels(path))), SHAPE).clip(0).ravel()
        )
        indices = rng.choice(
            probabilities.size, count, p=probabilities / probabilities.sum(dtype=float)
        )
        fixations = Fixations(np.column_stack(np.divmod(indices, SHAPE[1])[::-1]), np.arange(count))
        items.append(FixationItem(path.stem, path, lambda _, fixations=fixations: fixations, 3))
    return Dataset("simulated", items)


@pytest.mark.parametrize("true_weights", [(0.6, 0.1, 0.3), (0.15, 0.25, 0.6)])
def test_true_weights_are_recovered(photos, true_weights):
    def compute_density(maps):
        return np.tensordot(true_weights, [maps.color, maps.intensity, maps.orientation], 1)

    study = importance.measure(simulate_dataset(photos, compute_density))
    least_squares = study.compare("least squares weight").means
    np.testing.assert_allclose(least_squares / least_squares.sum(), true_weights, atol=0.05)
    fit = study.fit("maps")
    np.testing.assert_allclose(fit.weights, true_weights, atol=0.12)
    assert fit.score > fit.grid_score - 2e-4
    equal, fitted, p_value = study.gain("maps", fit.weights)
    assert fitted == pytest.approx(fit.score)
    assert fitted > equal
    assert p_value < 0.01


def test_the_genetic_algorithm_finds_a_known_optimum_deterministically():
    optimum = np.array([0.13, 0.52, 0.35])

    def compute_fitness(weights):
        return -np.linalg.norm(np.atleast_2d(weights) - optimum, axis=1)

    fit = weight_search.fit(compute_fitness, seed=3)
    np.testing.assert_allclose(fit.weights, optimum, atol=0.003)
    np.testing.assert_allclose(fit.grid_weights, optimum, atol=0.0101)
    np.testing.assert_equal(weight_search.fit(compute_fitness, seed=3, workers=1), fit)


def test_the_fitness_is_the_mean_roc_area():
    rng = np.random.default_rng(0)
    channels, fixated = rng.integers(0, 9, (4, 3, 20, 30)), rng.random((4, 20, 30)) < 0.1
    pairs = list(zip(channels, fixated, strict=True))
    samples = [weight_search.Samples(c[:, mask], c.reshape(3, -1)) for c, mask in pairs]
    weights = np.array([0.5, 0.25, 2])
    expected = np.mean([metrics.roc_area(np.tensordot(weights, c, 1), mask) for c, mask in pairs])
    assert weight_search.mean_auc(samples)(weights) == pytest.approx(expected)


def test_model_basis_matches_the_weights_option(photos):
    weights = np.array([0.7, 0.0, 0.3])
    dataset = simulate_dataset(photos[:1], lambda maps: maps.color, 40)
    samples = importance.measure(dataset).images[0].samples["model"]
    master = resize_cubic(features.itti(read_pixels(photos[0]), weights=weights).master, (75, 100))
    x, y = np.unique(dataset[0].fixations().points[:, ::-1] // 4, axis=0).T[::-1]
    np.testing.assert_allclose(
        normalize_maps((weights @ samples.fixated)[None]),
        normalize_maps(master[y, x][None]),
        atol=1e-4,
    )


def test_dataset_without_fixation_order_uses_all_fixations(photos):
    fixations = Fixations(np.arange(10, 250, 10).reshape(-1, 2), None)
    dataset = Dataset("toronto", [FixationItem("a", photos[0], lambda _: fixations, 3)])
    actual, expected = importance.measure(dataset), importance.measure(dataset, first=None)
    assert actual.images[0].master_auc == expected.images[0].master_auc
    assert actual.images[0].samples["maps"].fixated.shape == (3, 12)


def test_paired_p_value_matches_scipy():
    first_sample, second_sample = np.random.default_rng(0).random((2, 30))
    assert compute_paired_p_value(first_sample, second_sample) == pytest.approx(
        stats.ttest_rel(first_sample, second_sample).pvalue
    )
    assert (
        compute_paired_p_value(first_sample, first_sample)
        == compute_paired_p_value(first_sample[:1], second_sample[:1])
        == 1
    )


@pytest.mark.parametrize("model", ["itti", "gbvs"])
def test_scores_on_osie_match_the_toolbox(model):
    """The tolerances allow for resolution: full size in the reference, 8-pixel cells here."""
    rows = csv.DictReader(get_shared_path("reference/gbvs/scores.csv").read_text().split())
    master, *channels = (row for row in rows if row["model"] == model)
    study = importance.measure(datasets.load(get_shared_path("data/OSIE")), model, first=None)
    correlation = study.compare("correlation with density")
    assert correlation.means == pytest.approx([float(row["cc"]) for row in channels], abs=0.006)
    assert correlation.wins.argmax() == 2
    auc = np.mean([image.master_auc for image in study.images])
    assert auc == pytest.approx(float(master["auc_judd"]), abs=0.015)


def test_features_command_writes_consistent_outputs(cli, photos):
    rows = ["image,observer,x,y"]
    for item in simulate_dataset(photos[:6], lambda maps: maps.color, 20):
        write_image(f"set/{item.name}.png", item.image())
        rows += [
            f"{item.name},{i // 5},{x},{y}" for i, (x, y) in enumerate(item.fixations().points)
        ]
        rows += [f"{item.name},0,{x},0" for x in range(0, 400, 4)]  # excluded by --first 5
    Path("set/fixations.csv").write_text("\n".join(rows))
    exit_code, stdout, _ = cli("study", "features", "set", "--sigma", "12")
    assert exit_code == 0
    summary = json.loads(Path("features/summary.json").read_text())
    correlation = summary["measures"]["correlation with density"]
    assert correlation["wins"] == [1, 0, 0]
    assert f"{correlation['means'][0]:.3f} (100%)" in stdout
    assert summary["settings"] == {"dataset": "set", "model": "itti", "first": 5, "seed": 0}
    assert np.argmax(summary["fits"]["maps"]["weights"]) == 0
    table = list(csv.DictReader(Path("features/per_image.csv").read_text().splitlines()))
    correlations = [float(row["correlation with density: color"]) for row in table]
    assert np.mean(correlations) == pytest.approx(correlation["means"][0])
    assert read_pixels("features/wins.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("toronto", {"first": 0}),
        ("toronto --test ordered", {"first": 0, "test_first": 5}),
        ("ordered --test toronto", {"first": 5, "test_first": 0}),
    ],
)
def test_summary_records_that_toronto_uses_all_fixations(cli, photos, arguments, expected):
    image, fixation_maps = read_pixels(photos[0]), np.empty((1, 2), object)
    fixation_maps[0, 0] = fixation_maps[0, 1] = np.zeros(SHAPE, np.uint8)
    fixation_maps[0, 0][50:250:50, 50:350:100] = 1
    write_image("toronto/Original Image Set/1.png", image)
    io.savemat("toronto/origfixdata.mat", {"white": fixation_maps})
    write_image("ordered/a.png", image)
    Path("ordered/fixations.csv").write_text("image,observer,x,y\na,1,200,150")
    exit_code, _, stderr = cli("study", "features", *arguments.split())
    assert (exit_code, "toronto records no fixation order" in stderr) == (0, True), stderr
    summary, directory = json.loads(Path("features/summary.json").read_text()), arguments.split()[0]
    assert summary["settings"] == {"dataset": directory, "model": "itti", "seed": 0, **expected}
    study = importance.measure(datasets.load(directory), first=None)
    assert summary["master_auc"] == study.images[0].master_auc
