"""The batch commands: colorsal map, cut, crop and dropin."""

import json
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colorsal._cli import options, terminal
from colorsal.methods import DEFAULT_FOR_EDITS, DEFAULT_FOR_MAPS, METHODS, method_named

if TYPE_CHECKING:
    from colorsal._batch.input_index import PathFilter
    from colorsal._batch.jobs import Destination, MethodSettings
    from colorsal._batch.operations import BackgroundFile, Operation, ReframeOptions
    from colorsal._cli.confidence_report import ConfidenceReport
    from colorsal._editing.thumbnails import OutputSize

_OUTPUT_HELP = "The output directory, or for a single image a file such as result.webp."
_DEFAULT_THUMBNAIL_SIDE_LENGTH = 256
_STATUS_ORDER = "written", "up to date", "failed", "skipped"
_MAX_LISTED_CATEGORY_COUNT = 5

Inputs = Annotated[list[Path], typer.Argument(help="Image files or directories.")]
OutputPath = Annotated[Path, typer.Option("--out", "-o", help=_OUTPUT_HELP)]
_METHOD_HELP = f"{', '.join(METHODS)}. Options follow colons: rc:k=80."
Method = Annotated[str, typer.Option(help=_METHOD_HELP)]
Prior = Annotated[
    Path | None, typer.Option(help="A color prior file from `study color`, for RNCw or APNet.")
]
Format = Annotated[str | None, typer.Option("--format", help="jpg, png, webp or avif.")]
Quality = Annotated[
    int | None, typer.Option(min=1, max=100, help="The encoder quality for jpg, webp and avif.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(help="Run on the Dask cluster at this address, such as tcp://host:8786."),
]


def run_map(
    inputs: Inputs,
    output_path: OutputPath,
    method: Method = DEFAULT_FOR_MAPS,
    overlay: Annotated[
        bool, typer.Option("--overlay", help="Draw the map as a heat map over the image.")
    ] = False,
    file_format: Format = None,
    quality: Quality = None,
    prior: Prior = None,
    max_side: options.MaxSide = None,
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write each image's saliency map to OUT/<relative stem>.png."""
    from colorsal._batch.operations import MapOperation

    destination = _resolve_destination(inputs, output_path)
    file_format = _resolve_format(destination, file_format, "png", quality)
    settings = _parse_settings(method, prior, max_side, backend)
    predicts_fixations = method_named(settings.method).predicts_fixations
    bit_depth = 16 if predicts_fixations and file_format == "png" and not overlay else 8
    operation = MapOperation(
        overlay=overlay, bit_depth=bit_depth, file_format=file_format, quality=quality
    )
    _run_batch(inputs, destination, operation, settings, overwrite, workers, scheduler)


def run_cut(
    inputs: Inputs,
    output_path: OutputPath,
    method: Annotated[
        str | None, typer.Option(help=f"{_METHOD_HELP} Default: subject-auto, or subject offline.")
    ] = None,
    transparent: Annotated[
        bool, typer.Option("--transparent", help="Write the object on a transparent background.")
    ] = False,
    background: Annotated[
        str | None,
        typer.Option(help="Write the object on a color (white, #20c0ff) or an image file."),
    ] = None,
    review: Annotated[
        Path | None, typer.Option(help="Draw the least confident results in this image file.")
    ] = None,
    file_format: Format = None,
    quality: Quality = None,
    prior: Prior = None,
    max_side: options.MaxSide = None,
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write the mask of each image's salient object to OUT/<relative stem>.png."""
    from colorsal._batch.operations import CutoutOperation, MaskOperation
    from colorsal._cli import confidence_report
    from colorsal._image import writing

    destination = _resolve_destination(inputs, output_path)
    file_format = _resolve_format(destination, file_format, "png", quality)
    backdrop = None if background is None else _parse_background(background)
    if review:
        writing.resolve_format(review.suffix)
    if transparent and not backdrop and file_format == "jpg":
        raise ValueError("format jpg has no alpha channel: pass another --format, or --background")
    operation: Operation = MaskOperation(file_format=file_format, quality=quality)
    if transparent or backdrop:
        operation = CutoutOperation(background=backdrop, file_format=file_format, quality=quality)
    settings = _parse_settings(method or _resolve_mask_method(backend), prior, max_side, backend)
    report = confidence_report.ConfidenceReport(settings, review, overwrite)
    _run_batch(
        inputs, destination, operation, settings, overwrite, workers, scheduler, report=report
    )


def run_crop(
    inputs: Annotated[list[Path], typer.Argument(help="Image files, video files or directories.")],
    output_path: Annotated[Path | None, typer.Option("--out", "-o", help=_OUTPUT_HELP)] = None,
    aspect: Annotated[
        list[str] | None,
        typer.Option(help="The aspect ratio, such as 16:9 or 1.5. Repeatable. Default: 1:1."),
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(
            help="An exact size such as 1200x630, or the maximum side length."
            f" Default: {_DEFAULT_THUMBNAIL_SIDE_LENGTH}, or 0 for a video. 0 disables resizing."
        ),
    ] = None,
    enlarge: Annotated[
        bool, typer.Option("--enlarge", help="Upsample crops that are smaller than --size.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="A box the crop must contain: left,top,right,bottom in px. Repeatable."),
    ] = None,
    avoid: Annotated[
        list[str] | None, typer.Option(help="A box the crop must exclude. Repeatable.")
    ] = None,
    zoom: Annotated[
        bool, typer.Option("--zoom", help="Crop tightly around the subject, with a margin.")
    ] = False,
    pad: Annotated[
        str | None, typer.Option(help="Pad with this color if the subject does not fit: white.")
    ] = None,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Write boxes and focal points to OUT/boxes.jsonl or stdout."),
    ] = False,
    file_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            help="jpg, png, webp or avif; gif for an animation; mp4, mov, mkv or webm for a video.",
        ),
    ] = None,
    quality: Annotated[
        int | None, typer.Option(min=1, max=100, help="The quality of a lossy encoder.")
    ] = None,
    method: Method = DEFAULT_FOR_EDITS,
    prior: Prior = None,
    max_side: options.MaxSide = None,
    backend: options.Backend = "auto",
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write each image's best crop to OUT/<relative stem>.jpg, or OUT/16x9/... for several.

    A video or an animation is cropped along a track that follows its subject.
    """
    from colorsal._batch.operations import BoxOperation, ReframeOptions, ThumbnailOperation
    from colorsal._editing import boxes, cropping, thumbnails
    from colorsal._image import colors

    if not (output_path or as_json):
        raise ValueError("crop requires --out for thumbnails, or --json for boxes")
    destination = _resolve_destination(inputs, output_path)
    output_size = _parse_output_size(size, enlarge)
    if output_size.exact:
        if aspect:
            raise ValueError(f"--size {size} conflicts with --aspect: pass a single side length")
        aspect = ["{}:{}".format(*output_size.exact)]
    aspects = dict(map(boxes.parse_aspect, aspect or ["1:1"]))
    pad_color = None if pad is None else colors.parse_color(pad)
    constraints = cropping.CropConstraints.from_arguments(keep, avoid, zoom, pad_color)
    operation: Operation = BoxOperation(aspects, constraints)
    reframe_options = None
    if as_json:
        image_options = {
            "--size": size,
            "--enlarge": enlarge,
            "--pad": pad,
            "--format": file_format,
            "--quality": quality,
            f"--out {output_path}": destination.file_name,
        }
        if conflicts := [name for name, value in image_options.items() if value]:
            raise ValueError(f"{conflicts[0]} conflicts with --json, which writes no images")
    elif destination.file_name and len(aspects) > 1:
        raise ValueError(f"--out must be a directory for {len(aspects)} aspects, got {output_path}")
    else:
        requested_format = _resolve_crop_format(inputs, destination, file_format, quality)
        video_size = output_size if size else thumbnails.OutputSize()
        reframe_options = ReframeOptions(requested_format, video_size)
        operation = ThumbnailOperation(
            aspects=aspects,
            size=output_size,
            constraints=constraints,
            file_format=requested_format or "jpg",
            quality=quality,
        )
    settings = _parse_settings(method, prior, max_side, backend)
    path_filter = _create_crop_filter(reframe_options and reframe_options.file_format)
    _run_batch(
        inputs,
        destination,
        operation,
        settings,
        overwrite,
        workers,
        scheduler,
        path_filter,
        reframe_options=reframe_options,
    )


def run_dropin(
    wkdir: Annotated[Path, typer.Argument(help="The parent directory of Imgs.")],
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
) -> None:
    """Like the original RC program: Imgs/*.jpg to Saliency/STEM_RC.png and STEM_RCC.png."""
    from colorsal._batch.jobs import Destination
    from colorsal._batch.operations import DropinOperation

    def is_top_level_jpeg(path: str) -> bool:
        return "/" not in path and path.lower().endswith((".jpg", ".jpeg", ".jpe", ".jfif"))

    inputs, destination = [wkdir / "Imgs"], Destination(wkdir / "Saliency")
    operation, settings = DropinOperation(), _parse_settings("rc", None, 0, "cpu")
    _run_batch(
        inputs, destination, operation, settings, overwrite, workers, None, is_top_level_jpeg
    )


def _resolve_mask_method(backend: str) -> str:
    from colorsal import _cascade

    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        method = _cascade.resolve_default_method({"backend": backend})
    for warning in caught_warnings:
        terminal.print_status(f"colorsal: {warning.message}")
    return method


def _parse_background(background: str) -> "tuple[int, ...] | BackgroundFile":
    from colorsal._batch.operations import BackgroundFile, load_background_file
    from colorsal._editing import compositing
    from colorsal._image import colors
    from colorsal._util import files

    if compositing.is_color(background):
        return colors.parse_color(background)
    file = BackgroundFile(str(Path(background).resolve()), files.hash_file(Path(background)))
    load_background_file(file)  # reject an invalid file before the run starts
    return file


def _parse_output_size(size: str | None, enlarge: bool) -> "OutputSize":
    from colorsal._editing.boxes import parse_size
    from colorsal._editing.thumbnails import OutputSize

    if size is not None and not size.isdecimal():
        return OutputSize(parse_size(size), enlarge=enlarge)
    side_length = _DEFAULT_THUMBNAIL_SIDE_LENGTH if size is None else int(size)
    if enlarge and not side_length:
        raise ValueError("--enlarge conflicts with --size 0, which disables resizing")
    return OutputSize(longer_side=side_length or None, enlarge=enlarge)


def _parse_settings(
    method: str, prior: Path | None, max_side: int | None, backend: str
) -> "MethodSettings":
    from colorsal._batch.jobs import MethodSettings

    name, method_options = options.parse_method(method, max_side, backend)
    if prior:
        if not (prior_option := method_named(name).prior_option):
            raise ValueError(f"method {name} takes no color prior, got --prior {prior}")
        if prior_option in method_options:
            raise ValueError(f"--prior conflicts with the method option {prior_option}=")
        method_options[prior_option] = prior
    return MethodSettings.from_options(name, **method_options)


def _resolve_destination(inputs: Sequence[Path], output_path: Path | None) -> "Destination":
    """Treat a path with an image or video suffix as a file, unless it is an existing directory."""
    from colorsal._batch.jobs import Destination
    from colorsal._image import reading
    from colorsal.video._formats import has_video_suffix

    if not output_path or output_path.is_dir():
        return Destination(output_path)
    if not (reading.has_image_suffix(output_path.name) or has_video_suffix(output_path.name)):
        return Destination(output_path)
    if len(set(inputs)) > 1 or inputs[0].is_dir():
        raise ValueError(f"--out must be a directory for more than one image, got {output_path}")
    return Destination(output_path.parent, output_path.name)


def _resolve_format(
    destination: "Destination", requested: str | None, default: str, quality: int | None
) -> str:
    from colorsal._image import writing

    name = destination.file_name
    file_format = writing.resolve_format(Path(name).suffix if name else requested or default)
    if requested and writing.resolve_format(requested) != file_format:
        raise ValueError(f"--format {requested} conflicts with the suffix of {name}")
    if quality and file_format == "png":
        raise ValueError(f"--quality {quality} requires a lossy --format, got png")
    return file_format


def _resolve_crop_format(
    inputs: Sequence[Path], destination: "Destination", requested: str | None, quality: int | None
) -> str | None:
    """Return None if each input gets its default format."""
    from colorsal._util import files, parameters
    from colorsal.video import _formats

    name = destination.file_name
    if not (file_format := _formats.get_suffix(name or f".{requested or ''}")):
        return None
    if file_format != "gif" and not _formats.has_video_suffix(f".{file_format}"):
        return _resolve_format(destination, requested, "jpg", quality)
    if requested and _formats.get_suffix(f".{requested}") != file_format:
        raise ValueError(f"--format {requested} conflicts with the suffix of {name}")
    for path in inputs:
        if file_format == "gif":
            if not (files.is_regular_file(path) and _formats.is_animation(path)):
                raise ValueError(f"format gif requires an animation file as input, got {path}")
        elif not (path.is_dir() or _formats.has_video_suffix(path.name)):
            raise ValueError(f"format {file_format} requires a video as input, got {path}")
    return parameters.validate_choice("format", file_format, [*_formats.VIDEO_MUXERS, "gif"])


def _create_crop_filter(file_format: str | None) -> "PathFilter":
    """Select the files of a directory that `file_format` can hold. Videos need their extra."""
    from colorsal._image import reading
    from colorsal.video import _formats

    is_video_format = file_format in _formats.VIDEO_MUXERS
    includes_videos = is_video_format or (not file_format and find_spec("av") is not None)

    def is_selected(path: str) -> bool:
        if _formats.has_video_suffix(path):
            return includes_videos and _formats.get_suffix(path) != "ts"  # usually TypeScript
        return not is_video_format and reading.has_image_suffix(path)

    return is_selected


def _format_video_hint(skipped_counts: Counter[str]) -> str:
    from colorsal._util import optional_dependencies
    from colorsal.video._formats import has_video_suffix

    if not any(map(has_video_suffix, skipped_counts)) or find_spec("av"):
        return ""
    return f"; to crop videos, run: {optional_dependencies.format_install_command('video')}"


@contextmanager
def _show_video_progress(path: str) -> Iterator[Callable[[float], None]]:
    """Show a bar that counts to 100, from the first report of progress on."""
    percentages, shown_percentage = iter(terminal.track_progress(range(100), path)), -1

    def update_bar(fraction: float) -> None:
        nonlocal shown_percentage
        while shown_percentage < min(int(100 * fraction), 100):
            shown_percentage = next(percentages, 100)

    try:
        yield update_bar
    finally:
        if shown_percentage >= 0:
            update_bar(1)  # which removes the bar


def _run_batch(
    inputs: Sequence[Path],
    destination: "Destination",
    operation: "Operation",
    settings: "MethodSettings",
    overwrite: bool,
    worker_count: int | None,
    scheduler_address: str | None,
    path_filter: "PathFilter | None" = None,
    report: "ConfidenceReport | None" = None,
    reframe_options: "ReframeOptions | None" = None,
) -> None:
    from colorsal._batch import jobs
    from colorsal._batch.input_index import InputIndex

    if worker_count and scheduler_address:
        raise ValueError("--workers conflicts with --scheduler: the cluster sets the worker count")
    if overwrite and not destination.directory:
        raise ValueError("--overwrite requires --out")
    # Validate the settings once instead of per image, unless they need the cluster's GPU.
    if not (scheduler_address and settings.options["backend"] == "cuda"):
        jobs.get_analyzer(settings)
    status_counts: Counter[str] = Counter()

    def report_failure(error: Exception, stale_outputs: str = "") -> None:
        terminal.print_error(error, stale_outputs and f"; kept the stale output ({stale_outputs})")
        status_counts["failed"] += 1

    excluded_directory = None if destination.file_name else destination.directory
    with closing(InputIndex(inputs, excluded_directory, report_failure, path_filter)) as index:
        hint = _format_video_hint(index.skipped_counts) if operation.command == "crop" else ""
        if not index and not status_counts:
            detail = (
                f", only {_format_counts(index.skipped_counts)}" if index.skipped_counts else ""
            )
            raise ValueError(f"no images in {', '.join(map(str, inputs))}{detail}{hint}")
        job = jobs.Job(operation, settings, overwrite, reframe_options=reframe_options)
        results = jobs.run_job(
            job, index, destination, worker_count, scheduler_address, _show_video_progress
        )
        count = len(index) if scheduler_address else index.image_count  # videos have their own bar
        track_progress = terminal.create_progress_tracker(count, "Images")
        for result in chain(track_progress(islice(results, count)), results) if index else ():
            if result.error:
                report_failure(result.error, result.stale_outputs)
                continue
            status_counts["written" if result.is_written else "up to date"] += 1
            if result.note:
                terminal.print_status(f"{result.image_path}: {result.note}")
            if report and result.confidence is not None:
                report.add_result(result.image_path, result.confidence)
            if not destination.directory:
                print(json.dumps(result.record))
        if report:
            report.write_report(index.is_input)
    _print_summary(destination, status_counts, index.skipped_counts, hint)
    if status_counts["failed"]:
        raise typer.Exit(1)


def _print_summary(
    destination: "Destination", status_counts: Counter[str], skipped_counts: Counter[str], hint: str
) -> None:
    if skipped_counts:
        status_counts["skipped"] = skipped_counts.total()
        terminal.print_status(f"skipped: {_format_counts(skipped_counts)}{hint}")
    directory, file_name = destination
    if (directory or set(status_counts) != {"written"}) and status_counts != {"failed": 1}:
        summary = ", ".join(
            f"{status_counts[status]} {status}" for status in _STATUS_ORDER if status_counts[status]
        )
        label = directory / (file_name or "") if directory else "stdout"
        terminal.print_status(f"{label}: {summary}")


def _format_counts(counts: Counter[str]) -> str:
    listed = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    listed = listed[:_MAX_LISTED_CATEGORY_COUNT]
    if unlisted_count := counts.total() - sum(count for _, count in listed):
        listed.append(("more", unlisted_count))
    return ", ".join(f"{count} {category}" for category, count in listed)
