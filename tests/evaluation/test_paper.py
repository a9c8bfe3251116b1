import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from colorsal import datasets, evaluation
from colorsal._cli import paper_figures, paper_table
from colorsal._cli.chart_worker import open_chart_renderer
from colorsal._cli.evaluation_jobs import _split_label
from colorsal.priors import ColorPrior
from tests.evaluation.conftest import NAMES, build_objects
from tests.support import read_directory, read_pixels, write_image

LABELS = [
    r"\input{x} 50% & $a_1^2$ #~",
    "[a](b) *c* <b>d</b> | `e` &amp;",
    "=1+1",
    "*--x'' w/o",
    "Müller's U²-Net, β=Ω ą 网络",
]


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_one_command_writes_all_tables_and_figures(cli, tmp_path):
    for seed, name in enumerate(["A", "B"]):
        shutil.copytree(build_objects(tmp_path / name, 7 * seed) / "masks", f"preds/{name}")
    write_image("gaze/a.png", read_pixels("A/images/a.png"))
    Path("gaze/f.csv").write_text("image,x,y\na,30,20")
    shutil.copytree("preds/A", "preds/Eyes")
    arguments = [
        "A",
        "B",
        "Eyes=gaze",
        "--method",
        "Plain=center",
        "--maps",
        "Ours=preds/{dataset}",
    ]
    code, _, errors = cli("evaluate", *arguments, "--metrics", "mae,f_max,nss", "-o", "out")
    assert code == 0, errors

    baseline_row, model_row = read_csv_rows("out/table.csv")
    columns = ["A mae", "A f_max", "B mae", "B f_max", "Eyes nss"]
    assert list(baseline_row) == ["method", *columns, "notes", "significant_in", "best_in"]
    assert (baseline_row["best_in"], model_row["best_in"]) == ("", "; ".join(columns))
    expected = evaluation.evaluate(datasets.load("B"), ["center"]).scores["center"]
    assert float(baseline_row["B mae"]) == expected["mae"]
    assert json.loads(Path("out/B/summary.json").read_text())["methods"][0]["label"] == "Plain"
    markdown = Path("out/table.md").read_text("utf-8")
    assert r"| Ours | **0.000**\* | **1.000**\* | **0.000**\* |" in markdown
    latex = Path("out/table.tex").read_text()
    assert r"\multicolumn{2}{c}{B} & \multicolumn{1}{c}{Eyes}" in latex
    assert rf"Plain & {float(baseline_row['A mae']):.3f} & " in latex
    assert r"Ours & \textbf{0.000}\rlap{\textsuperscript{{*}}} & \textbf{1.000}" in latex
    for name in ("curves", "comparison"):
        assert Path(f"out/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert read_pixels(f"out/{name}.png").std() > 0


@pytest.fixture
def table_directory(mask_dataset, tmp_path):
    (mask_dataset / "masks/a.png").unlink()
    result = evaluation.evaluate(datasets.load(mask_dataset), dict.fromkeys(LABELS, "center"))
    paper_table.write_tables(
        {"R&D_1%": result}, {"R&D_1%": ["mae"]}, LABELS, LABELS[0], [], tmp_path
    )
    return tmp_path


def test_labels_are_escaped_in_markdown_and_csv(table_directory):
    page = (table_directory / "table.md").read_text("utf-8")
    tokens = MarkdownIt().enable("table").parse(page)
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [[(part.type, part.content) for part in cell] for cell in cells[2:-2:2]] == [
        [("text", label)] for label in LABELS
    ]
    assert cells[-2][0].content == "R&D_1% lacks 1 of its 5 images."
    assert read_csv_rows(table_directory / "table.csv")[2]["method"] == "'=1+1"


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex with booktabs, and pdftotext",
)
def test_the_table_compiles_and_shows_the_names(table_directory):
    (table_directory / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = [
        "pdflatex",
        "-halt-on-error",
        "-interaction=nonstopmode",
        "-no-shell-escape",
        "paper",
    ]
    compiled = subprocess.run(command, cwd=table_directory, capture_output=True, check=False)
    assert compiled.returncode == 0, compiled.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=table_directory)
    for expected in (r"\input{x} 50% &", "[a](b) *c* <b>d</b> |", "=1+1", "*--x", "β", "[U+7F51]"):
        assert expected in text.decode()


