"""Identify outputs that earlier releases wrote without a checksum or a manifest record.

Release 0.1.0 wrote version 1 stamps and no manifest, and release 0.2.0 no manifest for `train`.
A version 1 stamp is a single hash of the input and the settings. It can only be matched by
recomputing it, with the current run's settings or with the defaults.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any

from colorsal._outputs import stamps
from colorsal._outputs.manifest import FileRecord, Origin, Run
from colorsal._util import files

V1_STAMP_LENGTH = 32
V1_OPERATION_SETTINGS = {
    "map": ["Maps(overlay=False)", "Maps(overlay=True)"],
    "cut": ["Masks(transparent=False)", "Masks(transparent=True)"],
    "dropin": ["OriginalProgram()"],
}
_V1_METHODS = "rncw rc hc learned ft lc sr itti gbvs apnet-dino apnet n-apnet center".split()  # noqa: SIM905

# By command, the signature in the first `_HEADER_SIZE` bytes of each output.
_HEADER_SIZE = 128
_CHART = b"Software\0Matplotlib"
_IMAGE = b"Software\0colorsal"
_SUMMARY = b'"colorsal": "'
_SIGNATURES_WITH_SUMMARY = {
    "evaluate": {"per_image.csv": b"image,method,", "curves.png": _CHART, "cases.png": _IMAGE},
    "study features": {"per_image.csv": b"image,correlation with", "wins.png": _CHART},
    "study ablation": {"per_image.csv": b"image,class,intact,", "accuracy.png": _CHART},
    "study color": {
        "color_prior.json": b'"colorsal color prior"',
        "colors.csv": b"code,score,rgb,",
        "pairs.csv": b"code,other_code,",
        "co*s.png": _CHART,
        "das/*": _IMAGE,
    },
}
_SIGNATURES_WITHOUT_SUMMARY = {
    "demo": {"demo.png": _IMAGE},
    "study twins": {
        "viewing_list.csv": b"observer,trial,photo,",
        "color/*": _IMAGE,
        "gray/*": _IMAGE,
    },
    "study popout make": {"trials*.csv": b"trial,phase,target,bar_size,", "stimuli/*": _IMAGE},
    "study popout score": {"people_*.csv": b"trials,share,low,high", "people.png": _CHART},
    "study popout observe": {"methods_*.csv": b"trials,share,low,high", "methods.png": _CHART},
    "train": {
        "state.safetensors": b'{"colorsal":',
        "loss.csv": b"epoch,training,validation",
        "loss.png": _CHART,
        "checkpoint.*": b"",
    },
}


def list_v1_crop_settings(
    aspects: dict[str, float], longer_side: int | None, file_format: str
) -> list[str]:
    return [
        f"Thumbnails(aspects={candidate_aspects!r}, size={size!r}, suffix={file_format!r})"
        for candidate_aspects, size in product((aspects, {"1:1": 1.0}), {longer_side, 256})
    ]


def iter_v1_method_settings(
    method: str, options: dict[str, Any], file_digests: tuple[str, ...]
) -> Iterator[str]:
    v1_options = dict(sorted(({"max_side": 400} | options).items()))
    for name in {method, "rncw"}:  # rncw was the default method of every command
        yield stamps.format_method_settings(name, v1_options, file_digests)
    for name, max_side in product(_V1_METHODS, (400, None)):
        yield stamps.format_method_settings(name, {"backend": "auto", "max_side": max_side}, ())


def iter_v1_stamps(
    operation_settings: Iterable[str], method_settings: Iterable[str], input_digest: str
) -> Iterator[str]:
    for operation, method in product(operation_settings, method_settings):
        yield stamps.hash_text(f"('0.1.0', {operation}, {method}){input_digest}", V1_STAMP_LENGTH)


def infer_record(directory: Path, name: str) -> FileRecord | None:
    """Identify a file that is not in the manifest. Return None if colorsal did not write it."""
    header = _read_header(directory / name)
    if _IMAGE + b" " in header:
        return FileRecord(Run("map, cut or crop"), None)
    candidates = {Run(command): value for command, value in _SIGNATURES_WITHOUT_SUMMARY.items()}
    if run := _infer_run_from_summary(directory / "summary.json"):
        candidates[run] = _SIGNATURES_WITH_SUMMARY[run.command] | {"summary.json": _SUMMARY}
    for run, signatures in candidates.items():
        for pattern, signature in signatures.items():
            if not (fnmatchcase(name, pattern) and signature in header):
                continue
            # Charts and checkpoints have no specific signature, so require a file that has one.
            if signature in (_CHART, b"") and not any(
                other_signature in _read_header(path)
                for other_pattern, other_signature in signatures.items()
                if other_signature not in (_CHART, _IMAGE, _SUMMARY, b"")
                for path in directory.glob(other_pattern)
            ):
                return None
            if name == "viewing_list.csv":  # the file does not store its seed
                origin = Origin("with another seed", "?", files.hash_file(directory / name))
                return FileRecord(Run(run.command, (origin,)), None)
            return FileRecord(run, None)
    return FileRecord(Run("another command"), None) if _IMAGE in header else None


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_SIZE)


def _infer_run_from_summary(path: Path) -> Run | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads(path.read_bytes())
        for command, key, section, field in (
            ("evaluate", "methods", "dataset", "folder"),
            ("study features", "measures", "settings", "dataset"),
            ("study ablation", "conditions", "settings", "folder"),
            ("study color", "components", "settings", "dataset"),
        ):
            if "colorsal" in summary and key in summary:
                return Run(command, (Origin(str(summary[section][field]), ""),))
    return None
