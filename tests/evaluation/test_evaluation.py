import csv
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from colorsal import datasets, evaluation, fast, metrics
from colorsal._image import validation
from colorsal.evaluation._paired import PairedStatistics
from tests.evaluation.conftest import NAMES
from tests.support import get_shared_path, make_blobs, read_pixels, write_image


def read_summary():
    return json.loads(Path("evaluation/summary.json").read_text())


def read_per_image_rows():
    return list(csv.DictReader(Path("evaluation/per_image.csv").read_text().splitlines()))


@given(st.integers(2, 30), st.sampled_from([1, 7]), st.integers(0, 999))
def test_intervals_equal_a_paired_t_test_at_each_peak(count, length, seed):
    values, reference = np.random.default_rng(seed).random((2, count, length))
    statistics = PairedStatistics(length)
    for pair in zip(values, reference, strict=True):
        statistics.add(*pair)
    values, reference = (scores[:, scores.mean(0).argmax()] for scores in (values, reference))
    value, difference, interval = statistics.compute_estimate()
    assert (value, difference) == pytest.approx((values.mean(), values.mean() - reference.mean()))
    assert statistics.compute_p_value() == pytest.approx(stats.ttest_rel(values, reference).pvalue)
    assert interval == pytest.approx(
        stats.ttest_rel(values, reference).confidence_interval(), abs=1e-7
    )


def test_dataset_scores_match_pysodmetrics():
    expected = next(
        csv.DictReader(get_shared_path("reference/object_metrics/summary.csv").read_text().split())
    )
    original = evaluation.Maps(get_shared_path("reference/rc") / "{}_RC.png", label="original")
    estimates = evaluation.evaluate(
        datasets.load(get_shared_path("data/ECSSD")), [original, "rc"]
    ).estimates
    for metric in metrics.ObjectScores.NAMES:
        assert estimates["original"][metric].value == pytest.approx(
            float(expected[metric]), abs=1e-6
        )
        assert abs(estimates["rc"][metric].difference) < 0.002


def test_a_method_and_its_stored_maps_score_the_same(cli, mask_dataset):
    assert cli("map", mask_dataset / "images", "-o", "_stored", "--method", "rc")[0] == 0
    methods = ["--method", "rc", "--method", "rncw:k=5:weights=1,2,3"]
    code, table, _ = cli("evaluate", mask_dataset, *methods, "--maps", "_stored")
    assert code == 0
    rc, other, stored = read_summary()["methods"]
    assert read_summary()["format_version"] == 1
    assert other["settings"]["options"] == {"k": 5, "weights": [1, 2, 3]}
    assert stored["scores"] == rc["scores"]
    assert f"{other['scores']['mae']['value']:.4f}" in table
    assert "[{:+.4f}, {:+.4f}]".format(*other["scores"]["mae"]["interval"]) in table

    rows = {row["image"]: row for row in read_per_image_rows() if row["method"] == "rc"}
    assert rows.keys() == {*NAMES, "'=c"} - {"=c"}
    saliency = validation.convert_to_uint8(fast.rc(read_pixels(mask_dataset / "images/b.png")))
    expected = metrics.object_scores(saliency, read_pixels(mask_dataset / "masks/b.png", "L"))
    assert {name: float(rows["b"][name]) for name in expected} == expected
    assert read_pixels("evaluation/curves.png").std() > 0
    assert read_pixels("evaluation/cases.png").shape[0] > 5 * 60


def test_maps_of_another_size_are_resized(cli, mask_dataset):
    for name in NAMES:
        mask = read_pixels(mask_dataset / f"masks/{name}.png", "L")
        write_image(f"maps/{name.upper()}.png", mask.repeat(2, 0).repeat(3, 1) * np.uint16(257))
    assert cli("evaluate", mask_dataset, "--maps", "maps")[0] == 0
    assert read_summary()["methods"][0]["scores"]["f_max"]["value"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--maps", "maps"], "no map for 4 of 5 images"),
        (["--maps", "maps/{}.png"], "no map for 4 of 5 images"),
        (["--maps", "nowhere"], "nowhere: No such file"),
        (["--method", "rc", "--method", "rc"], "with unique labels"),
        (["--method", "rc:size=3"], "rc has no option 'size'"),
        (["--method", "rc:k"], "write options as"),
        (["--method", "center", "--backend", "cuda"], "center has no cuda backend"),
        (["--sigma", "3"], "sigma applies to fixations"),
        (["--maps", "set/masks", "--max-side", "9"], "--max-side applies to a --method"),
        (["--maps", "set/masks", "--backend", "cpu"], "--backend applies to a --method"),
        (["--screen", "800x600"], "screen applies to a table of fixations"),
        (["--columns", "x=a"], "columns applies to a table of fixations"),
        (["--shown", "fitted"], "shown needs the screen's size"),
        (["--metrics", "mae,nss"], "unknown metric 'nss': choose from mae,"),
        (["--reference", "rc"], "unknown reference 'rc': choose from rncw"),
        (["b=set", "--maps", "typo/{dataset}"], "typo/set: No such file"),
        (["--example", "z"], "no dataset has an image with that name"),
        (["set"], "duplicate dataset name set"),
        (["b=set", "--maps", "maps"], "must contain {dataset}"),
        (["../b=set"], "not a valid directory name"),
        (["--layout", "toronto"], "found no file origfixdata.mat"),
    ],
)
def test_invalid_arguments_are_rejected(cli, mask_dataset, arguments, message):
    write_image("maps/a.png", make_blobs(60, 80))
    code, _, errors = cli("evaluate", mask_dataset, *arguments)
    assert code == 1
    assert message in errors.splitlines()[-1]
    assert not list(Path().glob("evaluation/*"))


