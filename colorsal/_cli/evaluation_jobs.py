"""Parsing the arguments of `colorsal evaluate` into one job per dataset."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from colorsal._cli import options, terminal
from colorsal._cli.dataset_options import DATASET_PLACEHOLDER, DatasetOptions
from colorsal._util import files, parameters
from colorsal._util.optional_dependencies import require_extra
from colorsal.datasets import Dataset
from colorsal.evaluation import Maps, Method, Source
from colorsal.evaluation._run import validate_evaluation
from colorsal.evaluation._tasks import get_metric_names
from colorsal.methods import METHODS

# The image counts of public datasets, by a pattern for the name that the table shows.
_PUBLISHED_SIZES = {
    "ecssd": 1000,
    "pascal.?s": 850,
    "duts.?tr(ain)?": 10553,
    "duts.?te(st)?": 5019,
    "dut.?o(mron)?": 5168,
    "hku.?is": 4447,
    "msra.?10k": 10000,
    "osie": 700,
    "mit.?1003": 1003,
    "cat.?2000": 2000,
}


class MapLocation(NamedTuple):
    label: str
    pattern: str  # may contain PLACEHOLDER
    is_log_density: bool


class DatasetJob(NamedTuple):
    """The inputs and the output location of one dataset."""

    name: str
    directory: Path
    options: DatasetOptions
    dataset: Dataset[Any]
    sources: list[Source]
    prefix: str  # prepended to the names of its output files

    def iterate_input_paths(self) -> Iterator[Path]:
        yield from self.options.iter_input_paths(self.directory, self.dataset)
        for source in self.sources:
            if isinstance(source, Maps):
                yield Path(source.settings["maps"])
                yield from filter(None, map(source.path, self.dataset))


def parse_methods(arguments: list[str], max_side: int | None, backend: str) -> list[Source]:
    if not arguments and (max_side is not None or backend != "auto"):
        option = "--backend" if max_side is None else "--max-side"
        raise ValueError(f"{option} applies to a --method, but only saved maps were given")
    sources: list[Source] = []
    for argument in arguments:
        label = spec = argument
        match = re.fullmatch(rf"(.+?)=((?:{'|'.join(METHODS)})(?::.*)?)", argument)
        if match and argument.split(":")[0] not in METHODS:
            label, spec = match.groups()
        name, settings = options.parse_method(spec, max_side, backend)
        sources.append(Method(name, label=label, **settings))
    return sources


def parse_map_locations(arguments: list[str], is_log_density: bool) -> list[MapLocation]:
    return [
        MapLocation(label or pattern, pattern, is_log_density)
        for label, pattern in map(_split_label, arguments)
    ]


def parse_metrics(arguments: list[str], jobs: Iterable[DatasetJob]) -> dict[str, list[str]]:
    """Return the requested metrics that apply to each dataset."""
    requested = [name.strip().lower() for argument in arguments for name in argument.split(",")]
    available = {job.name: get_metric_names(job.dataset) for job in jobs}
    for metric in requested:
        parameters.validate_choice("metric", metric, dict.fromkeys(chain(*available.values())))
    if "emd" in requested:
        require_extra("emd")
    selected = {}
    for name, metrics in available.items():
        selected[name] = [metric for metric in dict.fromkeys(requested) if metric in metrics]
        if requested and not selected[name]:
            raise ValueError(f"--metrics must include one of {', '.join(metrics)} for {name}")
    return selected


def build_jobs(
    arguments: list[str],
    dataset_options: DatasetOptions,
    method_sources: list[Source],
    map_locations: list[MapLocation],
    output_directory: Path,
) -> dict[str, DatasetJob]:
    """Return the jobs by dataset name. A job omits the locations that lack its dataset."""
    directories = _parse_datasets(arguments)
    has_multiple_datasets = len(directories) > 1
    for path in [*(location.pattern for location in map_locations), *dataset_options.paths]:
        if has_multiple_datasets and DATASET_PLACEHOLDER not in str(path):
            raise ValueError(
                f"{path}: with several datasets, the path must contain {DATASET_PLACEHOLDER}"
            )
    jobs = {}
    for name, directory in directories.items():
        job_options = dataset_options.substitute_dataset_name(name)
        dataset = job_options.load(directory, skip=output_directory)
        size = dataset.published_size or _get_published_size(f"{name} {directory.name}")
        dataset = replace(dataset, published_size=size)
        terminal.print_status(f"{name}, {dataset}" if has_multiple_datasets else str(dataset))
        sources = list(method_sources)
        for label, pattern, is_log_density in map_locations:
            location = pattern.replace(DATASET_PLACEHOLDER, name)
            # A location without maps for any dataset is probably misspelled, so `Maps` raises.
            if not _has_files(location) and any(
                _has_files(pattern.replace(DATASET_PLACEHOLDER, other_name))
                for other_name in directories
            ):
                terminal.print_status(f"{label} has no maps for {name}: {location} is missing")
            else:
                sources.append(Maps(location, label=label, log_density=is_log_density))
        if not sources:
            raise ValueError(f"no method has maps for the dataset {name}")
        validate_evaluation(dataset, sources)
        prefix = f"{name}/" * has_multiple_datasets
        jobs[name] = DatasetJob(name, directory, job_options, dataset, sources, prefix)
    return jobs


def _parse_datasets(arguments: list[str]) -> dict[str, Path]:
    directories: dict[str, Path] = {}
    for label, location in map(_split_label, arguments):
        directory = Path(location)
        name = label or Path(os.path.abspath(directory)).name  # noqa: PTH100 (keep a link's name)
        if name.casefold() in map(str.casefold, directories):
            raise ValueError(f"duplicate dataset name {name}: rename one with NAME={directory}")
        if len(arguments) > 1 and (Path(name).name != name or name.strip(".") == ""):
            raise ValueError(f"{name} is not a valid directory name: pass NAME={directory}")
        directories[name] = directory
    return directories


def _get_published_size(name: str) -> int:
    """Return the image count of the public dataset that `name` mentions, or 0."""
    for pattern, size in _PUBLISHED_SIZES.items():
        if re.search(rf"(?<![a-z]){pattern}(?![a-z])", name.lower()):
            return size
    return 0


def _has_files(location: str) -> bool:
    """Return whether the directory of a location or a pattern exists and is not empty."""
    directory = Path(*takewhile(lambda part: "{}" not in part, Path(location).parts))
    return files.is_present(directory) and any(directory.iterdir())


def _split_label(argument: str) -> tuple[str, str]:
    """Split [LABEL=]LOCATION at the first "=" after which an existing path follows."""
    indices = [index for index, character in enumerate(argument) if character == "="]
    candidates = [(argument[:index], argument[index + 1 :]) for index in indices]
    for label, location in [("", argument), *candidates]:
        prefix, is_pattern, _ = location.partition("{")
        if is_pattern:
            prefix = prefix[: max(prefix.rfind("/"), prefix.rfind(os.sep)) + 1]
        if prefix and Path(prefix).expanduser().exists():
            return label, os.path.expanduser(location)  # noqa: PTH111 (it may be a pattern)
    return candidates[0] if candidates and all(candidates[0]) else ("", argument)
