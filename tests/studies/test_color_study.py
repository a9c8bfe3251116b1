"""The color study on simulated observers, since no public dataset has paired viewings."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from skimage.color import rgb2lab

import colorsal
from colorsal import fast
from colorsal._image import validation
from colorsal.data import DEFAULT_PRIOR
from colorsal.datasets import Dataset, FixationItem, Fixations
from colorsal.priors import ColorPrior, color_codes
from colorsal.studies import color
from colorsal.studies.color import _components, differences
from tests.support import load_sample, make_noise, read_directory, read_pixels, write_image

PATCH_SIDE, GRID_SHAPE = 16, (5, 6)
PALETTE = make_noise(1, 60, seed=5)[0]
LAB = rgb2lab(PALETTE)
CODES = color_codes(PALETTE)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Map each image path to the palette indices of its patches."""
    directory, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    patches = {
        directory / f"{index:03}.png": rng.integers(len(PALETTE), size=GRID_SHAPE)
        for index in range(150)
    }
    for path, palette_indices in patches.items():
        write_image(path, PALETTE[palette_indices].repeat(PATCH_SIDE, 0).repeat(PATCH_SIDE, 1))
    return patches


def simulate_fixations(palette_indices, preference, rng):
    """Return color and gray fixations. Only the color viewing is weighted by `preference`."""
    base_weights = rng.lognormal(0, 0.3, palette_indices.size)
    viewings = []
    for probabilities in (base_weights * preference[palette_indices.ravel()], base_weights):
        rows, columns = np.divmod(
            rng.choice(palette_indices.size, 270, p=probabilities / probabilities.sum()),
            GRID_SHAPE[1],
        )
        viewings.append(
            (np.column_stack([columns, rows]) + rng.uniform(0.2, 0.8, (270, 2))) * PATCH_SIDE
        )
    return viewings


def simulate_study(photos, preference, seed=0):
    rng, viewings = np.random.default_rng(seed), ([], [])
    for path, palette_indices in photos.items():
        for items, points in zip(
            viewings, simulate_fixations(palette_indices, preference, rng), strict=True
        ):
            items.append(FixationItem(path.stem, path, lambda _, p=points: Fixations(p, None), 5))
    return color.study(*(Dataset("simulated", items) for items in viewings), resamples=20)


@pytest.mark.parametrize("channel", range(3))
def test_the_preferred_channel_gets_the_highest_weight(photos, channel):
    values = LAB[:, channel]
    associations = simulate_study(
        photos, np.exp((values - values.mean()) / values.std())
    ).associations
    lower_bounds, upper_bounds = associations.weight_intervals.T
    assert lower_bounds[channel] > max(1 / 3, *np.delete(associations.weights, channel))
    assert associations.above_chance[3 + channel]
    assert associations.weights == pytest.approx(
        associations.mic[3:6] / associations.mic[3:6].sum()
    )
    assert ((lower_bounds < associations.weights) & (associations.weights < upper_bounds)).all()


def test_preferred_colors_have_the_highest_das(photos):
    preferred_indices = [3, 17, 40]
    preference = np.where(np.isin(np.arange(len(PALETTE)), preferred_indices), 4, 1)
    study = simulate_study(photos, preference)
    assert {finding.codes[0] for finding in study.colors if finding.salient} == set(
        CODES[preferred_indices]
    )
    assert {finding.codes[0] for finding in study.colors[:3]} == set(CODES[preferred_indices])
    np.testing.assert_array_equal(
        study.swatches[CODES[preferred_indices]], PALETTE[preferred_indices]
    )
    assert all(set(pair.codes) & set(CODES[preferred_indices]) for pair in study.pairs[:10])
    scores = study.prior({}).scores
    assert set(np.flatnonzero(scores > 0.2)) == set(CODES[preferred_indices])
    assert np.count_nonzero(scores == np.float32(0.1)) == 4096 - 3


@pytest.mark.parametrize("seed", range(3))
def test_null_data_gives_no_findings(photos, seed):
    study = simulate_study(photos, np.ones(len(PALETTE)), seed)
    assert not study.associations.above_chance.any()
    assert study.associations.shuffled.min() > 0
    assert study.associations.weights == pytest.approx([1 / 3] * 3, abs=0.04)
    assert len(study.colors) > 50
    assert not any(finding.salient for finding in study.colors + study.pairs)


def test_das_is_color_minus_gray_density(photos):
    path = next(iter(photos))
    color_item, gray_item = (
        FixationItem("a", path, lambda _, p=p: Fixations(np.array([p]), None), 3)
        for p in ((20, 30), (70, 50))
    )
    das = differences.difference(color_item, gray_item, read_pixels(path))
    assert (das[30, 20], das[50, 70], das[0, 90]) == (1, -1, 0)
    # A model map with the same pixel ranking as the density gives a DAS of 0.
    das = differences.difference(
        color_item, lambda gray: color_item.density() ** 0.1, read_pixels(path)
    )
    np.testing.assert_allclose(das, 0, atol=1e-5)


def test_color_codes_and_hsi():
    colors = np.array(
        [(0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 0, 255), (50, 150, 100)], np.uint8
    )
    levels = (rgb2lab(colors) * (2.55, 1, 1) + (0, 127, 127)).astype(int).clip(0, 255) // 16
    np.testing.assert_array_equal(color_codes(colors), levels @ [256, 16, 1])
    hsi = [(0, 0, 0), (0, 0, 1), (0, 1, 1 / 3), (240, 1, 1 / 3), (150, 0.5, 100 / 255)]
    np.testing.assert_allclose(_components.compute_components(colors)[6:].T, hsi)


