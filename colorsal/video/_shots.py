"""Detects the hard cuts between shots. A flash, fast motion or a dissolve is not a cut."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from colorsal._util.types import Array
from colorsal.video._clip import Frame

_CONTEXT_FRAME_COUNT = 4  # on each side of a candidate cut
_CONTEXT_SECONDS = 0.35  # a frame that lasts longer, as in a slide show, is compared on its own
_MIN_DIFFERENCE = 6  # the mean over the preview, in 8-bit levels
# A smaller difference between correlated frames is a change of exposure, or motion.
_MIN_CORRELATED_DIFFERENCE, _MIN_CORRELATION = 20, 0.7
_MIN_DIFFERENCE_RATIO = 2.5  # to the difference between consecutive frames of the context
_MIN_CHANGED_FRACTION = 0.25  # of the pixels, so that a caption that appears is not a cut
_MIN_PIXEL_CHANGE = 10  # in 8-bit levels


class _Entry(NamedTuple):
    time: float
    preview: Array
    difference: float  # from the previous frame


def mark_shot_ends(frames: Iterable[Frame]) -> Iterator[tuple[Frame, bool]]:
    """Yield each frame, and whether it is the last of its shot. Reads a few frames ahead."""
    pending: deque[Frame] = deque()
    entries: deque[_Entry] = deque(maxlen=2 * _CONTEXT_FRAME_COUNT + 2)
    for frame in chain(frames, [None]):
        if frame:
            preview = frame.preview.astype(np.int16)
            difference = np.abs(preview - entries[-1].preview).mean() if entries else 0
            entries.append(_Entry(frame.time, preview, float(difference)))
            pending.append(frame)
        while len(pending) > (_CONTEXT_FRAME_COUNT + 1 if frame else 0):
            oldest = pending.popleft()
            yield oldest, not pending or _is_cut(list(entries), len(entries) - len(pending))


def _is_cut(entries: Sequence[_Entry], index: int) -> bool:
    """Return whether a shot starts at `entries[index]`."""
    candidate = entries[index]
    if candidate.difference < _MIN_DIFFERENCE:
        return False
    if candidate.difference < _MIN_CORRELATED_DIFFERENCE and _are_correlated(
        entries[index - 1].preview, candidate.preview
    ):
        return False
    before, after = (
        [entry for entry in context if abs(entry.time - candidate.time) <= _CONTEXT_SECONDS]
        for context in (entries[:index], entries[index + 1 :])
    )
    # The second largest, since the context may contain another cut.
    motion = sorted([0, 0, *(entry.difference for entry in before + after)])[-2]
    min_difference = max(_MIN_DIFFERENCE, _MIN_DIFFERENCE_RATIO * motion)
    # After a flash, some frame resembles one before it.
    for first, second in product(before or [entries[index - 1]], [candidate, *after]):
        change = np.abs(first.preview - second.preview)
        changed_fraction = np.mean(change.max(axis=2) >= _MIN_PIXEL_CHANGE)
        if change.mean() < min_difference or changed_fraction < _MIN_CHANGED_FRACTION:
            return False
    return True


def _are_correlated(first: Array, second: Array) -> bool:
    first, second = (preview - preview.mean(axis=(0, 1)) for preview in (first, second))
    norm_product = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(np.vdot(first, second) >= _MIN_CORRELATION * norm_product)
