"""The color study's files and tables."""

from pathlib import Path
from typing import Any

import numpy as np

from colorsal._cli import charts, terminal
from colorsal._outputs import manifest
from colorsal._util import tables
from colorsal.priors import CODE_COUNT
from colorsal.studies.color import ColorStudy
from colorsal.studies.color._analysis import Finding
from colorsal.studies.color._components import COMPONENTS, SPACES

FILENAMES = (
    *("summary.json", "color_prior.json"),
    *("colors.csv", "pairs.csv", "components.png", "colors.png"),
)
_TOP_COUNT = 10


def write_report(study: ColorStudy, source: dict[str, Any], directory: Path) -> None:
    associations = study.associations
    study.prior(source).save(directory / "color_prior.json")
    fields = "mic", "shuffled", "shuffled_deviation", "above_chance"
    columns = {field: getattr(associations, field) for field in fields}
    components = {name: {f: columns[f][i] for f in fields} for i, name in enumerate(COMPONENTS)}
    summary = {
        "settings": source,
        "skipped": study.skipped,
        "components": components,
        "weights": associations.weights,
        "weight_intervals": associations.weight_intervals,
        "top_colors": _serialize_top_findings(study, study.colors),
        "top_pairs": _serialize_top_findings(study, study.pairs),
    }
    manifest.write_summary(directory, summary)
    cells = {f.codes[0]: (*_format_hex_colors(study, f), *f[1:]) for f in study.colors}
    header = ["code", "score", "rgb", "photos", "mean_das", "salient"]
    with tables.open_csv_writer(directory / "colors.csv", header) as write_row:
        for code, score in enumerate(study.scores.tolist()):
            write_row([code, score, *cells.get(code, ("", "", "", False))])
    header = ["code", "other_code", "rgb", "other_rgb", "photos", "mean_das", "salient"]
    with tables.open_csv_writer(directory / "pairs.csv", header) as write_row:
        for pair in study.pairs:
            write_row([*pair.codes, *_format_hex_colors(study, pair), *pair[1:]])
    caption = f"{source['dataset']}, gray viewing {source['gray_viewing']}"
    _draw_components(study, caption, directory / "components.png")
    _draw_colors(study, caption, directory / "colors.png")


def print_report(study: ColorStudy, source: dict[str, Any]) -> None:
    associations = study.associations
    weights = {
        name: f"{weight:.2f} [{lower:.2f}, {upper:.2f}]"
        for name, weight, (lower, upper) in zip(
            SPACES["CIELab"], associations.weights, associations.weight_intervals, strict=True
        )
    }
    columns = COMPONENTS, associations.mic, associations.shuffled, associations.above_chance
    rows = [
        [name, f"{mic:.3f}", f"{shuffled:.3f}", "yes" if is_above else "no", weights.get(name, "")]
        for name, mic, shuffled, is_above in zip(*columns, strict=True)
    ]
    header = f"{study.photos} photos", "MIC with DAS", "shuffled", "above chance", "weight [95%]"
    terminal.print_table(header, rows)
    for title, findings in (("colors", study.colors), ("adjacent colors", study.pairs)):
        salient_count = sum(finding.salient for finding in findings)
        print(f"\n{salient_count} of {len(findings)} {title} gain attention.")
        rows = []
        for finding in _select_top_findings(findings):
            colors, codes = _format_hex_colors(study, finding), map(str, finding.codes)
            statistics = f"{finding.das:.3f}", str(finding.photos)
            rows.append([" ".join(colors), " ".join(codes), *statistics])
        if rows:
            terminal.print_table([title, "code", "mean DAS", "photos"], rows)
    if study.skipped:
        print(f"Photos skipped for having no fixations in one viewing: {study.skipped}")
    if source["gray_viewing"] != "recorded":
        print(f"This is an estimate: the gray viewing was {source['gray_viewing']}, not recorded.")


def _select_top_findings(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.salient][:_TOP_COUNT]


def _format_hex_colors(study: ColorStudy, finding: Finding) -> list[str]:
    return [f"#{study.swatches[code].tobytes().hex()}" for code in finding.codes]


def _serialize_top_findings(study: ColorStudy, findings: list[Finding]) -> list[dict[str, Any]]:
    top_findings = _select_top_findings(findings)
    return [{"rgb": _format_hex_colors(study, f), **f._asdict()} for f in top_findings]


def _draw_components(study: ColorStudy, caption: str, path: Path) -> None:
    mics, null_mics, *_, sample = study.associations
    with charts.open_chart(path, 11, 8) as figure:
        figure.suptitle(f"Pixels with a DAS above 0.1 ({caption})")
        for index, axes in enumerate(figure.subplots(3, 3, sharey=True).flat):
            axes.scatter(sample[index], sample[-1], 5, sample[:3].T, linewidths=0)
            title = f"{COMPONENTS[index]}: MIC {mics[index]:.3f}, shuffled {null_mics[index]:.3f}"
            axes.set(title=title, ylabel="" if index % 3 else "DAS", facecolor="0.85")


def _draw_colors(study: ColorStudy, caption: str, path: Path) -> None:
    with charts.open_chart(path, 11, 7) as figure:
        figure.suptitle(f"Colors and their DAS ({caption})")
        panels = figure.subplot_mosaic([["all", "all"], ["colors", "adjacent colors"]])
        codes = [finding.codes[0] for finding in study.colors]
        sizes = [40 if finding.salient else 10 for finding in study.colors]
        das, swatches = [finding.das for finding in study.colors], study.swatches[codes] / 255
        panels["all"].scatter(codes, das, sizes, swatches, edgecolors="0.4", linewidths=0.3)
        x_label = "Color code (large: gains attention)"
        panels["all"].set(xlabel=x_label, ylabel="Mean DAS", xlim=(0, CODE_COUNT))
        for name, findings in (("colors", study.colors), ("adjacent colors", study.pairs)):
            axes, top_findings = panels[name], _select_top_findings(findings)
            for index, finding in enumerate(top_findings):
                width, colors = 0.8 / len(finding.codes), _format_hex_colors(study, finding)
                positions = index - 0.4 + width * np.arange(len(finding.codes))
                axes.bar(positions, finding.das, width, align="edge", color=colors, edgecolor="0.4")
            labels = ["\n".join(map(str, finding.codes)) for finding in top_findings]
            axes.set_xticks(range(len(labels)), labels)
            title = f"The most attractive {name}" if top_findings else f"No {name} stand out"
            axes.set(title=title, ylabel="Mean DAS")