def test_gray_twin_preserves_lightness():
    rgb = make_noise(40, 40)
    twin = color.gray_twin(rgb)
    np.testing.assert_allclose(
        rgb2lab(np.dstack([twin] * 3))[..., 0], rgb2lab(rgb)[..., 0], atol=0.3
    )
    ramp = np.arange(256, dtype=np.uint8)[None]
    np.testing.assert_array_equal(color.gray_twin(ramp), ramp)


def test_twins_study_and_map_commands_end_to_end(cli, photos):
    directory = next(iter(photos)).parent
    assert cli("study", "twins", directory, "--observers", "4")[0] == 0
    trials = list(csv.DictReader(Path("twins/viewing_list.csv").read_text().splitlines()))
    assert set(Counter((row["observer"], row["photo"]) for row in trials).values()) == {1}
    assert set(Counter((row["photo"], row["version"]) for row in trials).values()) == {2}
    assert set(Counter((row["observer"], row["version"]) for row in trials).values()) == {75}
    np.testing.assert_array_equal(
        read_pixels("twins/gray/007.png", "L"), color.gray_twin(read_pixels(directory / "007.png"))
    )

    rng, rows = np.random.default_rng(0), ["Image,Version,X,Y"]
    for path, palette_indices in list(photos.items())[:60]:
        viewings = simulate_fixations(palette_indices, np.exp(LAB[:, 2] / 40), rng)
        for version, points in zip(("Colour", "grey"), viewings, strict=True):
            rows += [f"{path.name},{version},{x:.1f},{y:.1f}" for x, y in points]
    Path("twins/fixations.csv").write_text("\n".join([*rows, "099,color,5,5"]))
    exit_code, stdout, _ = cli("study", "color", "twins", "--sigma", "5", "--resamples", "5")
    assert exit_code == 0
    assert "no fixations in one viewing: 1" in stdout
    assert len(list(Path("color/das").iterdir())) == 60
    assert len(Path("color/colors.csv").read_text().splitlines()) == 1 + 4096
    assert read_pixels("color/colors.png").std() > 0 < read_pixels("color/components.png").std()
    weights = json.loads(Path("color/summary.json").read_text())["weights"]
    assert np.argmax(weights) == 2

    prior = ColorPrior.load("color/color_prior.json")
    assert prior.weights == pytest.approx(weights, abs=1e-4)
    write_image("photo.png", load_sample())
    expected = fast.rncw(load_sample(), weights=prior.weights)
    assert (expected != fast.rncw(load_sample())).any()
    for weights_argument in (prior, "color/color_prior.json", Path("color/color_prior.json")):
        np.testing.assert_array_equal(
            colorsal.saliency("photo.png", weights=weights_argument), expected
        )
    assert cli("map", "photo.png", "-o", "out", "--prior", "color/color_prior.json")[0] == 0
    np.testing.assert_array_equal(
        read_pixels("out/photo.png", "L"), validation.convert_to_uint8(expected)
    )
    assert (
        "gbvs takes no color prior"
        in cli("map", "photo.png", "-o", "out", "--method", "gbvs", "--prior", DEFAULT_PRIOR)[2]
    )

    options = "--stand-in", "center", "--names", "010", "019", "--resamples", "2"
    exit_code, stdout, _ = cli("study", "color", "twins", *options)
    assert (exit_code, "10 photos" in stdout, "This is an estimate" in stdout) == (0, True, True)


def test_missing_gray_viewing_is_rejected(cli):
    write_image("set/a.png", load_sample())
    Path("set/f.csv").write_text("image,x,y\na,3,4")
    assert "no row has gray in a column named version" in cli("study", "color", "set")[2]
    assert "expected at least 5" in cli("study", "color", "set", "--gray", "set/f.csv")[2]
    assert "must be even" in cli("study", "twins", "set", "--observers", "3")[2]


def test_adding_an_image_requires_overwrite_for_twins(cli):
    for name in "abc":
        write_image(f"set/{name}.png", make_noise(8, 8))
    assert cli("study", "twins", "set")[0] == cli("study", "twins", "set")[0] == 0
    assert cli("study", "twins", "set", "--observers", "2")[0] == 1
    expected = read_directory("twins")
    write_image("set/d.png", make_noise(8, 8))
    exit_code, _, stderr = cli("study", "twins", "set")
    assert exit_code == 1
    assert re.search(r"viewing_list.csv .*3 images.*4 images.*--overwrite", stderr)
    assert read_directory("twins") == expected
    assert cli("study", "twins", "set", "--overwrite")[0] == 0
    assert "gray/d.png" in Path("twins/viewing_list.csv").read_text()


@pytest.mark.parametrize("column", ["photo", "stim_file"])
def test_escaped_names_from_the_viewing_list_match_their_images(cli, column):
    names = {"-x", "=1+1", "+a", "@b", "c"}
    for name in names:
        write_image(f"set/{name}.png", make_noise(40, 40))
    assert cli("study", "twins", "set", "--observers", "2")[0] == 0
    trials = list(csv.DictReader(Path("twins/viewing_list.csv").read_text().splitlines()))
    assert "'=1+1.png" in {trial["photo"] for trial in trials}
    rows = [f"{t[column]},{t['version']},{10 if t['version'] == 'gray' else 30},20" for t in trials]
    Path("twins/fixations.csv").write_text("\n".join(["image,version,x,y", *rows]))
    exit_code, _, stderr = cli("study", "color", "twins", "--sigma", "2", "--resamples", "2")
    assert exit_code == 0, stderr
    assert {path.stem for path in Path("color/das").iterdir()} == names
