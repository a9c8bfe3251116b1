"""The fixations of one image, their filters and per-observer statistics."""

import math
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from colorsal._util import parameters
from colorsal._util.types import Array
from colorsal.datasets._names import normalize_name

Shape = tuple[int, int]

# The fraction of out-of-bounds fixations that indicates a calibration failure.
DEFAULT_MAX_OUTSIDE = 0.5
_MIN_FIXATIONS_PER_OBSERVER = 5


class _FixationTuple(NamedTuple):
    points: Array
    observers: Array | None
    outside: int = 0


class Fixations(_FixationTuple):
    """The fixations on one image. It unpacks as ``points, observers, outside``.

    Attributes
    ----------
    points : ndarray
        The 0-based x and y of each fixation, with shape (n, 2). Each observer's fixations are in
        viewing order.
    observers : ndarray or None
        The observer index of each point, if available.
    outside : int
        The number of excluded fixations, whose position is out of bounds or missing.
    durations : ndarray or None
        The duration of each fixation in milliseconds, if available.
    trials : ndarray or None
        The trial index of each point. A trial is one presentation of the image to one observer.
    indices : ndarray or None
        The 0-based index of each fixation in its trial, before any fixation was excluded.
    observer_names : sequence of str
        The name for each observer index. It is empty if the dataset only numbers its observers.
    """

    durations: Array | None = None
    trials: Array | None = None
    indices: Array | None = None
    observer_names: Sequence[str] = ()

    def __new__(
        cls,
        points: Array,
        observers: Array | None,
        outside: int = 0,
        *,
        durations: Array | None = None,
        trials: Array | None = None,
        indices: Array | None = None,
        observer_names: Sequence[str] = (),
    ) -> "Fixations":
        self = super().__new__(cls, points, observers, outside)
        self.durations, self.observer_names = durations, observer_names
        self.trials = observers if trials is None else trials
        if indices is None and self.trials is not None:
            indices = _compute_group_indices(self.trials)
        self.indices = indices
        return self

    def first(self, count: int) -> "Fixations":
        """Select the first `count` fixations of each observer.

        Parameters
        ----------
        count : int
            The maximum number of fixations per observer.

        Returns
        -------
        Fixations
            The selected fixations.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.datasets import Fixations
        >>> fixations = Fixations(np.array([[1, 1], [2, 2], [3, 3]]), np.array([0, 0, 1]))
        >>> fixations.first(1).points.tolist()
        [[1, 1], [3, 3]]
        """
        if self.observers is None:
            raise ValueError("the dataset has no observer IDs")
        return select_rows(self, _compute_group_indices(self.observers) < count)


def select_rows(
    fixations: Fixations,
    rows: Array | slice,
    points: Array | None = None,
    outside: int | None = None,
) -> Fixations:
    """Index every per-fixation array with `rows`, and optionally replace the other fields."""

    def index_array(values: Array | None) -> Array | None:
        return None if values is None else values[rows]

    return Fixations(
        fixations.points[rows] if points is None else points,
        index_array(fixations.observers),
        fixations.outside if outside is None else outside,
        durations=index_array(fixations.durations),
        trials=index_array(fixations.trials),
        indices=index_array(fixations.indices),
        observer_names=fixations.observer_names,
    )


def clip_to_image(fixations: Fixations, shape: Shape) -> Fixations:
    """Round the points to pixels, and exclude those that are out of bounds or missing."""
    is_inside = _is_inside(fixations.points, shape)
    points = np.floor(fixations.points[is_inside] + 0.5).astype(int)
    return select_rows(fixations, is_inside, points, int((~is_inside).sum()))


def _is_inside(points: Array, shape: Shape) -> Array:
    return np.asarray(((points + 0.5 >= 0) & (points + 0.5 < shape[::-1])).all(axis=1))


