"""Score colorsal's methods, your own models, or saved maps on a dataset."""

from colorsal.evaluation._accumulator import Accumulator
from colorsal.evaluation._paired import Estimate
from colorsal.evaluation._results import Evaluation, ImageResult
from colorsal.evaluation._run import evaluate
from colorsal.evaluation._sources import Function, Maps, Method, Source

__all__ = [
    "Accumulator",
    "Estimate",
    "Evaluation",
    "Function",
    "ImageResult",
    "Maps",
    "Method",
    "Source",
    "evaluate",
]
