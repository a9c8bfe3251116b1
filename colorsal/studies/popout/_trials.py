"""The task's conditions, and a seeded list of trials."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from colorsal._util import parameters

SIDE = 900
SPACING = 60  # pixels between bar centers; not specified in the paper
FEATURES = ("color", "intensity", "orientation")
PHASES = ("single", "competition", "sweep", "dots")
SIZES = range(7, 38, 2)
DURATIONS_MS = (100, 150, 200, 250, 300)
ANGLES = range(0, 91, 10)
COMPETITION_SIZE = 25
COMPETITION_MS = 300
BLANK_MS = 300
FIXATION_MS = 1000

Position = tuple[int, int]  # (x, y) offset from the image center in pixels, with y pointing down

_OFFSETS = range(-(SIDE // 2 // SPACING) * SPACING, SIDE // 2, SPACING)
POSITIONS = [position for position in product(_OFFSETS, _OFFSETS) if position != (0, 0)]
TARGET_POSITIONS = [(x, y) for x, y in POSITIONS if 250**2 <= x * x + y * y <= 360**2]


class Target(NamedTuple):
    feature: str
    place: Position
    dots: int = 0


class Trial(NamedTuple):
    """The conditions of one trial.

    Attributes
    ----------
    phase : str
        "single", "competition", "sweep" or "dots".
    size : int
        The length of the bars in pixels.
    duration_ms : int
        How long the stimulus is shown.
    angle : int
        The angle of the orientation target in degrees from horizontal, or 0 if there is none.
    targets : tuple
        One or two targets, each with a ``feature``, a ``place`` and a number of ``dots``.
    """

    phase: str
    size: int
    duration_ms: int
    angle: int
    targets: tuple[Target, ...]

    @property
    def target(self) -> str:
        return self.targets[0].feature if len(self.targets) == 1 else "both"


def trial_list(
    *, seed: int = 0, repeats: int = 10, durations_ms: Sequence[int] = DURATIONS_MS
) -> list[Trial]:
    """Generate the list of trials.

    There is a block for each single feature, and then one for each later phase. The trials are
    shuffled within each block.

    Parameters
    ----------
    seed : int
        The seed of the order and of the targets' positions.
    repeats : int
        The number of trials for each condition.
    durations_ms : sequence of int
        The times for which a single target is shown.

    Returns
    -------
    list of Trial
        The trials, in the order in which to show them.

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> from colorsal.studies.popout import trial_list
    >>> len(trial_list(repeats=1))
    260
    """
    rng = np.random.default_rng(parameters.validate_integer("seed", seed, 0))
    repetitions = range(parameters.validate_integer("repeats", repeats, 1))

    def draw_position() -> Position:
        return TARGET_POSITIONS[rng.integers(len(TARGET_POSITIONS))]

    def create_single_trial(feature: str, size: int, duration: int) -> Trial:
        angle = 90 * (feature == "orientation")
        return Trial("single", size, duration, angle, (Target(feature, draw_position()),))

    def create_competition_trial(phase: str, angle: int) -> Trial:
        x, y = draw_position()
        dot_counts = (rng.integers(1, 4, 2) * (phase == "dots")).tolist()
        targets = tuple(
            map(Target, ("color", "orientation"), ((x, y), (-x, -y)), dot_counts, strict=True)
        )
        return Trial(phase, COMPETITION_SIZE, COMPETITION_MS, angle, targets)

    conditions = list(product(SIZES, durations_ms, repetitions))
    blocks = [
        [create_single_trial(feature, size, duration) for size, duration, _ in conditions]
        for feature in FEATURES
    ]
    blocks += [
        [create_competition_trial(phase, angle) for angle, _ in product(angles, repetitions)]
        for phase, angles in (("competition", [90] * 5), ("sweep", ANGLES), ("dots", [90] * 5))
    ]
    return [block[index] for block in blocks for index in rng.permutation(len(block))]
