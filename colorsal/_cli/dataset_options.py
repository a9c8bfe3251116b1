"""The dataset loading options shared by all commands."""

import inspect
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colorsal._outputs.manifest import ORIGIN_SAMPLE_COUNT, Origin
from colorsal._util.hashing import hash_values

if TYPE_CHECKING:
    from colorsal.datasets import Dataset

DATASET_PLACEHOLDER = "{dataset}"
_FILTER_PANEL = "Filtering fixations"

Command = Callable[..., None]


def _create_option(text: str, panel: str = "Reading the dataset") -> Any:
    return typer.Option(help=text, rich_help_panel=panel, show_default=False)


@dataclass(frozen=True)
class DatasetOptions:
    """Each field is passed to the `datasets.load` parameter of the same name."""

    layout: Annotated[
        str | None,
        _create_option("The layout, if not detected. pascal-s selects PASCAL-S fixations."),
    ] = None
    images: Annotated[Path | None, _create_option("The image directory, if not detected.")] = None
    masks: Annotated[Path | None, _create_option("The mask directory, if not detected.")] = None
    fixations: Annotated[
        list[Path] | None,
        _create_option(
            "A table with the columns image, x, y and optionally observer and duration; a file of"
            " EyeLink, SMI, Tobii, Gazepoint or pysaliency; or a directory of them. Repeatable."
        ),
    ] = None
    columns: Annotated[
        str | None,
        _create_option("Custom column names, as in image=picture,x=gx,y=gy,observer=who."),
    ] = None
    screen: Annotated[
        str | None, _create_option("Screen resolution, such as 1920x1080, for screen coordinates.")
    ] = None
    shown: Annotated[
        str | None,
        _create_option("Image scaling on the screen: centered (the default), fitted or stretched."),
    ] = None
    sigma: Annotated[
        float | None,
        _create_option("Gaussian sigma of density maps: one degree of visual angle, in pixels."),
    ] = None
    eye: Annotated[
        str | None,
        _create_option(
            "left or right. Default: the eye with more data in each trial.", _FILTER_PANEL
        ),
    ] = None
    observers: Annotated[
        str | None, _create_option("Observers to include, as in p01,p02.", _FILTER_PANEL)
    ] = None
    exclude_observers: Annotated[
        str | None, _create_option("Observers to exclude, as in p03,p07.", _FILTER_PANEL)
    ] = None
    min_duration: Annotated[
        float | None, _create_option("Minimum fixation duration in ms.", _FILTER_PANEL)
    ] = None
    max_duration: Annotated[
        float | None, _create_option("Maximum fixation duration in ms.", _FILTER_PANEL)
    ] = None
    skip_first: Annotated[
        int | None,
        _create_option(
            "Initial fixations to exclude per trial. 1 excludes the central one.", _FILTER_PANEL
        ),
    ] = None
    max_fixations: Annotated[
        int | None,
        _create_option("Fixations to read per trial, after --skip-first.", _FILTER_PANEL),
    ] = None
    max_outside: Annotated[
        float | None,
        _create_option(
            "Maximum out-of-bounds fraction per observer. Default for tables: 0.5.", _FILTER_PANEL
        ),
    ] = None

    def load(self, directory: Path, skip: Path) -> "Dataset[Any]":
        from colorsal import datasets

        if directory.resolve() == skip.resolve():
            raise ValueError(f"{skip} is an input: use a different output directory")
        return datasets.load(directory, **vars(self), skip=skip)

    def load_second_dataset(self, directory: Path, skip: Path) -> "Dataset[Any]":
        """Load a second dataset with the options that are not specific to the first."""
        from colorsal.datasets import _detect_layout
        from colorsal.datasets._file_index import FileIndex

        reset_fields = ["layout", "images", "fixations", "observers", "exclude_observers"]
        if _detect_layout(FileIndex(directory, skip)) != "csv":
            reset_fields += ["columns", "screen", "shown", "eye"]
        return DatasetOptions(**{**vars(self), **dict.fromkeys(reset_fields)}).load(directory, skip)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.images, self.masks, *(self.fixations or ())) if path]

    def substitute_dataset_name(self, name: str) -> "DatasetOptions":
        """Return a copy with `PLACEHOLDER` replaced by `name` in all paths."""

        def substitute_name(path: Path) -> Path:
            return Path(str(path).replace(DATASET_PLACEHOLDER, name))

        return replace(
            self,
            images=self.images and substitute_name(self.images),
            masks=self.masks and substitute_name(self.masks),
            fixations=self.fixations and [substitute_name(path) for path in self.fixations],
        )

    def format_arguments(self) -> list[str]:
        """Return the options as command-line arguments, with paths reduced to base names."""
        return [
            argument
            for name, values in vars(self).items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
            for argument in (
                f"--{name.replace('_', '-')}",
                value.name if isinstance(value, Path) else str(value),
            )
        ]

    def compute_origin(self, directory: Path, dataset: "Dataset[Any]") -> Origin:
        """Return the identity of the dataset for the output manifest."""
        location = os.pathsep.join(str(path.resolve()) for path in (directory, *self.paths))
        sampled_items = dataset.items[:: len(dataset) // ORIGIN_SAMPLE_COUNT + 1]
        content_hash = hash_values(
            *(item.name for item in dataset),
            *(
                part
                for item in sampled_items
                for part in (item.path.read_bytes(), item.fingerprint())
            ),
        )
        label = " with ".join(map(str, [directory, *self.paths[-1:]]))
        return Origin(label, f"{location} as {dataset.layout}", content_hash, str(directory))

    def iter_input_paths(self, directory: Path, dataset: "Dataset[Any]") -> Iterator[Path]:
        """Yield the input paths, which outputs must not overwrite."""
        yield from (directory, *self.paths)
        for item in dataset:
            ground_truth_path = getattr(item, "mask_path", None) or getattr(
                item, "density_path", None
            )
            yield from (item.path, ground_truth_path) if ground_truth_path else [item.path]


def add_dataset_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Return a decorator that expands the parameter `dataset_config` into one option per field."""
    option_parameters = [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=field.type
        )
        for field in fields(DatasetOptions)
        if field.name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run_with_options(**values: Any) -> None:
            dataset_config = DatasetOptions(
                **{option.name: values.pop(option.name) for option in option_parameters}
            )
            command(dataset_config=dataset_config, **values)

        command_parameters = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name != "dataset_config"
        ]
        run_with_options.__signature__ = inspect.Signature(command_parameters + option_parameters)  # type: ignore[attr-defined]
        run_with_options.__annotations__ = {
            parameter.name: parameter.annotation
            for parameter in command_parameters + option_parameters
        }
        return run_with_options

    return decorate
