"""The per-dataset report of `colorsal evaluate`: per_image.csv, summary.json and stdout."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from colorsal._cli import terminal
from colorsal._outputs import manifest
from colorsal._util import tables
from colorsal._util.optional_dependencies import format_install_command
from colorsal.evaluation import Estimate, Evaluation, ImageResult
from colorsal.evaluation._results import LOWER_IS_BETTER, format_score
from colorsal.evaluation._tasks import FixationTask


def record_results(
    results: Iterable[ImageResult], labels: Sequence[str], path: Path
) -> Iterator[ImageResult]:
    """Yield each result after writing one CSV row per method."""
    with ExitStack() as stack:
        write_row = None
        for result in results:
            for label, (scores, _) in zip(labels, result.scored, strict=False):
                write_row = write_row or stack.enter_context(
                    tables.open_csv_writer(path, ["image", "method", *scores])
                )
                values = (_replace_nan(float(score.max())) for score in scores.values())
                write_row([result.item.name, label, *values])
            yield result


def write_summary(evaluation: Evaluation, dataset_directory: Path, output_directory: Path) -> None:
    dataset, estimates, p_values = evaluation.dataset, evaluation.estimates, evaluation.p_values
    metadata: dict[str, Any] = {
        "folder": str(dataset_directory),
        "layout": dataset.layout,
        "images": evaluation.images,
        "missing": dataset.missing,
    }
    if isinstance(evaluation.task, FixationTask):
        metadata["density"] = (
            "the dataset's own maps" if dataset[0].density_path else dataset[0].blur
        )
        metadata["without_fixations"] = evaluation.skipped
        metadata["fixations_outside"] = evaluation.fixations_outside
        metadata |= {"frame": dataset.frame} if dataset.frame else {}
        metadata |= {"notes": list(dataset.notes)} if dataset.notes else {}
        baselines = evaluation.task.baselines
        if baselines.center_bias:
            metadata["center_bias"] = baselines.center_bias._asdict()
        if baselines.ceiling:
            metadata["ceiling"] = baselines.ceiling._asdict() | {"gain": evaluation.ceiling}
    else:
        metadata["empty_masks"] = evaluation.empty_masks
        metadata["masks_of_other_size"] = evaluation.masks_of_other_size
    methods = [
        {
            "label": source.label,
            "settings": source.settings,
            "training_images": evaluation.training_images.get(source.label, []),
            "scores": {
                metric: {
                    "value": _replace_nan(estimate.value),
                    "difference": _replace_nan(estimate.difference),
                    "interval": estimate.interval,
                    "p_value": _replace_nan(p_values[source.label][metric]),
                }
                for metric, estimate in estimates[source.label].items()
            },
        }
        for source in evaluation.sources
    ]
    summary = {"dataset": metadata, "reference": evaluation.reference, "methods": methods}
    manifest.write_summary(output_directory, summary)


def print_scores(evaluation: Evaluation, title: str, requested_metrics: list[str]) -> None:
    estimates, reference = evaluation.estimates, evaluation.reference
    rows = [
        [
            f"{metric} (lower is better)" if metric in LOWER_IS_BETTER else metric,
            *(
                _format_estimate(estimates[label][metric], label == reference)
                for label in estimates
            ),
        ]
        for metric in requested_metrics or evaluation.task.metrics
        if metric in evaluation.task.metrics
    ]
    terminal.print_table([f"{title}{evaluation.images} images", *estimates], rows)
    notes = [f"Under each score: its difference from {reference}, with the paired 95% interval."]
    notes = notes * (len(estimates) > 1) + evaluation.notes
    is_fixation_task = isinstance(evaluation.task, FixationTask)
    if is_fixation_task and "emd" not in evaluation.task.metrics and not requested_metrics:
        notes.append(f"EMD requires an optional package: {format_install_command('emd')}")
    for note in notes:
        print(terminal.escape_control_characters(note))


def _format_estimate(estimate: Estimate, is_reference: bool) -> str:
    value = format_score(estimate.value, 4)
    if is_reference or math.isnan(estimate.difference):
        return value
    interval = " [{:+.4f}, {:+.4f}]".format(*estimate.interval) if estimate.interval else ""
    return f"{value}\n{estimate.difference:+.4f}{interval}"


def _replace_nan(value: float) -> float | None:
    """Return None for NaN, which becomes null in JSON and an empty cell in CSV."""
    return None if math.isnan(value) else value