def test_labels_and_directories_may_contain_an_equals_sign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs/lr=0.1").mkdir(parents=True)
    for label in ("", "Ours", "w/o edges", "k=80"):
        for location in ("runs/lr=0.1", "runs/lr=0.1/{}.png", "runs/{dataset}"):
            assert _split_label(f"{label}={location}" if label else location) == (label, location)


def test_background_figures_are_published_only_on_success(tmp_path):
    curves = ["m"], [paper_figures.Curves("A", ("x", "y"), {"m": np.eye(2)}, {})]
    with open_chart_renderer(tmp_path / "out", in_background=True) as render_chart:
        render_chart(paper_figures.write_curves, curves, "curves.png")
    assert sorted(read_directory(tmp_path / "out")) == ["curves.pdf", "curves.png"]
    assert read_pixels(tmp_path / "out/curves.png").std() > 0
    with (
        pytest.raises(OSError, match="chart rendering failed: ValueError"),
        open_chart_renderer(tmp_path / "none", in_background=True) as render_chart,
    ):
        render_chart(paper_figures.write_comparison, ([], []), "a.png")
    assert not (tmp_path / "none").exists()


class CountingMaps(evaluation.Maps):
    def __init__(self, location, stop_at=None):
        super().__init__(location)
        self.names, self._stop_at = [], stop_at

    def map(self, item, photo):
        if item.name == self._stop_at:
            raise KeyboardInterrupt
        self.names.append(item.name)
        return super().map(item, photo)


def test_only_new_or_changed_maps_are_scored(mask_dataset, tmp_path):
    maps, cache = shutil.copytree(mask_dataset / "images", tmp_path / "maps"), tmp_path / "cache"

    def run_cached(*other_methods):
        dataset, source = datasets.load(mask_dataset), CountingMaps(maps)
        cached = evaluation.evaluate(dataset, [*other_methods, source], cache=cache)
        uncached = evaluation.evaluate(dataset, [*other_methods, evaluation.Maps(maps)])
        assert cached.estimates == uncached.estimates
        return sorted(source.names), cached.reused

    with pytest.raises(KeyboardInterrupt):
        evaluation.evaluate(
            datasets.load(mask_dataset), [CountingMaps(maps, "b")], cache=cache, workers=1
        )
    assert run_cached() == (["b", "d[red]"], 3)
    assert run_cached("center") == ([], 5)
    assert run_cached("center") == ([], 10)
    assert run_cached("center:max_side=9") == ([], 5)
    write_image(maps / "a.png", 255 - read_pixels(maps / "a.png"))
    write_image(mask_dataset / "masks/b.png", 255 - read_pixels(mask_dataset / "masks/b.png"))
    assert run_cached() == (["a", "b"], 3)
    write_image(mask_dataset / "images/a.png", read_pixels(mask_dataset / "images/a.png")[::-1])
    assert run_cached("center") == ([], 8)

    (cache_path,) = cache.iterdir()
    for corrupt_content in (b"nonsense" * 99, cache_path.read_bytes()[:5000]):
        cache_path.write_bytes(corrupt_content)
        assert run_cached() == (sorted(NAMES), 0)


def test_changed_fixations_on_another_image_invalidate_the_cache(mask_dataset, tmp_path):
    def count_hits(rows, **options):
        (tmp_path / "f.csv").write_text(f"image,x,y\na,30,20\n{rows}")
        data = datasets.load(mask_dataset / "images", fixations=tmp_path / "f.csv", **options)
        return evaluation.evaluate(data, ["center"], cache=tmp_path).reused

    assert [count_hits("b,5,5"), count_hits("b,5,5"), count_hits("b,9,9")] == [0, 2, 0]
    assert count_hits("b,9,9", sigma=2) == 0


def test_a_replaced_weights_file_changes_the_fingerprint(mask_dataset, tmp_path):
    def compute_fingerprint(weights):
        ColorPrior(weights, {}).save(tmp_path / "prior.json")
        method = evaluation.Method("rc", weights=str(tmp_path / "prior.json"))
        return method.fingerprint(datasets.load(mask_dataset)[0])

    assert (
        compute_fingerprint((1, 1, 1))
        == compute_fingerprint((1, 1, 1))
        != compute_fingerprint((1, 2, 1))
    )
