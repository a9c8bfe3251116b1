"""Loaders for the public fixation datasets. Coordinates in MATLAB files are 1-based."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from colorsal._image import masks
from colorsal._util.types import Array
from colorsal.datasets._coordinates import CoordinateSystem, Unit
from colorsal.datasets._file_index import FileIndex, build_paired_dataset
from colorsal.datasets._fixations import (
    Fixations,
    Shape,
    concatenate_trials,
    convert_binary_map,
    select_rows,
)
from colorsal.datasets._items import Dataset, FixationItem

SALICON_JSON_PATTERN = r"fixations_(train|val)20\d\d\w*\.json"

FixationReader = Callable[[Shape], Fixations]

_NUSEF_IMAGE_NAMES = {"3005_0": "3005.1", "3005_2": "3005.2"}
_NUSEF_MASK_PATTERN = r"(1112|1303|7233|9006|9561|9635)_\d|3005\.\d"
_NUSEF_SCREEN = CoordinateSystem(Unit.SCREEN_FRACTION, (1024, 768), "fitted")
_NUSEF_TRACKER_RESOLUTION = np.array([260, 280])


def load_osie(file_index: FileIndex) -> Dataset[FixationItem]:
    """Load fixations.mat and stimuli/, the NUS layout of OSIE and MIT1003."""

    def read_fixations(trials: Fixations, shape: Shape) -> Fixations:
        # Clamp to the image bounds, like the reference code of the dataset.
        return select_rows(trials, slice(None), trials.points.clip(0, (shape[1] - 1, shape[0] - 1)))

    path = file_index.require_file("fixations.mat")
    with translate_parse_errors(path):
        readers = {
            Path(entry["img"]).stem: partial(
                read_fixations, _parse_osie_trials(_list_structs(entry["subjects"]))
            )
            for entry in _list_structs(_load_mat_file(path)["fixations"])
        }
    layout = {700: "osie", 1003: "mit1003"}.get(len(readers), "nus")
    return _build_dataset(
        layout, file_index.index_images(file_index.require_directory("stimuli")), readers, sigma=24
    )


def load_mit1003(file_index: FileIndex) -> Dataset[FixationItem]:
    if not file_index.find_directories("ALLSTIMULI"):
        return load_osie(file_index)

    def read_fixations(path: Path, _: Shape) -> Fixations:
        return convert_binary_map(masks.load_gray(path) > 128)

    maps = file_index.index_images(file_index.require_directory("ALLFIXATIONMAPS"))
    readers = {
        name: partial(read_fixations, path)
        for name, path in _index_by_pattern(maps, "(.*?)_?fixPts").items()
    }
    images = file_index.index_images(file_index.require_directory("ALLSTIMULI"))
    return _build_dataset(
        "mit1003", images, readers, 1003, 24, _index_by_pattern(maps, "(.*?)_?fixMap")
    )


def load_pascal_s(file_index: FileIndex) -> Dataset[FixationItem]:
    import h5py

    path = file_index.require_file("pascalFix.mat")
    with translate_parse_errors(path), h5py.File(path) as file:
        tables = [file[cell][()] for cell in file["fixCell"][()].ravel()]
        readers = {
            str(image_id): _make_constant_reader(
                Fixations(table[1::-1].T - 1, table[2].astype(int))
            )
            if table.ndim == 2  # MATLAB serializes an empty array as its shape
            else _make_constant_reader(concatenate_trials([]))
            for image_id, table in enumerate(tables, 1)
        }
    directories = file_index.find_directories("pascal") + file_index.find_directories("images|imgs")
    directories = [
        directory for directory in directories if "mask" not in directory.parent.name.lower()
    ]
    images = file_index.index_images(directories[0] if directories else file_index.root)
    return _build_dataset("pascal-s", images, readers)


def load_cat2000(file_index: FileIndex) -> Dataset[FixationItem]:
    def read_fixations(path: Path, _: Shape) -> Fixations:
        with translate_parse_errors(path):
            return convert_binary_map(_load_mat_file(path)["fixLocs"])

    directory = file_index.require_directory("FIXATIONLOCS")
    readers = {
        path.relative_to(directory).with_suffix("").as_posix(): partial(read_fixations, path)
        for path in file_index.find_files(r".*\.mat")
        if path.is_relative_to(directory)
    }
    stimuli = file_index.index_images(directory.with_name("Stimuli"))
    images = {name: path for name, path in stimuli.items() if path.parent.name != "Output"}
    densities = file_index.index_images(directory.with_name("FIXATIONMAPS"))
    return _build_dataset("cat2000", images, readers, 2000, densities=densities)


def load_salicon(file_index: FileIndex) -> Dataset[FixationItem]:
    def read_fixations(path: Path, _: Shape) -> Fixations:
        with translate_parse_errors(path):
            return concatenate_trials(
                (observer["fixations"] for observer in _list_structs(_load_mat_file(path)["gaze"])),
                1,
            )

    def index_by_stem(suffix: str) -> dict[str, Path]:
        return {
            path.stem: path
            for path in file_index.find_files(rf"COCO_(train|val)2014_\d+\.{suffix}")
        }

    readers: dict[str, FixationReader] = {
        name: partial(read_fixations, path) for name, path in index_by_stem("mat").items()
    }
    if not readers:
        for path in file_index.find_files(SALICON_JSON_PATTERN):
            readers |= _load_salicon_json(path)
    return _build_dataset("salicon", index_by_stem("jpg"), readers, densities=index_by_stem("png"))


def load_toronto(file_index: FileIndex) -> Dataset[FixationItem]:
    path = file_index.require_file("origfixdata.mat")
    with translate_parse_errors(path):
        maps = enumerate(_load_mat_file(path)["white"], 1)
        readers = {
            str(image_id): _make_constant_reader(convert_binary_map(fixation_map))
            for image_id, fixation_map in maps
        }
    images = file_index.index_images(file_index.require_directory("Original Image Set"))
    densities: dict[str, Path] = {}
    for directory in file_index.find_directories("Density Maps.*")[:1]:
        densities = _index_by_pattern(file_index.index_images(directory), r"d(\d+)")
    return _build_dataset("toronto", images, readers, densities=densities)


def load_nusef(file_index: FileIndex) -> Dataset[FixationItem]:
    def read_fixations(paths: list[Path], shape: Shape) -> Fixations:
        fractions = (_parse_nusef_positions(path) / _NUSEF_TRACKER_RESOLUTION for path in paths)
        return concatenate_trials(_NUSEF_SCREEN.map_to_image(points, shape) for points in fractions)

    trials = defaultdict(list)
    for path in file_index.find_files(r".*\.fix"):
        trials[_NUSEF_IMAGE_NAMES.get(path.parent.name, path.parent.name)].append(path)
    stimuli = file_index.index_images(file_index.require_directory("stimuli"))
    images = {
        name: path for name, path in stimuli.items() if not re.fullmatch(_NUSEF_MASK_PATTERN, name)
    }
    return _build_dataset(
        "nusef", images, {name: partial(read_fixations, paths) for name, paths in trials.items()}
    )


def load_ehinger(file_index: FileIndex) -> Dataset[FixationItem]:
    def read_fixations(path: Path, _: Shape) -> Fixations:
        with translate_parse_errors(path):
            (record,) = (
                value for name, value in _load_mat_file(path).items() if not name.startswith("__")
            )
            return concatenate_trials(
                (observer["fixXY"] for observer in _list_structs(record["subdata"])), 1
            )

    def index_without_oracle(paths: list[Path]) -> dict[str, Path]:
        return {
            path.stem: path
            for path in paths
            if "oracle" not in str(path.relative_to(file_index.root)).lower()
        }

    readers = {
        name: partial(read_fixations, path)
        for name, path in index_without_oracle(file_index.find_files(r".*\.mat")).items()
    }
    return _build_dataset(
        "ehinger",
        index_without_oracle(list(file_index.index_images(file_index.root).values())),
        readers,
        912,
        sigma=21,
    )


def _build_dataset(
    layout: str,
    images: Mapping[str, Path],
    readers: Mapping[str, FixationReader],
    published_size: int = 0,
    sigma: float | None = None,
    densities: Mapping[str, Path] = {},
) -> Dataset[FixationItem]:
    # Stored and computed density maps are not comparable, so use only one type.
    has_all_densities = all(name in densities for name in images if name in readers)

    def create_item(name: str, path: Path, read_fixations: FixationReader) -> FixationItem:
        return FixationItem(
            name, path, read_fixations, sigma, densities.get(name) if has_all_densities else None
        )

    return build_paired_dataset(layout, images, readers, create_item, published_size)


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # SciPy and h5py raise many exception types
        raise ValueError(f"{path}: corrupt file or unexpected format: {error!r}") from error


def _load_mat_file(path: Path) -> dict[str, Any]:
    from colorsal._util.jit import import_scipy_module

    loadmat = import_scipy_module("io").loadmat

    return dict(loadmat(path, simplify_cells=True))


def _list_structs(structs: Any) -> list[Any]:
    """Undo the squeezing of a one-element struct array by `loadmat`."""
    return [structs] if isinstance(structs, dict) else list(structs)


def _make_constant_reader(fixations: Fixations) -> FixationReader:
    return lambda _: fixations


def _index_by_pattern(paths: Mapping[str, Path], pattern: str) -> dict[str, Path]:
    matches = ((re.fullmatch(pattern, name), path) for name, path in paths.items())
    return {match[1]: path for match, path in matches if match}


def _parse_osie_trials(subjects: list[Mapping[str, Any]]) -> Fixations:
    trials = [np.column_stack([subject["fix_x"], subject["fix_y"]]) for subject in subjects]
    durations = np.hstack([[], *(subject.get("fix_duration", []) for subject in subjects)])
    return concatenate_trials(
        trials, 1, durations if len(durations) == sum(map(len, trials)) else None
    )


def _load_salicon_json(path: Path) -> dict[str, FixationReader]:
    with translate_parse_errors(path):
        content = json.loads(path.read_bytes())
        trials = defaultdict(list)
        for observer in content["annotations"]:
            trials[observer["image_id"]].append(np.reshape(observer["fixations"], (-1, 2))[:, ::-1])
        return {
            Path(image["file_name"]).stem: _make_constant_reader(
                concatenate_trials(trials[image["id"]], 1)
            )
            for image in content["images"]
        }


def _parse_nusef_positions(path: Path) -> Array:
    with translate_parse_errors(path):
        table = path.read_text("latin-1").split("COLS=")[1].split("[Fix Segment Summary")[0]
        rows = (line.split() for line in table.splitlines()[1:] if line.strip())
        return np.reshape([(float(row[8]), float(row[9])) for row in rows], (-1, 2))
