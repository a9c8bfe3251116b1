"""The curve and comparison figures of `colorsal evaluate`. Their inputs are picklable."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from colorsal._cli import charts
from colorsal._cli.terminal import escape_control_characters
from colorsal._util.types import Array

PANEL_WIDTH, PANEL_GAP = 240, 6  # pixels
_PIXELS_PER_INCH = 200
_LINE_STYLES = "-", "--", ":", "-."


class Curves(NamedTuple):
    """The mean curves of one dataset, keyed by method label."""

    dataset_name: str
    axis_labels: tuple[str, str]
    curves: Mapping[str, Array]
    f_curves: Mapping[str, Array]


class Comparison(NamedTuple):
    labels: list[str]
    rows: list[tuple[str, str, Array]]  # dataset name, image name and the row of panels


def write_curves(data: tuple[list[str], list[Curves]], path: Path) -> None:
    """Take the method labels and each dataset's curves. Plot one column per dataset."""
    labels, datasets = data
    plot_type_count = 1 + any(dataset.f_curves for dataset in datasets)
    row_count, column_count = plot_type_count, len(datasets)
    if column_count == 1:
        row_count, column_count = 1, plot_type_count
    # The leading space stops matplotlib from hiding a label that starts with an underscore.
    legend_labels = [f" {fill(escape_control_characters(label), 40)}" for label in labels]
    width = 3.4 * column_count
    legend_entry_width = 0.7 + 0.085 * min(max(map(len, legend_labels)), 40)
    legend_column_count = max(min(int(width / legend_entry_width), 6), 1)
    height = 3.1 * row_count + 0.25 * -(-len(labels) // legend_column_count)
    with charts.open_chart(path, width, height, pdf=True) as figure:
        grid = figure.subplots(row_count, column_count, squeeze=False).reshape(plot_type_count, -1)
        for (axes, *f_axes), (name, axis_labels, curves, f_curves) in zip(
            grid.T, datasets, strict=True
        ):
            lines = _plot_curves(axes, labels, curves, name, axis_labels, 1)
            if f_curves:
                points = {label: np.array([np.arange(256), f]) for label, f in f_curves.items()}
                _plot_curves(f_axes[0], labels, points, name, ("Threshold", "F-measure"), 255)
            elif f_axes:
                f_axes[0].remove()
        figure.legend(lines, legend_labels, loc="outside lower center", ncols=legend_column_count)


def _plot_curves(
    axes: Any,
    labels: list[str],
    curves: Mapping[str, Array],
    title: str,
    axis_labels: tuple[str, str],
    x_max: int,
) -> list[Any]:
    """Return one line per label, so that a method has the same style in every plot."""
    axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1], xlim=(0, x_max), ylim=(0, 1))
    axes.set_title(escape_control_characters(title))
    lines = []
    for index, label in enumerate(labels):
        style = _LINE_STYLES[(index + index // 20) % 4]
        lines += axes.plot(*curves.get(label, ([], [])), color=f"C{index % 10}", linestyle=style)
    return lines


def write_comparison(comparison: Comparison, path: Path) -> None:
    labels, rows = comparison
    titles = [
        fill(escape_control_characters(title), 18) for title in ("Photo", "Ground truth", *labels)
    ]
    sheet = np.concatenate([row for _, _, row in rows])
    left, top = 64, 14 + 28 * max(title.count("\n") + 1 for title in titles)
    width, height = sheet.shape[1] + left, len(sheet) + top
    inches = width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH
    with charts.open_chart(path, *inches, pdf=True, dpi=_PIXELS_PER_INCH, layout="none") as figure:
        figure.figimage(sheet, left, 0)
        for index, title in enumerate(titles):
            x = left + index * (PANEL_WIDTH + PANEL_GAP) + PANEL_WIDTH / 2
            figure.text(
                x / width, (len(sheet) + 8) / height, title, ha="center", va="bottom", size=8
            )
        bottom = len(sheet)
        for dataset_name, image_name, row in rows:
            bottom -= len(row)
            max_length = max(len(row) // 11, 1)  # characters
            caption = "\n".join(
                escape_control_characters(text)[-max_length:] for text in (dataset_name, image_name)
            )
            x, y = left / 2 / width, (bottom + len(row) / 2) / height
            figure.text(x, y, caption, rotation=90, ha="center", va="center", size=6)
