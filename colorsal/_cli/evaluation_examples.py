"""Example images for the figures of `colorsal evaluate`, with ground truth and predictions."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from colorsal._cli.evaluation_jobs import DatasetJob
from colorsal._cli.paper_figures import PANEL_GAP, PANEL_WIDTH, Comparison
from colorsal._image import drawing, resizing, validation, writing
from colorsal._util.types import Array
from colorsal.datasets import Item, ObjectItem
from colorsal.datasets._items import resize_to_shape
from colorsal.evaluation import Evaluation, Source
from colorsal.metrics._inputs import ValidatedMap

_EXAMPLE_COUNT = 4  # in total, with a minimum of 2 per dataset


def select_examples(
    jobs: Mapping[str, DatasetJob], names: list[str]
) -> list[tuple[DatasetJob, Item]]:
    """Return the images in `names`, or else an evenly spaced sample."""
    if not names:
        count = max(_EXAMPLE_COUNT // len(jobs), 2)
        return [
            (job, job.dataset[index])
            for job in jobs.values()
            for index in sorted(
                {len(job.dataset) * (2 * i + 1) // (2 * count) for i in range(count)}
            )
        ]
    examples = []
    for name in names:
        matches = [
            (job, item)
            for job in jobs.values()
            for item in job.dataset
            if name.removesuffix(item.path.suffix) in (item.name, f"{job.name}/{item.name}")
        ]
        if not matches:
            raise ValueError(f"--example {name}: no dataset has an image with that name")
        examples += matches
    return examples


def build_comparison(examples: list[tuple[DatasetJob, Item]], labels: list[str]) -> Comparison:
    rows = [(job.name, item.name, _render_row(item, job.sources, labels)) for job, item in examples]
    return Comparison(labels, rows)


def _render_row(item: Item, sources: Sequence[Source], labels: list[str]) -> Array:
    """Concatenate the image, its ground truth and each label's map. A missing map is white."""
    load_image = cache(item.image)
    height, width = load_image().shape[:2]
    shape = min(max(round(height * PANEL_WIDTH / width), 1), 3 * PANEL_WIDTH), PANEL_WIDTH
    predictions = {source.label: source.map(item, load_image) for source in sources}
    maps = [_load_ground_truth(item), *(predictions.get(label, np.ones(shape)) for label in labels)]
    panels = [resizing.resize_bilinear(load_image(), *shape)]
    panels += (
        np.dstack([validation.convert_to_uint8(_render_panel(values, shape))] * 3)
        for values in maps
    )
    margins = (0, PANEL_GAP), (0, PANEL_GAP), (0, 0)
    return np.hstack([np.pad(panel, margins, constant_values=255) for panel in panels])


def write_cases(evaluation: Evaluation, path: Path) -> None:
    """Write a contact sheet of the reference method's best and worst images."""
    panels: list[tuple[str, Array]] = []
    cases = [("best", case) for case in evaluation.best if case not in evaluation.worst]
    for rank_label, (scores, item) in cases + [
        ("worst", case) for case in reversed(evaluation.worst)
    ]:
        load_image = cache(item.image)
        thumbnail = resizing.downsample_image(load_image(), PANEL_WIDTH)
        ground_truth = _render_panel(_load_ground_truth(item), thumbnail.shape)
        panels += [(f"{rank_label}: {item.name}", thumbnail), ("ground truth", ground_truth)]
        for source, score in zip(evaluation.sources, scores, strict=True):
            caption = f"{evaluation.task.ranking_metric} {score:.2f}: {source.label}"
            panels.append((caption, _render_panel(source.map(item, load_image), thumbnail.shape)))
    writing.save_image(path, drawing.render_contact_sheet(panels, 2 + len(evaluation.sources)))


def _render_panel(values: Array, shape: tuple[int, ...]) -> Array:
    return resize_to_shape(
        ValidatedMap(values, "map").normalize_range().astype(np.float32), shape[:2]
    )


def _load_ground_truth(item: Any) -> Array:
    if isinstance(item, ObjectItem):
        return item.mask()
    return np.asarray(item.density() if len(item.fixations().points) else np.zeros(item.shape()))
