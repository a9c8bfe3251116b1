"""Compute detectability and the competition curve from observers' responses."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from colorsal._util.tables import Columns, Table
from colorsal.studies._statistics import compute_proportion_interval
from colorsal.studies.popout._trials import FEATURES, PHASES

OUTCOMES = ("orientation", "color", "both", "none")

HUMAN_PROPORTIONS = {"orientation": 0.84, "color": 0.05}
"""The paper's response proportions at 90°. The value for color is an upper bound."""

_COLUMNS = {
    "phase": "phase",
    "target": "target",
    "bar_size": "barsize",
    "bar_angle": "barangle",
    "stimulus_s": "stimuluss",
    "response": "response|.*keys",
}
_DOT_COLUMNS = {
    "color_dots": "colordots",
    "orientation_dots": "orientationdots",
    "dots_reported": "dotsreported",
}
_FEATURES_BY_TOKEN = {
    **{token: {feature} for feature in FEATURES for token in (feature, feature[0])},
    "colour": {"color"},
    "both": {"color", "orientation"},
    **{token: set[str]() for token in ("none", "n", "w", "wave")},
}


class Answer(NamedTuple):
    """What an observer reported in one trial.

    Attributes
    ----------
    phase, size, duration_ms, angle : str, int, int, int
        The conditions, as in `Trial`.
    target : str
        The feature of the target that was shown, or "both" if there were two.
    seen : frozenset of str
        The features that the observer reported.
    """

    phase: str
    target: str
    size: int
    duration_ms: int
    angle: int
    seen: frozenset[str]


class Share(NamedTuple):
    hits: int
    trials: int

    @property
    def value(self) -> float:
        return self.hits / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        return compute_proportion_interval(self.hits, self.trials)


def detectability(answers: Iterable[Answer]) -> dict[tuple[str, int, int], Share]:
    """Count how often a single target was reported, and nothing else.

    Parameters
    ----------
    answers : iterable of Answer
        Answers from `read_answers` or `observe`.

    Returns
    -------
    dict
        A proportion for each (feature, duration in ms, size), with ``hits``, ``trials``, their
        ratio ``value``, and Wilson's 95% ``interval``.

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> from colorsal.studies.popout import Answer, detectability
    >>> detectability([Answer("single", "color", 25, 300, 0, frozenset({"color"}))])
    {('color', 300, 25): Share(hits=1, trials=1)}
    """
    hits = defaultdict(list)
    for answer in answers:
        if answer.phase == "single":
            condition = answer.target, answer.duration_ms, answer.size
            hits[condition].append(answer.seen == {answer.target})
    return {key: Share(sum(hits[key]), len(hits[key])) for key in sorted(hits)}


def competition(answers: Iterable[Answer]) -> dict[tuple[str, int], dict[str, Share]]:
    """Count which target was reported when a color target and an orientation target competed.

    Parameters
    ----------
    answers : iterable of Answer
        Answers from `read_answers` or `observe`.

    Returns
    -------
    dict
        For each (phase, angle), the proportions of "orientation", "color", "both" and "none". See
        `detectability` for their attributes.

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> from colorsal.studies.popout import Answer, competition
    >>> answer = Answer("sweep", "both", 25, 300, 90, frozenset({"orientation"}))
    >>> competition([answer])["sweep", 90]["orientation"].value
    1.0
    """
    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for answer in answers:
        if answer.phase != "single":
            seen = answer.seen & {"color", "orientation"}
            outcome = "both" if len(seen) > 1 else min(seen, default="none")
            counts[answer.phase, answer.angle][outcome] += 1
    return {
        key: {outcome: Share(counts[key][outcome], counts[key].total()) for outcome in OUTCOMES}
        for key in sorted(counts)
    }


