"""Loader for the HDF5 files that pysaliency writes for stimuli and fixations."""

import atexit
import os
import shutil
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from colorsal._image import writing
from colorsal._util import files
from colorsal._util.types import Array
from colorsal.datasets._file_index import FileIndex
from colorsal.datasets._fixations import Fixations, Shape, convert_to_milliseconds, select_rows
from colorsal.datasets._gaze import translate_parse_errors
from colorsal.datasets._items import Dataset, FixationItem

SUFFIXES = (".hdf5", ".h5")


def find_files(file_index: FileIndex, keyword: str = "stimuli") -> list[Path]:
    return file_index.find_files(rf".*{keyword}.*\.(hdf5|h5)")


def load_dataset(
    file_index: FileIndex, stimuli_path: Path | None, fixation_paths: list[Path]
) -> Dataset[FixationItem]:
    import h5py

    fixation_path = _select_file(
        file_index, fixation_paths or find_files(file_index, "fixations"), "fixations"
    )
    if not stimuli_path:
        sibling = fixation_path.with_name(fixation_path.name.replace("fixations", "stimuli"))
        has_sibling = sibling != fixation_path and files.is_regular_file(sibling)
        candidates = [sibling] if has_sibling else find_files(file_index)
        stimuli_path = _select_file(file_index, candidates, "images")
    with translate_parse_errors(fixation_path), h5py.File(fixation_path) as file:
        fixations, image_indices = _read_fixations(file)
    with translate_parse_errors(stimuli_path), h5py.File(stimuli_path) as file:
        stimuli = _read_stimuli(file, stimuli_path.parent)
    rows_by_image = defaultdict(list)
    for row, index in enumerate(image_indices.tolist()):
        if not 0 <= index < len(stimuli):
            raise ValueError(
                f"{fixation_path}: stimulus index {index} is out of range"
                f" for the {len(stimuli)} images in {stimuli_path}"
            )
        rows_by_image[index].append(row)

    def read_fixations(index: int, shape: Shape) -> Fixations:
        path, expected_shape = stimuli[index]
        if shape != expected_shape:
            raise ValueError(
                f"{path}: the displayed shape is {shape}, but {stimuli_path} has {expected_shape}"
            )
        return select_rows(fixations, np.array(rows_by_image[index]))

    root = os.path.commonpath([path.parent for path, _ in stimuli])
    names = [path.relative_to(root).with_suffix("").as_posix() for path, _ in stimuli]
    if len(set(names)) < len(names):
        names = [f"{index}_{path.stem}" for index, (path, _) in enumerate(stimuli)]
    items, without_image, without_fixations = [], [], []
    for index, (name, (path, _)) in enumerate(zip(names, stimuli, strict=True)):
        if index not in rows_by_image:
            without_fixations.append(name)
        elif not files.is_regular_file(path):
            without_image.append(name)
        else:
            items.append(FixationItem(name, path, partial(read_fixations, index)))
    return Dataset("pysaliency", items, without_image, without_fixations)


def _select_file(file_index: FileIndex, paths: list[Path], option: str) -> Path:
    if len(paths) != 1:
        names = ", ".join(map(str, paths[:4])) or "none"
        raise ValueError(
            f"{file_index.root}: expected one HDF5 file of {option} (found: {names}):"
            f" specify it with --{option}"
        )
    return paths[0]


def _get_type(group: Any) -> str:
    name = group.attrs.get("type", "")
    return name.decode() if isinstance(name, bytes) else str(name)


def _find_array(group: Any, *names: str) -> Array | None:
    return next((group[name][()] for name in names if name in group), None)


def _read_fixations(file: Any) -> tuple[Fixations, Array]:
    """Return the fixations on all images, and the stimulus index of each."""
    data_type = _get_type(file)
    if data_type == "Fixations":  # one row per fixation, with the history of its scanpath
        x, y, image_indices = (file[name][()] for name in ("x", "y", "n"))
        subjects = _find_array(file, "subjects", "subject")
        durations = _find_array(file, "duration", "durations")
        indices = (~np.isnan(file["x_hist"][()])).reshape(len(x), -1).sum(axis=1)
        trials = _find_array(file, "scanpath_index")
        if trials is None:
            trials = np.cumsum(np.diff(indices, prepend=0) <= 0)
    elif data_type == "FixationTrains":  # one NaN-padded row per scanpath
        trials, indices = np.nonzero(~np.isnan(file["train_xs"][()]))
        x, y = (file[name][()][trials, indices] for name in ("train_xs", "train_ys"))
        image_indices, subjects = (
            file[name][()][trials] for name in ("train_ns", "train_subjects")
        )
        durations = _find_array(file, "scanpath_fixation_attributes/durations")
        if durations is None:
            durations = _find_array(file, "duration", "durations")
        else:
            durations = durations[trials, indices]
    else:
        raise ValueError(f"expected the type Fixations or FixationTrains, got {data_type!r}")
    if subjects is None:
        raise ValueError("missing dataset 'subjects'")
    subject_ids, observers = np.unique(subjects.astype(int), return_inverse=True)
    fixations = Fixations(
        np.trunc(np.column_stack([x, y]).astype(float)),  # pysaliency truncates to pixel indices
        observers,
        durations=None if durations is None else convert_to_milliseconds(durations.astype(float)),
        trials=trials,
        indices=indices,
        observer_names=list(map(str, subject_ids)),
    )
    return fixations, image_indices.astype(int)


def _read_stimuli(file: Any, directory: Path) -> list[tuple[Path, Shape]]:
    """Return each image's path and shape. Embedded images are extracted to temporary files."""
    data_type = _get_type(file)
    if data_type == "FileStimuli":
        return [
            (
                Path(os.path.normpath(directory.absolute() / name.replace("\\", "/"))),
                (height, width),
            )
            for name, (height, width, *_) in zip(
                file["filenames"].asstr(), map(np.ndarray.tolist, file["shapes"]), strict=True
            )
        ]
    if data_type != "Stimuli":
        raise ValueError(f"expected the type Stimuli or FileStimuli, got {data_type!r}")
    temporary_directory = tempfile.mkdtemp(prefix="colorsal-stimuli-")
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    stimuli = []
    for index in range(file.attrs["size"]):
        pixels = file[str(index)][()]
        if pixels.dtype != np.uint8:
            raise ValueError(f"stimulus {index} must have dtype uint8, got {pixels.dtype}")
        path = Path(temporary_directory, f"{index}.png")
        writing.save_image(path, pixels)
        stimuli.append((path, pixels.shape[:2]))
    return stimuli
