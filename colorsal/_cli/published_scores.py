"""Reading the table of published scores that `colorsal evaluate --published` takes."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from colorsal._cli import terminal
from colorsal._util.tables import Columns, Table, normalize_column_name, unescape_cell
from colorsal.datasets._names import normalize_name
from colorsal.evaluation._results import HEADINGS

_UNBOUNDED_METRICS = "nss", "kl", "emd", "information_gain", "log_likelihood", "explained_gain"
_MAX_BOUNDED_SCORE = 1.01  # the E-measure can slightly exceed 1
_COLUMNS = Columns(
    required={"method": "method|model", "dataset": "dataset"},
    optional={
        "source": "source|citation|reference",
        **{
            metric: f"{normalize_column_name(metric)}|{normalize_column_name(heading)}"
            for metric, heading in HEADINGS.items()
        },
        "*": ".+",
    },
    repeatable=["*"],
)


class PublishedScores(NamedTuple):
    label: str
    scores: dict[tuple[str, str], float]  # by dataset name and metric
    citations: list[str]


def load_published_scores(
    paths: Iterable[Path], dataset_names: Sequence[str]
) -> list[PublishedScores]:
    """Return one entry per method. Rows for other datasets are reported and skipped."""
    entries: dict[str, PublishedScores] = {}
    names = {_normalize_dataset_name(name): name for name in dataset_names}
    for path in paths:
        table = Table(path, _COLUMNS)
        metrics = _find_metric_columns(table)
        datasets = [_clean_text(cell) for cell in table.get_column("dataset")]
        skipped = [name for name in datasets if _normalize_dataset_name(name) not in names]
        if len(skipped) == len(datasets):
            raise ValueError(f"{path}: no row has the dataset {' or '.join(dataset_names)}")
        for row, values in enumerate(zip(*table.parse_numbers(*metrics), strict=True)):
            label = _clean_text(table.get_column("method")[row])
            if not label or not datasets[row]:
                raise table.create_row_error(row, "method and dataset must not be empty")
            if dataset := names.get(_normalize_dataset_name(datasets[row])):
                entry = entries.setdefault(label, PublishedScores(label, {}, []))
                try:
                    _add_scores(entry, dataset, zip(metrics, values, strict=True))
                except ValueError as error:
                    raise table.create_row_error(row, str(error)) from None
                citation = _clean_text(table.get_column("source")[row]) if "source" in table else ""
                if citation and citation not in entry.citations:
                    entry.citations.append(citation)
        if skipped:
            terminal.print_status(f"{path}: ignored datasets: {', '.join(dict.fromkeys(skipped))}")
    return list(entries.values())


def _clean_text(cell: str) -> str:
    return " ".join(unescape_cell(cell).split())


def _normalize_dataset_name(name: str) -> str:
    return normalize_column_name(normalize_name(name))


def _find_metric_columns(table: Table) -> list[str]:
    """Report unrecognized columns, since a misspelled metric would appear as a dash."""
    metrics = [metric for metric in HEADINGS if metric in table]
    if not metrics:
        raise ValueError(f"{table.path}: expected a column for one of {', '.join(HEADINGS)}")
    recognized = {
        name
        for column in ("method", "dataset", "source", *metrics)
        if column in table
        for name in table.get_matching_columns(column)
    }
    if ignored := [name for name in table.get_matching_columns("*") if name not in recognized]:
        terminal.print_status(f"{table.path}: ignored columns: {', '.join(ignored)}")
    return metrics


def _add_scores(entry: PublishedScores, dataset: str, scores: Iterable[tuple[str, float]]) -> None:
    for metric, value in scores:
        if math.isnan(value):
            continue
        if metric not in _UNBOUNDED_METRICS and abs(value) > _MAX_BOUNDED_SCORE:
            raise ValueError(f"{metric} must be at most 1, got {value:g}: convert percentages")
        if entry.scores.setdefault((dataset, metric), value) != value:
            raise ValueError(f"{entry.label} has two values of {metric} for {dataset}")