def read_answers(path: str | Path) -> list[Answer]:
    r"""Read a person's responses from a table, as PsychoPy saves it.

    The table has the columns of the trial list and a column of responses. Rows without a phase,
    such as those of instruction screens, are skipped. In the dots phase, a target counts as seen
    only if its number of dots was reported.

    Parameters
    ----------
    path : path
        The CSV file.

    Returns
    -------
    list of Answer
        One answer for each trial.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from colorsal.studies.popout import read_answers
    >>> header = "phase,target,bar_size,bar_angle,stimulus_s,key_resp.keys"
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = Path(directory, "p01.csv").write_text(header + "\nsingle,color,25,0,0.3,c")
    ...     read_answers(Path(directory, "p01.csv"))[0].seen
    frozenset({'color'})
    """
    table = Table(Path(path), Columns(_COLUMNS, _DOT_COLUMNS, repeatable=["response"]))
    responses = _select_response_columns(table)
    conditions = zip(*table.parse_numbers("bar_size", "stimulus_s", "bar_angle"), strict=True)
    answers = []
    for row, (size, seconds, angle) in enumerate(conditions):
        phase, target = (table.get_column(column)[row].casefold() for column in ("phase", "target"))
        if not phase:
            continue
        if phase not in PHASES or target not in (FEATURES if phase == "single" else ("both",)):
            raise table.create_row_error(
                row, f"invalid combination of phase {phase!r} and target {target!r}"
            )
        if not (size > 0 and 0 < seconds < 10 and math.isfinite(angle + size)):
            raise table.create_row_error(
                row,
                "expected a finite bar_size > 0, a finite bar_angle and 0 < stimulus_s < 10, "
                f"got {size:g}, {angle:g} and {seconds:g}",
            )
        seen = _parse_reported_features(table, responses, row)
        if phase == "dots":
            seen = frozenset(name for name in seen if _is_dot_count_correct(table, row, name))
        duration_ms = round(1000 * seconds)
        answers.append(Answer(phase, target, round(size), duration_ms, round(angle), seen))
    if not answers:
        raise ValueError(f"{path}: no trials: the phase column is empty in every row")
    return answers


def _select_response_columns(table: Table) -> dict[str, list[str]]:
    """Return the columns with responses. PsychoPy writes one per keyboard component and loop."""
    trial_rows = [row for row, phase in enumerate(table.get_column("phase")) if phase]
    candidates = table.get_matching_columns("response")
    nonempty_columns = {
        name: cells
        for name, cells in candidates.items()
        if any(_FEATURES_BY_TOKEN.get(t) for i in trial_rows for t in _tokenize_response(cells[i]))
    }
    return nonempty_columns or candidates


def _tokenize_response(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _parse_reported_features(
    table: Table, responses: dict[str, list[str]], row: int
) -> frozenset[str]:
    features_by_column = {}
    for name, cells in responses.items():
        tokens = _tokenize_response(cells[row])
        if not all(token in _FEATURES_BY_TOKEN for token in tokens):
            valid_responses = f"{', '.join(FEATURES)}, both or none (c, i, o, n)"
            raise table.create_row_error(
                row, f"response must be {valid_responses}, got {cells[row]!r}"
            )
        if tokens:
            features_by_column[name] = frozenset(f for t in tokens for f in _FEATURES_BY_TOKEN[t])
    if len(set(features_by_column.values())) > 1:
        names = " and ".join(features_by_column)
        raise table.create_row_error(
            row, f"{names} disagree: rename the intended column to 'response'"
        )
    return next(iter(features_by_column.values()), frozenset())


def _is_dot_count_correct(table: Table, row: int, feature: str) -> bool:
    for column in _DOT_COLUMNS:
        if column not in table:
            raise table.create_row_error(row, f"phase 'dots' requires the column {column!r}")
    if f"{feature}_dots" not in table:
        return False
    expected_count = table.get_column(f"{feature}_dots")[row][:1]
    return expected_count in re.findall("[1-9]", table.get_column("dots_reported")[row])
