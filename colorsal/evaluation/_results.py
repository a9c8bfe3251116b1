"""The scores of several methods on one dataset."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from colorsal._util.types import Array
from colorsal.datasets import Dataset, Item
from colorsal.evaluation._paired import Estimate, PairedStatistics
from colorsal.evaluation._sources import Source
from colorsal.evaluation._tasks import FixationTask, ImageFlags, ImageScores, Task
from colorsal.evaluation._training_images import get_training_sets

LOWER_IS_BETTER = "mae", "kl", "emd"
HEADINGS = {
    "mae": "MAE",
    "s_measure": "S",
    "weighted_f": "wF",
    "f_adaptive": "adp F",
    "f_mean": "mean F",
    "f_max": "max F",
    "e_adaptive": "adp E",
    "e_mean": "mean E",
    "e_max": "max E",
    "iou": "IoU",
    "dice": "Dice",
    "roc_area": "AUC",
    "auc_judd": "AUC-J",
    "auc_borji": "AUC-B",
    "shuffled_auc": "sAUC",
    "nss": "NSS",
    "cc": "CC",
    "sim": "SIM",
    "kl": "KL",
    "emd": "EMD",
    "information_gain": "IG",
    "log_likelihood": "LL",
    "explained_gain": "IG/ceiling",
}
_CASE_COUNT = 4
_MIN_CEILING_BITS = 0.01  # below this, the explained fraction is numerically meaningless


class ImageResult(NamedTuple):
    """The scores of one image, as `evaluate` passes them to its ``watch`` function.

    Attributes
    ----------
    item : Item
        The image.
    scored : list
        One entry for each method, whose ``scores`` map each metric to an array. The list is empty
        if the image has no fixations.
    remarks : named tuple
        Anomalies of the ground truth, such as an empty mask.
    reused : int
        The number of cache hits.
    """

    item: Item
    scored: list[ImageScores]
    remarks: ImageFlags
    reused: int


class RankedImage(NamedTuple):
    scores: list[float]  # per method, in the task's ranking metric
    item: Item


@dataclass(repr=False)
class Evaluation:
    """The result of `evaluate`. It prints as a table of the default metrics, also in a notebook.

    Attributes
    ----------
    reference : str
        The label of the method that the others are compared with.
    images : int
        The number of images that were scored.
    training_images : dict of str to list of str
        For each built-in method that was trained on some of these images, their names.
    skipped : list of str
        The names of the images that had no fixations.
    empty_masks, masks_of_other_size : list of str
        The names of the images whose mask was empty, or had another size than the image.
    fixations_outside : int
        The number of fixations that were dropped as out of bounds or without a position.

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.data import SAMPLE_PHOTO
    >>> from colorsal.datasets import Dataset, FixationItem, Fixations
    >>> from colorsal.evaluation import evaluate
    >>> fixations = Fixations(np.array([[300, 200]]), None)
    >>> dataset = Dataset("csv", [FixationItem("coffee", SAMPLE_PHOTO, lambda _: fixations)])
    >>> result = evaluate(dataset, ["center"])
    >>> round(result.scores["center"]["roc_area"], 2)
    1.0
    >>> result.to_frame().index.tolist()
    ['center']
    """

    dataset: Dataset[Any]
    sources: Sequence[Source]
    task: Task
    reference: str
    images: int = 0
    reused: int = 0  # number of cache hits
    skipped: list[str] = field(default_factory=list)  # images without fixations
    fixations_outside: int = 0
    empty_masks: list[str] = field(default_factory=list)
    masks_of_other_size: list[str] = field(default_factory=list)
    single_observer_images: list[str] = field(default_factory=list)
    training_images: dict[str, list[str]] = field(default_factory=dict)
    best: list[RankedImage] = field(default_factory=list)  # for the reference method
    worst: list[RankedImage] = field(default_factory=list)
    _statistics: dict[tuple[str, str], PairedStatistics] = field(default_factory=dict)
    _curve_sums: dict[str, Array] = field(default_factory=dict)

    @property
    def estimates(self) -> dict[str, dict[str, Estimate]]:
        """Each `Estimate`, by the method's label and then by the metric's name."""
        return self._map_metrics(PairedStatistics.compute_estimate)

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """Each score, by the method's label and then by the metric's name. NaN if undefined."""
        return self._map_metrics(
            lambda statistics, scale: scale * float(statistics.compute_mean().max())
        )

    @property
    def p_values(self) -> dict[str, dict[str, float]]:
        """The uncorrected p-value of each paired t-test against `reference`, keyed as `scores`."""
        return self._map_metrics(
            lambda statistics, scale: statistics.compute_p_value() if scale > 0 else math.nan
        )

    @property
    def ceiling(self) -> float | None:
        """The information gain of the leave-one-observer-out model in bits, if it is available."""
        statistics = self._statistics.get((self.reference, "ceiling_gain"))
        return float(statistics.compute_mean()[0]) if statistics else None

    @property
    def curves(self) -> dict[str, Array]:
        """Each method's mean precision-recall or ROC curve, as x and y."""
        return {label: total / self.images for label, total in self._curve_sums.items()}

    @property
    def f_curves(self) -> dict[str, Array]:
        """Each method's mean F-measure at the thresholds 0..255. Fixations have none."""
        return {
            label: statistics.compute_mean()
            for (label, metric), statistics in self._statistics.items()
            if metric == "f_max"
        }

    @property
    def usual_metrics(self) -> list[str]:
        """The names of the metrics that a table shows by default."""
        return [metric for metric in self.task.default_metrics if metric in self.task.metrics]

    @property
    def notes(self) -> list[str]:
        """Anomalies of the dataset and the reasons for undefined scores, as sentences."""
        notes = [
            f"{description}: {len(names)}, such as {names[0]}"
            for description, names in (
                ("Images skipped for having no fixations", self.skipped),
                ("Empty masks, included in the scores", self.empty_masks),
                ("Masks that differ in size from their image", self.masks_of_other_size),
            )
            if names
        ]
        if count := self.fixations_outside:
            notes.append(f"Fixations dropped as out of bounds or without a position: {count}")
        if missing := self.dataset.missing:
            notes.append(f"The dataset lacks {missing} of its {len(self.dataset) + missing} images")
        notes += (
            f"{label} was trained on {len(names)} of these {self.images} images, such as {names[0]}"
            for label, names in self.training_images.items()
        )
        return notes + self._list_fixation_notes()

    def to_frame(self) -> Any:
        """Convert the scores to a data frame. This needs pandas.

        Returns
        -------
        pandas.DataFrame
            A row for each method and a column for each metric.
        """
        import pandas

        return pandas.DataFrame.from_dict(self.scores, orient="index").rename_axis("method")

    def add(self, result: ImageResult) -> None:
        """Add the scores of one image. `evaluate` calls this for each image.

        Parameters
        ----------
        result : ImageResult
            The image's scores, for the same methods in the same order.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.data import SAMPLE_PHOTO
        >>> from colorsal.datasets import Dataset, FixationItem, Fixations
        >>> from colorsal.evaluation import evaluate
        >>> fixations = Fixations(np.array([[300, 200]]), None)
        >>> dataset = Dataset("csv", [FixationItem("coffee", SAMPLE_PHOTO, lambda _: fixations)])
        >>> rows = []
        >>> result = evaluate(dataset, ["center"], watch=lambda new: rows.extend(new) or rows)
        >>> result.add(rows[0])
        >>> result.images
        2
        """
        item, scored, remarks, reused = result
        self.fixations_outside += remarks.fixations_outside
        self.skipped += [item.name] * remarks.has_no_fixations
        self.empty_masks += [item.name] * remarks.is_empty_mask
        self.masks_of_other_size += [item.name] * remarks.is_other_size
        self.single_observer_images += [item.name] * remarks.has_single_observer
        if not scored:
            return
        self.images += 1
        self.reused += reused
        reference_index = [source.label for source in self.sources].index(self.reference)
        reference_scores = scored[reference_index].scores
        for source, (scores, curve) in zip(self.sources, scored, strict=True):
            if remarks.training_set in get_training_sets(source):
                self.training_images.setdefault(source.label, []).append(item.name)
            self._curve_sums[source.label] = self._curve_sums.get(source.label, 0) + curve
            for metric, score in scores.items():
                if (source.label, metric) not in self._statistics:
                    self._statistics[source.label, metric] = PairedStatistics(len(score))
                self._statistics[source.label, metric].add(score, reference_scores[metric])
        case = RankedImage(
            [float(scores[self.task.ranking_metric][0]) for scores, _ in scored], item
        )
        best = sorted([*self.best, case], key=lambda case: -case.scores[reference_index])
        worst = sorted([*self.worst, case], key=lambda case: case.scores[reference_index])
        self.best, self.worst = best[:_CASE_COUNT], worst[:_CASE_COUNT]

    def _map_metrics[Value](
        self, function: Callable[[PairedStatistics, float], Value]
    ) -> dict[str, dict[str, Value]]:
        """Call `function(statistics, scale)` for each method and metric."""
        ceiling = self.ceiling or 0

        def apply(label: str, metric: str) -> Value:
            if metric != "explained_gain":
                return function(self._statistics[label, metric], 1)
            scale = 1 / ceiling if ceiling >= _MIN_CEILING_BITS else math.nan
            return function(self._statistics[label, "information_gain"], scale)

        return {
            source.label: {metric: apply(source.label, metric) for metric in self.task.metrics}
            for source in self.sources
        }

    def _list_fixation_notes(self) -> list[str]:
        if not isinstance(self.task, FixationTask):
            return []
        notes = [
            f"{label} has negative values, so it has no KL, EMD, log-likelihood or information gain"
            for label, scores in self.scores.items()
            if math.isnan(scores["kl"])
        ]
        if not self.task.baselines.center_bias:
            notes.append("Shuffled AUC and information gain require fixations on two images")
        elif self.ceiling is None:
            notes.append("The ceiling of information gain requires two observers of one image")
        else:
            notes.append(f"Ceiling of information gain: {self.ceiling:z.3f} bits per fixation")
            if self.ceiling < _MIN_CEILING_BITS:
                notes.append(f"explained_gain requires a ceiling of {_MIN_CEILING_BITS} bits")
            if count := len(self.single_observer_images):
                notes.append(f"Images with a single observer, whose ceiling is 0: {count}")
        return notes

    def __repr__(self) -> str:
        rows = self._format_rows()
        label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = (
            "  ".join([row[0].ljust(label_width), *map(str.rjust, row[1:], widths, strict=True)])
            for row in rows
        )
        return "\n".join([*lines, *self.notes])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{_format_html(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self._format_rows())
            for tag in ["td" if index else "th"]
        )
        notes = "".join(f"<p>{_format_html(note)}</p>" for note in self.notes)
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{notes}"

    def _format_rows(self) -> list[list[str]]:
        metrics = self.usual_metrics
        return [
            [
                f"{self.images} image{'s' * (self.images != 1)}",
                *(HEADINGS[metric] for metric in metrics),
            ],
            *(
                [label, *(format_score(scores[metric], 3) for metric in metrics)]
                for label, scores in self.scores.items()
            ),
        ]


def format_score(value: float, decimals: int) -> str:
    """Return a dash for NaN."""
    return "\N{EN DASH}" if math.isnan(value) else f"{value:z.{decimals}f}"


def _format_html(text: str) -> str:
    return html.escape(text).replace("$", "<span>$</span>")  # a notebook would render it as math
