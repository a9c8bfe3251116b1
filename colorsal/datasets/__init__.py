"""Datasets of images with masks or with fixations, read from a local directory.

Files are read lazily. A partial copy loads the images that are present.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from colorsal._util import parameters
from colorsal.datasets import _coordinates, _csv_fixations, _gaze, _pysaliency, _trackers
from colorsal.datasets import _masks as mask_layouts
from colorsal.datasets._file_index import FileIndex
from colorsal.datasets._fixations import (
    DEFAULT_MAX_OUTSIDE,
    FixationFilter,
    Fixations,
    ObserverQuality,
    Shape,
    validate_observers,
)
from colorsal.datasets._items import Dataset, FixationItem, Item, ObjectItem
from colorsal.datasets._trackers.events import EYES, ParseOptions
from colorsal.datasets._trackers.tables import parse_column_names

__all__ = [
    "LAYOUTS",
    "Dataset",
    "FixationItem",
    "Fixations",
    "Item",
    "ObjectItem",
    "ObserverQuality",
    "load",
]

_PathLike = str | os.PathLike[str]

# The detector and loader of each layout, in detection order.
LAYOUTS: dict[str, tuple[Callable[[FileIndex], object], Callable[..., Dataset[Any]]]] = {
    "osie": (lambda file_index: file_index.find_files(r"fixations\.mat"), _gaze.load_osie),
    "mit1003": (lambda file_index: file_index.find_directories("ALLSTIMULI"), _gaze.load_mit1003),
    "cat2000": (lambda file_index: file_index.find_directories("FIXATIONLOCS"), _gaze.load_cat2000),
    "salicon": (
        lambda file_index: file_index.find_files(rf"COCO_\w+\.mat|{_gaze.SALICON_JSON_PATTERN}"),
        _gaze.load_salicon,
    ),
    "toronto": (lambda file_index: file_index.find_files(r"origfixdata\.mat"), _gaze.load_toronto),
    "nusef": (lambda file_index: file_index.find_directories("fix_data"), _gaze.load_nusef),
    "ehinger": (lambda file_index: file_index.find_directories(".*EyeData"), _gaze.load_ehinger),
    "masks": (mask_layouts.has_masks, mask_layouts.load_dataset),
    "pascal-s": (lambda file_index: file_index.find_files(r"pascalFix\.mat"), _gaze.load_pascal_s),
    "pysaliency": (_pysaliency.find_files, _pysaliency.load_dataset),
    "csv": (_trackers.find_candidates, _csv_fixations.load_dataset),
}


def load(
    folder: _PathLike,
    layout: str | None = None,
    *,
    images: _PathLike | None = None,
    masks: _PathLike | None = None,
    fixations: _PathLike | Sequence[_PathLike] | None = None,
    columns: str | Mapping[str, str] | None = None,
    screen: str | tuple[int, int] | None = None,
    shown: str | None = None,
    version: str = "color",
    sigma: float | None = None,
    skip: _PathLike | None = None,
    eye: str | None = None,
    observers: str | Sequence[str] | None = None,
    exclude_observers: str | Sequence[str] | None = None,
    min_duration: float | None = None,
    max_duration: float | None = None,
    skip_first: int | None = None,
    max_fixations: int | None = None,
    max_outside: float | None = None,
) -> Dataset[Any]:
    r"""Open a dataset of images with masks or with fixations.

    Parameters
    ----------
    folder : path
        The root directory of the dataset.
    layout : str, optional
        A key of ``LAYOUTS``. By default the layout is detected from the file names.
        PASCAL-S then gives its masks, so pass "pascal-s" for its fixations.
    images, masks : path, optional
        The image and mask directories, if they are not detected. For pysaliency, `images` is
        the HDF5 file of stimuli.
    fixations : path or sequence of paths, optional
        One or more fixation files, or a directory of them. A generic table has the columns image,
        x, y and optionally observer and duration, in 0-based pixels. The files of EyeLink, SMI,
        Tobii, Gazepoint and pysaliency are detected from their content.
    columns : str or mapping, optional
        Custom column names, as in "image=picture,x=gx,y=gy".
    screen : str or two ints, optional
        The screen resolution, such as "1920x1080", for screen coordinates. Overrides the
        resolution in the file.
    shown : {"centered", "fitted", "stretched"}, optional
        How the images were scaled on the screen: not at all (the default), to fit with the aspect
        ratio preserved, or to fill the screen.
    version : {"color", "gray"}
        Which rows to read, if the table has a column named version.
    sigma : float, optional
        The Gaussian sigma of the density maps in pixels. Overrides the dataset's default.
    skip : path, optional
        A subdirectory to exclude.
    eye : {"left", "right"}, optional
        The eye to read. By default, each binocular trial uses the eye with more valid data.
    observers, exclude_observers : str or sequence of str, optional
        The observers to include or to exclude, as in "p01,p02".
    min_duration, max_duration : float, optional
        Inclusive bounds on the fixation duration, in milliseconds.
    skip_first : int, optional
        The number of initial fixations to exclude from each trial. 1 excludes the fixation on the
        central cross.
    max_fixations : int, optional
        The number of subsequent fixations to read from each trial. Both counts include fixations
        that are out of bounds or excluded by duration.
    max_outside : float, optional
        Raise `ValueError` if a larger fraction of an observer's fixations is out of bounds or
        missing. The default is 0.5 for tables and eye tracker files, and 1 for other layouts.

    Returns
    -------
    Dataset
        A sequence of `ObjectItem` for a dataset of masks, or of `FixationItem` for one of
        fixations.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import load
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     table = Path(directory, "fixations.csv")
    ...     _ = table.write_text("image,x,y\ncoffee.jpg,960,540")
    ...     dataset = load(SAMPLE_PHOTO.parent, fixations=table, screen="1920x1080")
    >>> dataset[0].fixations().points.tolist()
    [[300, 200]]
    """
    locations = [fixations] if isinstance(fixations, str | os.PathLike) else fixations or []
    fixation_paths = [Path(location) for location in locations]
    fixation_filter = FixationFilter(
        observers, exclude_observers, min_duration, max_duration, skip_first, max_fixations
    )
    parse_options = ParseOptions(
        parse_column_names(columns),
        None if screen is None else _coordinates.parse_screen_size(screen),
        shown and parameters.validate_choice("shown", shown, _coordinates.SCALING_MODES),
        eye and parameters.validate_choice("eye", eye, EYES),
        fixation_filter.requires_durations,
    )
    if sigma is not None:
        sigma = parameters.validate_number("sigma", sigma, 0.01, 1e6)
    if max_outside is not None:
        max_outside = parameters.validate_number("max_outside", max_outside, 0, 1)
    parameters.validate_choice("version", version, ("color", "gray"))
    if masks and fixation_paths:
        raise ValueError("specify masks or fixations, not both")
    file_index = FileIndex(Path(folder), Path(skip) if skip else None)
    implied_layout = "masks" if masks else "csv" if fixation_paths else None
    if any(path.suffix.lower() in _pysaliency.SUFFIXES for path in fixation_paths):
        implied_layout = "pysaliency"
    layout = parameters.validate_choice(
        "layout", layout or implied_layout or _detect_layout(file_index), LAYOUTS
    )
    image_path = Path(images) if images else None
    max_outside_fraction = DEFAULT_MAX_OUTSIDE if max_outside is None else max_outside
    arguments: dict[str, Sequence[object]] = {
        "masks": [image_path, Path(masks) if masks else None],
        "pysaliency": [image_path, fixation_paths],
        "csv": [image_path, fixation_paths, parse_options, fixation_filter, max_outside_fraction],
    }
    if (images and layout not in arguments) or implied_layout not in (None, layout):
        raise ValueError(f"the {layout} layout does not accept the specified file paths")
    if max_outside == 1:
        max_outside = None
    table_options = {"columns": columns, "screen": screen, "shown": shown, "eye": eye}
    fixation_options = {"sigma": sigma, "max_outside": max_outside, **vars(fixation_filter)}
    if layout != "csv":
        _reject_unsupported_options(layout, version, table_options, fixation_options)
    dataset = LAYOUTS[layout][1](file_index, *arguments.get(layout, ()))
    if layout != "csv" and dataset:  # the table loader validates observers with its coordinates
        fixation_filter.validate_observer_names(item.read(item.shape()) for item in dataset)
    dataset = _configure_items(dataset, sigma, fixation_filter)
    if layout != "csv" and dataset and max_outside is not None:
        validate_observers(dataset.compute_observer_quality(), max_outside)
    if version == "gray":
        dataset = dataset.require_gray_viewing()
    if not dataset:
        cause = "no row has color in a column named version" if dataset.gray_viewing else dataset
        raise ValueError(f"{folder}: no image has ground truth ({cause})")
    if fixation_filter and not any(len(item.fixations().points) for item in dataset):
        raise ValueError(f"{folder}: no fixation remains when {fixation_filter}")
    return dataset


def _reject_unsupported_options(
    layout: str,
    version: str,
    table_options: Mapping[str, object],
    fixation_options: Mapping[str, object],
) -> None:
    """Raise for an option that has no effect on a layout other than csv."""
    if version == "gray":
        raise ValueError(f"the {layout} layout has no gray version")
    if table_options["shown"] and not table_options["screen"]:
        raise ValueError(f"shown needs the screen's size, which the {layout} layout lacks")
    for name, value in table_options.items():
        if value:
            raise ValueError(f"{name} applies to a table of fixations, not to the {layout} layout")
    for name, value in fixation_options.items():
        if layout == "masks" and value is not None:
            raise ValueError(f"{name} applies to fixations, and this dataset has masks")


def _configure_items(
    dataset: Dataset[Any], sigma: float | None, fixation_filter: FixationFilter
) -> Dataset[Any]:
    """Apply `sigma` and the filter. Both invalidate the precomputed density maps."""
    if sigma is None and not fixation_filter:
        return dataset

    def read_fixations(item: FixationItem, shape: Shape) -> Fixations:
        return fixation_filter.filter_fixations(item.read(shape))

    items = [
        replace(
            item, read=partial(read_fixations, item), sigma=sigma or item.sigma, density_path=None
        )
        for item in dataset
    ]
    gray = dataset.gray_viewing and _configure_items(dataset.gray_viewing, sigma, fixation_filter)
    notes = [*dataset.notes, str(fixation_filter)] if fixation_filter else dataset.notes
    return replace(dataset, items=items, gray_viewing=gray, notes=notes)


def _detect_layout(file_index: FileIndex) -> str:
    for name, (is_present, _) in LAYOUTS.items():
        if is_present(file_index):
            return name
    raise ValueError(
        f"{file_index.root}: found no mask directory, fixation table or known dataset layout"
    )
