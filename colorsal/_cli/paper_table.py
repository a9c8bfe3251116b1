"""The results of `colorsal evaluate` as one table, in Markdown, LaTeX and CSV."""

import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from colorsal._cli.latex_escaping import escape_latex
from colorsal._cli.published_scores import PublishedScores
from colorsal._cli.terminal import escape_control_characters
from colorsal._util import files, tables
from colorsal._util.jit import import_scipy_module
from colorsal.evaluation import Evaluation
from colorsal.evaluation._results import HEADINGS, LOWER_IS_BETTER, format_score

_DECIMALS = 3
_FALSE_DISCOVERY_RATE = 0.05
_SIGNIFICANT_MARK, _PUBLISHED_MARK, _TRAINING_MARK = "*", "†", "‡"
_DASH = format_score(math.nan, 0)


class _Column(NamedTuple):
    dataset: str
    metric: str

    def format_heading(self, down: str, up: str) -> str:
        return HEADINGS[self.metric] + (down if self.metric in LOWER_IS_BETTER else up)


@dataclass
class _Cell:
    value: float = math.nan
    p_value: float = math.nan  # against the reference, before correction
    is_training_data: bool = False
    is_significant: bool = False
    is_best: bool = False

    @property
    def marks(self) -> str:
        return _SIGNIFICANT_MARK * self.is_significant + _TRAINING_MARK * self.is_training_data


@dataclass
class _Row:
    label: str
    cells: list[_Cell]
    is_published: bool = False
    notes: list[str] = field(default_factory=list)


def write_tables(
    evaluations: Mapping[str, Evaluation],
    metrics: Mapping[str, Sequence[str]],
    labels: Sequence[str],
    reference: str,
    published: Sequence[PublishedScores],
    output_directory: Path,
) -> None:
    """`metrics` is keyed by dataset. A dataset without any gets its default metrics."""
    columns = [
        _Column(name, metric)
        for name, evaluation in evaluations.items()
        for metric in metrics.get(name) or evaluation.usual_metrics
    ]
    rows = [_build_scored_row(label, reference, evaluations, columns) for label in labels]
    for entry in published:
        cells = [_Cell(entry.scores.get(column, math.nan)) for column in columns]
        rows.append(_Row(entry.label, cells, True, [_format_published_note([entry])]))
    _mark_best(rows, columns)
    _mark_significant([cell for row in rows for cell in row.cells if not math.isnan(cell.p_value)])
    notes = _list_notes(rows, reference, published)
    for name, lines in (
        ("table.md", _format_markdown_table(rows, columns, notes)),
        ("table.tex", _format_latex_table(rows, columns, notes)),
    ):
        with files.open_atomic_writer(output_directory / name) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())
    _write_csv_table(rows, columns, output_directory / "table.csv")


def _build_scored_row(
    label: str, reference: str, evaluations: Mapping[str, Evaluation], columns: list[_Column]
) -> _Row:
    row = _Row(label, [])
    for name, group in groupby(columns, lambda column: column.dataset):
        evaluation = evaluations[name]
        scores = evaluation.scores.get(label, {})
        # If the reference has no maps for a dataset, `evaluation.reference` is another method.
        is_tested = bool(scores) and label != reference == evaluation.reference
        p_values = evaluation.p_values[label] if is_tested else {}
        training_count = len(evaluation.training_images.get(label, ()))
        row.cells += (
            _Cell(scores.get(metric, math.nan), p_values.get(metric, math.nan), training_count > 0)
            for _, metric in group
        )
        if scores and (missing := evaluation.dataset.missing):
            total = len(evaluation.dataset) + missing
            row.notes.append(f"{name} lacks {missing} of its {total} images.")
        if training_count:
            row.notes.append(
                f"{_TRAINING_MARK} {label} was trained on {training_count} of the"
                f" {evaluation.images} images of {name}."
            )
    return row


def _mark_best(rows: list[_Row], columns: list[_Column]) -> None:
    """Mark each cell that rounds to its column's best value, if the column has several values."""
    for index, column in enumerate(columns):
        cells = [row.cells[index] for row in rows if not math.isnan(row.cells[index].value)]
        if len(cells) > 1:
            select_best = min if column.metric in LOWER_IS_BETTER else max
            best = round(select_best(cell.value for cell in cells), _DECIMALS)
            for cell in cells:
                cell.is_best = round(cell.value, _DECIMALS) == best


def _mark_significant(cells: list[_Cell]) -> None:
    """Apply the Benjamini-Hochberg correction, with all tests in the table as one family."""
    if cells:
        adjusted = import_scipy_module("stats").false_discovery_control([c.p_value for c in cells])
        for cell, p_value in zip(cells, adjusted.reshape(-1), strict=True):
            cell.is_significant = bool(p_value < _FALSE_DISCOVERY_RATE)


