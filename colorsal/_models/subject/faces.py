"""Decodes the face output of the small network into boxes.

The output has five channels at stride 4: the logit of a heat map that peaks at each face's center,
the x and y offset from a cell to that center, and the logarithm of the face's width and height.
"""

import numpy as np

from colorsal._util.types import Array

STRIDE = 4
CHANNEL_COUNT = 5
OFFSET_UNIT = 2  # in cells
SIZE_UNIT = 4  # in cells
_MIN_BEST_LOGIT = 0  # a score of 0.5. Without such a peak, the image has no face
_MIN_LOGIT = -1.4  # a score of 0.2
_MAX_FACE_COUNT = 64
_NEIGHBOR_OFFSETS = np.indices((3, 3)).reshape(2, 1, 9) - 1


def decode_faces(output: Array) -> Array:
    """Return a row for each peak: left, top, right, bottom as fractions of the image, and score."""
    logits, grid_size = output[0], output.shape[1]
    if logits.max() <= _MIN_BEST_LOGIT:
        return np.zeros((0, 5))
    padded = np.full((grid_size + 2, grid_size + 2), _MIN_LOGIT, logits.dtype)
    padded[1:-1, 1:-1] = logits
    maxima = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    maxima = np.maximum(np.maximum(maxima[:, :-2], maxima[:, 1:-1]), maxima[:, 2:])
    ys, xs = (logits >= np.maximum(maxima, _MIN_LOGIT)).nonzero()
    peaks = np.array([xs, ys])[:, (-logits[ys, xs]).argsort()[:_MAX_FACE_COUNT], None]

    # Average the boxes of each peak's neighbors, so that a box does not jump when its peak does.
    cells = np.minimum(np.maximum(peaks + _NEIGHBOR_OFFSETS, 0), grid_size - 1)
    values = output[:, cells[1], cells[0]].astype(float)
    values[1:3] = OFFSET_UNIT * values[1:3] + cells + 0.5
    scores = 1 / (1 + np.exp(-values[0]))
    weights = scores**4
    means = (values[1:] * weights).sum(2) / weights.sum(1)
    centers, half_sizes = means[:2] / grid_size, SIZE_UNIT / (2 * grid_size) * np.exp(means[2:])
    return np.concatenate([centers - half_sizes, centers + half_sizes, [scores.max(1)]]).T
