"""colorsal study color, and colorsal study twins"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colorsal._cli import dataset_options, options, terminal
from colorsal._cli.dataset_options import DatasetOptions
from colorsal._outputs import overwrite_policy
from colorsal._outputs.manifest import Origin

if TYPE_CHECKING:
    from colorsal.datasets import Dataset

_VIEWING_SECONDS = 5


@dataset_options.add_dataset_options(without=("masks",))
def run_color_study(
    dataset: Annotated[Path, typer.Argument(help="The directory of images and fixations.")],
    dataset_config: DatasetOptions,
    gray: Annotated[
        Path | None,
        typer.Option(help="The gray viewing's CSV or dataset, if it is stored separately."),
    ] = None,
    stand_in: Annotated[
        str | None,
        typer.Option(help="A method, such as gbvs, whose map replaces the gray viewing."),
    ] = None,
    out: options.OutputDirectory = Path("color"),
    names: Annotated[
        tuple[str, str] | None, typer.Option(help="The first and last image name to include.")
    ] = None,
    resamples: Annotated[int, typer.Option(min=2, help="The number of bootstrap resamples.")] = 200,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find what color adds to attention, from fixations on photos and on their gray twins."""
    from colorsal._cli.study import color_report
    from colorsal._image import writing
    from colorsal.studies.color import study
    from colorsal.studies.color.differences import Observation

    if gray and stand_in:
        raise ValueError("--gray and --stand-in are mutually exclusive")
    if not dataset_config.images and all(
        (dataset / version).is_dir() for version in ("color", "gray")
    ):
        dataset_config = replace(
            dataset_config, images=dataset / "color"
        )  # the layout of `study twins`
    full_dataset = dataset_config.load(dataset, skip=out)
    full_dataset.require_fixations()
    color_dataset = full_dataset.between(*names) if names else full_dataset
    terminal.print_status(str(color_dataset))
    gray_source = stand_in or _load_gray_viewing(dataset, full_dataset, dataset_config, gray, out)

    def save_das_maps(observations: Iterable[Observation | None]) -> Iterator[Observation | None]:
        track_progress = terminal.create_progress_tracker(len(color_dataset), "Comparing")
        for observation in track_progress(observations):
            if observation:
                path = out / "das" / f"{observation.name}.png"
                writing.save_image(path, (observation.das + 1) / 2)
            yield observation

    filenames = [*color_report.FILENAMES, *(f"das/{item.name}.png" for item in color_dataset)]
    origins, inputs = (
        [dataset_config.compute_origin(dataset, full_dataset)],
        dataset_config.iter_input_paths(dataset, full_dataset),
    )
    with overwrite_policy.claim_outputs(
        out, "study color", filenames, origins=origins, inputs=inputs, overwrite=overwrite
    ):
        run_study = partial(study, resamples=resamples, seed=seed, workers=workers)
        result = run_study(color_dataset, gray_source, watch=save_das_maps)
        source = {
            "dataset": dataset.resolve().name,
            "names": names,
            "photos": result.photos,
            "gray_viewing": f"estimated by {stand_in}" if stand_in else "recorded",
            "attention": color_dataset[0].blur,
            "resamples": resamples,
            "seed": seed,
        }
        color_report.write_report(result, source, out)
    color_report.print_report(result, source)
    terminal.print_status(f"wrote color_prior.json, summary.json, CSV, PNG and das/ to {out}")


def _load_gray_viewing(
    directory: Path,
    color: "Dataset[Any]",
    dataset_config: DatasetOptions,
    gray: Path | None,
    output_directory: Path,
) -> "Dataset[Any]":
    from colorsal._image.reading import iter_image_paths

    if not gray:
        if color.layout != "csv":
            raise ValueError(f"{directory} has no gray viewing: pass --gray or --stand-in")
        return color.require_gray_viewing()
    gray_options = replace(dataset_config, sigma=color[0].sigma)
    if gray.is_dir() and any(iter_image_paths(gray)):
        gray_source = gray_options.load_second_dataset(gray, skip=output_directory)
    else:
        gray_options = replace(gray_options, layout=None, fixations=[gray])
        gray_source = gray_options.load(directory, skip=output_directory)
    return gray_source.gray_viewing or gray_source


def write_twins(
    directory: Annotated[Path, typer.Argument(help="The directory of source images.")],
    out: options.OutputDirectory = Path("twins"),
    observers: Annotated[int, typer.Option(help="The number of observers (even).")] = 18,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write photos, their gray twins and a counterbalanced viewing list, to record a study."""
    from colorsal._batch.input_index import InputIndex
    from colorsal._image import reading, writing
    from colorsal._util import files, parallel, tables
    from colorsal.studies.color import gray_twin, viewing_list

    with closing(InputIndex([directory], out)) as plan:
        source_paths = {f"{entry.name}.png": entry.image_path for entry in plan}
    if not source_paths:
        raise ValueError(f"no image files found in {directory}")
    header = "observer", "trial", "photo", "version", "stim_file", "stimulus_s"
    viewings = viewing_list(list(source_paths), observers, seed)
    rows = ([*row, f"{row.version}/{row.image}", _VIEWING_SECONDS] for row in viewings)
    table_bytes = tables.encode_csv(header, rows)
    paths = list(map(Path, source_paths.values()))
    # A study may be running with the existing list, so any change to it requires --overwrite.
    label = f"({len(source_paths)} images) --observers {observers} --seed {seed}"
    origins = [Origin.from_directory(directory, paths), Origin.from_content(label, table_bytes)]
    names = ["viewing_list.csv", *(f"{v}/{n}" for v in ("color", "gray") for n in source_paths)]

    def write_image_pair(name: str) -> None:
        # Apply EXIF orientation and convert to sRGB, so that both versions display identically.
        image = reading.load_rgb(source_paths[name])
        writing.save_image(out / "color" / name, image)
        writing.save_image(out / "gray" / name, gray_twin(image))

    with overwrite_policy.claim_outputs(
        out, "study twins", names, origins=origins, inputs=[directory, *paths], overwrite=overwrite
    ):
        track_progress = terminal.create_progress_tracker(len(source_paths), "Writing")
        for _ in track_progress(parallel.map_ordered(write_image_pair, source_paths, workers)):
            pass
        with files.open_atomic_writer(out / "viewing_list.csv") as file:
            file.write(table_bytes)
    skipped = "".join(
        f"; skipped {count} {reason}" for reason, count in plan.skipped_counts.items()
    )
    terminal.print_status(f"wrote {len(paths)} pairs and viewing_list.csv to {out}{skipped}")
