"""colorsal gaze"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colorsal._cli import dataset_options, options, terminal
from colorsal._cli.dataset_options import DatasetOptions
from colorsal._outputs import overwrite_policy

if TYPE_CHECKING:
    from colorsal.datasets import FixationItem, ObserverQuality

_QUALITY_FILE = "observers.csv"
_QUALITY_HEADER = ["observer", "images", "fixations", "outside", "missing", "median_duration_ms"]


@dataset_options.add_dataset_options(without=("masks", "max_outside"))
def run_gaze(
    dataset: options.DatasetDirectory,
    dataset_config: DatasetOptions,
    out: options.OutputDirectory = Path("gaze"),
    scanpaths: Annotated[
        bool, typer.Option("--scanpaths", help="Also draw each trial, as OUT/<name>.scanpaths.png.")
    ] = False,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw the fixations and their density on each image, and report data quality by observer."""
    from colorsal._cli import gaze_drawing
    from colorsal._image import writing
    from colorsal._util import parallel

    # This command diagnoses invalid observers, so it reports them instead of failing.
    items = replace(dataset_config, max_outside=1).load(dataset, skip=out)
    records = items.compute_observer_quality()
    if scanpaths and not records:
        raise ValueError("--scanpaths requires observer IDs, which the dataset lacks")
    terminal.print_status(str(items))

    def save_overlays(item: "FixationItem") -> tuple[int, int]:
        points, _, outside_count = item.fixations()
        writing.save_image(out / f"{item.name}.png", gaze_drawing.render_density(item, points))
        if scanpaths:
            sheet = gaze_drawing.render_scanpaths(item)
            writing.save_image(out / f"{item.name}.scanpaths.png", sheet)
        return len(points), outside_count

    suffixes = [".png", ".scanpaths.png"] if scanpaths else [".png"]
    names = [item.name + suffix for item in items for suffix in suffixes]
    with overwrite_policy.claim_outputs(
        out,
        "gaze",
        [*names, _QUALITY_FILE] if records else names,
        origins=[dataset_config.compute_origin(dataset, items)],
        inputs=dataset_config.iter_input_paths(dataset, items),
        overwrite=overwrite,
    ):
        track_progress = terminal.create_progress_tracker(len(items), "Drawing")
        counts = track_progress(parallel.map_ordered(save_overlays, items, workers))
        inside_count, outside_count = map(sum, zip(*counts, strict=True))
        if records:
            _report_quality(records, out / _QUALITY_FILE)
    terminal.print_status(
        f"wrote {len(items)} images with {inside_count} fixations to {out};"
        f" {outside_count} more were out of bounds or had no position"
    )


def _report_quality(records: list["ObserverQuality"], path: Path) -> None:
    from colorsal._util import tables
    from colorsal.datasets._fixations import validate_observers

    rows = [
        [*record[:-1], "" if math.isnan(record.median_duration) else round(record.median_duration)]
        for record in records
    ]
    with tables.open_csv_writer(path, _QUALITY_HEADER) as write_row:
        for row in rows:
            write_row(row)
    terminal.print_table(
        [*_QUALITY_HEADER, "invalid"],
        (
            [
                *(terminal.escape_control_characters(str(cell)) for cell in row),
                f"{record.invalid_fraction:.0%}",
            ]
            for row, record in zip(rows, records, strict=True)
        ),
    )
    try:
        validate_observers(records)
    except ValueError as error:
        terminal.print_status(f"warning: {error}")
