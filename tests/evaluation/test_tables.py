"""The marks and notes of the results table."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from colorsal import datasets, evaluation
from colorsal._cli import paper_table
from colorsal._cli.published_scores import load_published_scores
from colorsal.data import SAMPLE_PHOTO
from colorsal.evaluation import _training_images
from colorsal.methods import METHODS
from tests.evaluation.test_paper import read_csv_rows
from tests.support import read_pixels, write_image


def read_tables():
    """Return the text of each format, without escapes and without LaTeX comments."""
    texts = [
        Path(f"evaluation/table.{suffix}").read_text("utf-8") for suffix in ("md", "tex", "csv")
    ]
    return [" ".join(line for line in text.splitlines() if line[:1] != "%") for text in texts]


def test_a_table_with_a_reference_a_missing_dataset_and_published_scores(cli, mask_dataset):
    shutil.copytree(mask_dataset / "masks", "ours/A")
    shutil.copytree(mask_dataset / "images", "rival/A")
    shutil.copytree(mask_dataset / "images", "rival/B")
    Path("p.csv").write_text(
        "Method;Dataset;MAE;max F;Source\nRBD;\uff42;0,165;;Zhu\xa02014\nX;C;0,1;0,9;", "utf-8"
    )
    arguments = ["A=set", "B=set", "--method", "center", "--metrics", "mae,iou,e_adaptive"]
    arguments += ["--maps", "Rival=rival/{dataset}", "--maps", "Ours=ours/{dataset}/{}.png"]
    code, output, errors = cli(
        "evaluate", *arguments, "--reference", "Ours", "--published", "p.csv"
    )
    assert code == 0, errors
    assert "difference from Ours" in output
    assert "ignored datasets: C" in errors

    rows = {row["method"]: row for row in read_csv_rows("evaluation/table.csv")}
    assert list(rows) == ["center", "Rival", "Ours", "RBD (published)"]
    assert (rows["Ours"]["A mae"], rows["Ours"]["B mae"]) == ("0.0", "")
    assert (rows["RBD (published)"]["A mae"], rows["RBD (published)"]["B mae"]) == ("", "0.165")
    per_image = read_csv_rows("evaluation/A/per_image.csv")

    def get_scores(label, metric):
        return [float(row[metric]) for row in per_image if row["method"] == label]

    tests = [(label, m) for label in ("center", "Rival") for m in ("mae", "iou", "e_adaptive")]
    p_values = [
        stats.ttest_rel(get_scores(*test), get_scores("Ours", test[1])).pvalue for test in tests
    ]
    for (label, metric), adjusted in zip(
        tests, stats.false_discovery_control(p_values), strict=True
    ):
        assert (f"A {metric}" in rows[label]["significant_in"]) == (adjusted < 0.05)
    assert "B" not in rows["Rival"]["significant_in"]  # the reference has no maps for B
    summary = json.loads(Path("evaluation/A/summary.json").read_text())
    assert summary["methods"][0]["scores"]["mae"]["p_value"] == pytest.approx(p_values[0])
    markdown, latex, _ = read_tables()
    assert "| RBD† | \N{EN DASH} |" in markdown
    assert r"RBD\rlap{\textsuperscript{$\dagger$}} & -- &" in latex
    assert all("Zhu 2014" in text for text in read_tables())


def test_the_correction_removes_a_borderline_result():
    cells = [paper_table._Cell(p_value=value) for value in (0.001, 0.04, 0.5)]
    paper_table._mark_significant(cells)
    assert [cell.is_significant for cell in cells] == [True, False, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("method,dataset,mae\nX,A,16.5", "line 2: mae must be at most 1"),
        ("method,dataset,mae\nX,A,0.1\nX,a,0.2", "line 3: X has two values of mae"),
        ("method,dataset,mae\n,A,0.1", "line 2: method and dataset must not be empty"),
        ("method,dataset,mae\nX,B,0.1", "no row has the dataset A"),
        ("method,dataset,accuracy\nX,A,0.1", "expected a column for one of mae"),
        ("method,mae\nX,0.1", "dataset"),
    ],
)
def test_invalid_published_scores_are_rejected(tmp_path, content, message):
    (tmp_path / "p.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        load_published_scores([tmp_path / "p.csv"], ["A"])


def test_a_subset_and_training_images_are_noted_in_every_table(cli, mask_dataset, monkeypatch):
    image_hash = _training_images.compute_perceptual_hash(read_pixels(SAMPLE_PHOTO))
    monkeypatch.setattr(_training_images, "_load_hashes", lambda: {"DUTS-TR": image_hash[None]})
    write_image(
        mask_dataset / "images/b.png", np.asarray(Image.open(SAMPLE_PHOTO).resize((80, 60)))
    )
    code, output, _ = cli("evaluate", "ECSSD=set", "--method", "gaze", "--method", "center")
    assert code == 0
    assert "gaze was trained on 1 of these 5 images, such as b" in output
    assert "lacks 995 of its 1000 images" in output
    for text in read_tables():
        assert "ECSSD lacks 995 of its 1000 images" in text
        assert "gaze was trained on 1 of the 5 images" in text
        assert "center was trained" not in text
    assert evaluation.evaluate(datasets.load("set"), ["gaze"]).training_images == {"gaze": ["b"]}


def test_the_perceptual_hash_is_stable_and_robust(monkeypatch):
    assert {name: len(hashes) for name, hashes in _training_images._load_hashes().items()} == {
        "DUTS-TR": 10553,
        "OSIE": 600,
    }
    image, encoded = Image.fromarray(read_pixels(SAMPLE_PHOTO)), io.BytesIO()
    assert not _training_images.find_training_set(np.asarray(image))
    # If this changes, regenerate the shipped hashes with write_training_hashes.py.
    stored = np.frombuffer(bytes.fromhex("645069180b45f7560b40fb3f5f7f9852"), "<u8")
    monkeypatch.setattr(_training_images, "_load_hashes", lambda: {"sample": stored[None]})
    image.resize((224, 224)).convert("L").save(encoded, "JPEG", quality=40)
    for copy in (image, Image.open(encoded).convert("RGB")):
        assert _training_images.find_training_set(np.asarray(copy)) == "sample"


def test_every_trained_method_has_its_training_sets():
    trained = {name for name, method in METHODS.items() if method.trainer}
    assert trained <= _training_images._TRAINING_SETS.keys()