def test_a_corrupt_map_aborts_the_run_and_preserves_earlier_outputs(cli, mask_dataset):
    assert cli("map", mask_dataset / "images", "-o", "maps")[0] == 0
    assert cli("evaluate", mask_dataset, "--maps", "maps")[0] == 0
    before = {path: path.read_bytes() for path in Path("evaluation").iterdir()}
    Path("maps/d[red].png").write_bytes(b"")
    code, _, errors = cli("evaluate", mask_dataset, "--maps", "maps")
    assert (code, errors.splitlines()[-1]) == (1, "colorsal: maps/d[red].png: the file is empty")
    assert {path: path.read_bytes() for path in Path("evaluation").iterdir()} == before


def test_fixation_scores_match_the_metric_functions(cli, mask_dataset):
    points = {"a": [(30, 20), (40, 30), (5, 5)], "b": [(50, 40), (25, 25)]}
    rows = [f"{name},{x},{y}" for name in points for x, y in points[name]]
    Path("gaze.csv").write_text("\n".join(["image,x,y", *rows, "a,80,3", "=c,-1,0"]))
    options = ["--images", mask_dataset / "images", "--fixations", "gaze.csv", "--sigma", "4"]
    code, table, _ = cli("evaluate", mask_dataset, *options, "--method", "hc", "--method", "center")
    assert code == 0
    assert "skipped for having no fixations: 1" in table
    metadata = read_summary()["dataset"]
    assert (metadata["images"], metadata["without_fixations"], metadata["fixations_outside"]) == (
        2,
        ["=c"],
        2,
    )
    row, saliency = read_per_image_rows()[0], fast.hc(read_pixels(mask_dataset / "images/a.png"))
    density = metrics.density_map(points["a"], (60, 80), 4)
    for name, expected in [
        ("nss", metrics.nss(saliency, points["a"])),
        ("kl", metrics.kl(saliency, density)),
        ("shuffled_auc", metrics.shuffled_auc(saliency, points["a"], points["b"])),
    ]:
        assert float(row[name]) == pytest.approx(expected)


def test_a_single_image_has_no_intervals(cli):
    write_image("set/a.jpg", make_blobs(40, 50))
    Path("set/f.csv").write_text("image,x,y\na,20,20")
    for _ in range(2):  # the second run must not read the first one's results
        arguments = ["--method", "center", "--method", "hc", "-o", "set/out"]
        assert cli("evaluate", "set", *arguments)[0] == 0
    scores = json.loads(Path("set/out/summary.json").read_text())["methods"][1]["scores"]
    assert scores["nss"]["interval"] is None
    assert "shuffled_auc" not in scores


def test_memory_does_not_grow_with_the_images(mask_dataset):
    dataset = datasets.load(mask_dataset)

    def measure_peak_memory(copy_count):
        repeated = replace(dataset, items=dataset.items * copy_count)
        tracemalloc.start()
        evaluation.evaluate(repeated, ["center"], workers=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    measure_peak_memory(1)
    assert (
        measure_peak_memory(60) < measure_peak_memory(6) + 300_000
    )  # a curve kept for each image would take 550 kB


def test_empty_and_mismatched_masks_are_scored_and_reported(cli, mask_dataset):
    wider = np.pad(read_pixels(mask_dataset / "masks/a.png", "L"), ((0, 0), (0, 2)))
    write_image(mask_dataset / "masks/a.png", wider)
    write_image(mask_dataset / "masks/b.png", np.zeros((60, 80), np.uint8))
    code, text, _ = cli("evaluate", mask_dataset, "--maps", mask_dataset / "masks")
    assert code == 0
    assert "Empty masks, included in the scores: 1, such as b" in text
    assert "differ in size from their image: 1, such as a" in text
    metadata = read_summary()["dataset"]
    assert (metadata["empty_masks"], metadata["masks_of_other_size"]) == (["b"], ["a"])
    assert [float(row["mae"]) for row in read_per_image_rows()] == [0] * 5
    (item,) = (item for item in datasets.load(mask_dataset) if item.name == "a")
    assert (item.mask().shape, item.stored_mask()[0].shape) == ((60, 80), (60, 82))