def concatenate_trials(
    trials: Iterable[ArrayLike], origin: float = 0, durations: Array | None = None
) -> Fixations:
    """Join one (n, 2) array per observer. `origin` is the coordinate of the first pixel."""
    arrays = [np.reshape(np.asarray(trial, float), (-1, 2)) for trial in trials]
    observers = np.arange(len(arrays)).repeat([len(array) for array in arrays])
    points = np.concatenate([np.empty((0, 2)), *arrays]) - origin
    return Fixations(points, observers, durations=durations)


def convert_binary_map(fixation_map: ArrayLike) -> Fixations:
    return Fixations(np.argwhere(np.asarray(fixation_map))[:, ::-1], None)


def convert_to_milliseconds(durations: Array) -> Array:
    """Convert from s, ms or µs. Plausible medians in these units are in disjoint ranges."""
    positive = durations[durations > 0]
    median = np.median(positive) if positive.size else 100
    return np.round(durations * (1000 if median < 10 else 0.001 if median >= 10_000 else 1), 6)


def get_observer_name(fixations: Fixations, observer: int) -> str:
    return fixations.observer_names[observer] if fixations.observer_names else str(observer)


def _compute_group_indices(groups: Array) -> Array:
    """Return the number of earlier elements with the same value, for each element."""
    order = np.argsort(groups, kind="stable")
    indices = np.empty(len(groups), int)
    indices[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return indices


@dataclass
class FixationFilter:
    """The filter parameters of `datasets.load`. None disables a filter."""

    observers: Sequence[str] | None = None
    exclude_observers: Sequence[str] | None = None
    min_duration: float | None = None
    max_duration: float | None = None
    skip_first: int | None = None
    max_fixations: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None:
                continue
            if name.endswith("observers"):
                names = value.split(",") if isinstance(value, str) else value
                setattr(self, name, [str(observer).strip() for observer in names])
            elif name.endswith("duration"):
                lower_bound = self.min_duration if name == "max_duration" else None
                parameters.validate_number(name, value, lower_bound or 0, math.inf)
            else:
                parameters.validate_integer(name, value, 0 if name == "skip_first" else 1)
        self.skip_first = self.skip_first or None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def __str__(self) -> str:
        return "filtered with " + ", ".join(
            f"{name} {','.join(value) if isinstance(value, list) else format(value, 'g')}"
            for name, value in vars(self).items()
            if value is not None
        )

    @property
    def requires_durations(self) -> bool:
        return self.min_duration is not None or self.max_duration is not None

    def validate_observer_names(self, fixations_by_image: Iterable[Fixations]) -> None:
        """Raise for a name that is not in the dataset. Stops reading once all are found."""
        names = [*(self.observers or ()), *(self.exclude_observers or ())]
        unmatched = {normalize_name(name): name for name in names}
        available: dict[str, None] = {}
        for fixations in fixations_by_image if unmatched else ():
            for name in _index_observer_names(fixations).values():
                available[name] = None
                unmatched.pop(normalize_name(name), None)
            if not unmatched:
                return
        for name in unmatched.values():
            choices = ", ".join(list(available)[:20]) + ", ..." * (len(available) > 20)
            raise ValueError(f"unknown observer {name!r}: choose from {choices}")

    def filter_observers(self, fixations: Fixations) -> Fixations:
        if self.observers is None and not self.exclude_observers:
            return fixations
        included = set(map(normalize_name, self.observers or ()))
        excluded = set(map(normalize_name, self.exclude_observers or ()))
        selected = [
            observer
            for observer, name in _index_observer_names(fixations).items()
            if (self.observers is None or normalize_name(name) in included)
            and normalize_name(name) not in excluded
        ]
        assert fixations.observers is not None
        return select_rows(fixations, np.isin(fixations.observers, selected))

    def filter_fixations(self, fixations: Fixations) -> Fixations:
        fixations = self.filter_observers(fixations)
        is_selected = np.ones(len(fixations.points), bool)
        if self.requires_durations:
            if fixations.durations is None:
                raise ValueError("cannot filter by duration: the dataset has no durations")
            is_selected &= fixations.durations >= (self.min_duration or 0)
            if self.max_duration is not None:
                is_selected &= fixations.durations <= self.max_duration
        if self.skip_first or self.max_fixations:
            if fixations.indices is None:
                raise ValueError(
                    "skip_first and max_fixations require observer IDs, which the dataset lacks"
                )
            offsets = fixations.indices - (self.skip_first or 0)
            is_selected &= (offsets >= 0) & (offsets < (self.max_fixations or math.inf))
        return select_rows(fixations, is_selected)


def _index_observer_names(fixations: Fixations) -> dict[int, str]:
    if fixations.observers is None:
        raise ValueError("cannot filter by observer: the dataset has no observer IDs")
    observers = np.unique(fixations.observers).tolist()
    return {observer: get_observer_name(fixations, observer) for observer in observers}


class ObserverQuality(NamedTuple):
    """The data quality of one observer.

    Attributes
    ----------
    observer : str
        The observer's name, or the index if the dataset has no names.
    image_count, fixation_count : int
        The number of images with fixations by this observer, and the number of these fixations.
    outside_count, missing_count : int
        The number of fixations that are out of bounds, and the number without a position.
    median_duration : float
        The median fixation duration in milliseconds, or NaN if there are no durations.
    """

    observer: str
    image_count: int
    fixation_count: int
    outside_count: int
    missing_count: int
    median_duration: float

    @property
    def invalid_fraction(self) -> float:
        """The fraction of fixations that are out of bounds or have no position."""
        return (self.outside_count + self.missing_count) / self.fixation_count


def summarize_observers(samples: Iterable[tuple[Fixations, Shape]]) -> list[ObserverQuality]:
    """Return a record per observer, from the unclipped fixations and the shape of each image."""
    names: dict[int, str] = {}
    tables = [np.empty((0, 5))]
    for image_index, (fixations, shape) in enumerate(samples):
        if fixations.observers is not None:
            names |= _index_observer_names(fixations)
            columns = np.broadcast_arrays(
                fixations.observers,
                image_index,
                ~_is_inside(fixations.points, shape),
                np.isnan(fixations.points).any(axis=1),
                math.nan if fixations.durations is None else fixations.durations,
            )
            tables.append(np.column_stack(columns))
    table = np.concatenate(tables)
    table = table[np.argsort(table[:, 0], kind="stable")]
    records = []
    groups = np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1) if names else []
    for observers, image_indices, is_invalid, is_missing, durations in map(np.transpose, groups):
        durations = durations[np.isfinite(durations)]
        records.append(
            ObserverQuality(
                observer=names[int(observers[0])],
                image_count=len(np.unique(image_indices)),
                fixation_count=len(observers),
                outside_count=int(is_invalid.sum() - is_missing.sum()),
                missing_count=int(is_missing.sum()),
                median_duration=float(np.median(durations)) if durations.size else math.nan,
            )
        )
    return records


def find_invalid_observers(
    records: Iterable[ObserverQuality], max_outside: float = DEFAULT_MAX_OUTSIDE
) -> list[ObserverQuality]:
    return [
        record
        for record in records
        if record.fixation_count >= _MIN_FIXATIONS_PER_OBSERVER
        and record.invalid_fraction > max_outside
    ]


def validate_observers(
    records: Iterable[ObserverQuality], max_outside: float = DEFAULT_MAX_OUTSIDE
) -> None:
    if invalid_records := find_invalid_observers(records, max_outside):
        fractions = ", ".join(
            f"{record.observer} ({record.invalid_fraction:.0%})" for record in invalid_records
        )
        names = shlex.quote(",".join(record.observer for record in invalid_records))
        raise ValueError(
            f"more than {max_outside:.0%} of the fixations are out of bounds or missing for"
            f" observer {fractions}: specify --exclude-observers {names}"
        )