def _format_published_note(entries: Sequence[PublishedScores]) -> str:
    citations = "; ".join(dict.fromkeys(text for entry in entries for text in entry.citations))
    return f"{_PUBLISHED_MARK} Published scores{f' ({citations})' * bool(citations)}."


def _list_notes(
    rows: list[_Row], reference: str, published: Sequence[PublishedScores]
) -> list[str]:
    cells = [cell for row in rows for cell in row.cells]
    notes = list(dict.fromkeys(note for row in rows if not row.is_published for note in row.notes))
    if published:
        notes.append(_format_published_note(published))
    if test_count := sum(not math.isnan(cell.p_value) for cell in cells):
        notes.append(
            f"{_SIGNIFICANT_MARK} Differs from {reference}: paired t-test, Benjamini-Hochberg"
            f" adjusted p < {_FALSE_DISCOVERY_RATE} (number of tests: {test_count})."
        )
    if any(math.isnan(cell.value) for cell in cells):
        notes.append(f"{_DASH} Not available or undefined.")
    return notes


def _write_csv_table(rows: list[_Row], columns: list[_Column], path: Path) -> None:
    names = [f"{column.dataset} {column.metric}" for column in columns]
    header = ["method", *names, "notes", "significant_in", "best_in"]
    with tables.open_csv_writer(path, header) as write_row:
        for row in rows:
            cells = list(zip(names, row.cells, strict=True))
            write_row(
                [
                    row.label + " (published)" * row.is_published,
                    *("" if math.isnan(cell.value) else cell.value for cell in row.cells),
                    " ".join(
                        note.lstrip(f"{_PUBLISHED_MARK}{_TRAINING_MARK} ") for note in row.notes
                    ),
                    "; ".join(name for name, cell in cells if cell.is_significant),
                    "; ".join(name for name, cell in cells if cell.is_best),
                ]
            )


def _format_cells(
    row: _Row, escape: Callable[[str], str], bold: str, superscript: str, minus: str, dash: str
) -> list[str]:
    """`bold` and `superscript` are templates for the % operator."""

    def format_marks(marks: str) -> str:
        return superscript % escape(marks) if marks else ""

    texts = [escape(row.label) + format_marks(_PUBLISHED_MARK * row.is_published)]
    for cell in row.cells:
        text = format_score(cell.value, _DECIMALS).replace("-", minus).replace(_DASH, dash)
        texts.append((bold % text if cell.is_best else text) + format_marks(cell.marks))
    return texts


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@:#]", r"\\\g<0>", escape_control_characters(text))


def _format_markdown_table(rows: list[_Row], columns: list[_Column], notes: list[str]) -> list[str]:
    headings = (f"{_escape_markdown(c.dataset)} {c.format_heading(' ↓', ' ↑')}" for c in columns)
    lines = [
        ["Method", *headings],
        [":--", *["--:"] * len(columns)],
        *(_format_cells(row, _escape_markdown, "**%s**", "%s", "-", _DASH) for row in rows),
    ]
    return [
        *(f"| {' | '.join(cells)} |" for cells in lines),
        *(f"\n{_escape_markdown(note)}" for note in notes),
    ]


def _format_latex_table(rows: list[_Row], columns: list[_Column], notes: list[str]) -> list[str]:
    def format_row(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    groups, rules, first_column = [], [], 2
    for dataset, group in groupby(columns, lambda column: column.dataset):
        width = len(list(group))
        groups.append(rf"\multicolumn{{{width}}}{{c}}{{{escape_latex(dataset)}}}")
        rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + width - 1}}}")
        first_column += width
    headings = (column.format_heading(r"$\downarrow$", r"$\uparrow$") for column in columns)
    style = r"\textbf{%s}", r"\rlap{\textsuperscript{%s}}", "$-$", "--"
    # Notes are wrapped to about the table's width, since a longer line widens the last column.
    line_length = max(10 + 9 * len(columns), 40)
    note_lines = [line for note in notes for line in textwrap.wrap(note, line_length)]
    return [
        r"% Needs \usepackage{booktabs}. The best of each column is bold.",
        rf"\begin{{tabular}}{{l{'c' * len(columns)}}}",
        r"\toprule",
        format_row("", *groups),
        " ".join(rules),
        format_row("Method", *headings),
        r"\midrule",
        *(format_row(*_format_cells(row, escape_latex, *style)) for row in rows),
        r"\bottomrule",
        *(
            rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\footnotesize {escape_latex(line)}}} \\"
            for line in note_lines
        ),
        r"\end{tabular}",
    ]
