"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from colorsal import methods

Backend = Annotated[str, typer.Option(help="auto, cpu or cuda. For rc, rncw and hc also numba.")]
MaxSide = Annotated[
    int | None,
    typer.Option(min=0, help="Analyze larger photos at this length. 0 keeps their size."),
]


def _limit_threads(workers: int | None) -> int | None:
    if workers:  # otherwise torch would use all cores in each worker
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    return workers


Workers = Annotated[
    int | None, typer.Option(min=1, help="By default one for each core.", callback=_limit_threads)
]
OutputDirectory = Annotated[Path, typer.Option("--out", "-o", help="The output directory.")]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Also replace edited files and files of other jobs. Never inputs."
    ),
]

DatasetDirectory = Annotated[Path, typer.Argument(help="The dataset directory.")]
Backbone = Annotated[
    Path | None,
    typer.Option(help="A directory with the pretrained weights, instead of a download."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Methods = Annotated[
    list[str] | None,
    typer.Option(help="A method, such as rc or rncw:k=80:min_size=100. May be repeated."),
]


def parse_method(text: str, max_side: int | None, backend: str) -> tuple[str, dict[str, Any]]:
    """Return the method name and the settings for an `Analyzer`."""
    explicit_options: dict[str, Any] = {} if max_side is None else {"max_side": max_side or None}
    name, settings = methods.parsed(
        text, explicit_options | ({} if backend == "auto" else {"backend": backend})
    )
    return name, {"backend": "auto"} | settings
