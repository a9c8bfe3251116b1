"""Validation of the parameters that users pass."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Union

if TYPE_CHECKING:
    from colorsal._util.types import Array

BACKENDS = ("auto", "cpu", "numba", "cuda")

Weights = Union[Sequence[float], "Array"]


# Built-in types come first, since `isinstance` is ten times slower for an abstract class.
def validate_number(name: str, value: float, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, got {value}")
    return float(value)


def validate_integer(name: str, value: int, low: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    return int(value)


def validate_weights(values: Weights, description: str) -> list[float]:
    if not hasattr(values, "__len__") or len(values) != 3:
        raise ValueError(f"weights must be three numbers, for {description}, got {values!r}")
    validated = [validate_number("each weight", value, 0, 1e6) for value in values]
    if not any(validated):
        raise ValueError("weights must not all be zero")
    return validated


def validate_choice(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
    return value
