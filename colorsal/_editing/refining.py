"""From a coarse saliency map to an object mask.

Like GrabCut, it alternates between fitting foreground and background colors, and relabeling
pixels so that the border follows edges. An edge-aware filter replaces the graph cut.
"""

from typing import Any, NamedTuple

import numpy as np

from colorsal._editing import connected_components
from colorsal._image import validation
from colorsal._util.jit import compile_kernel
from colorsal._util.types import Array, Map

SIDE = 400  # the maximum side length at which a mask is refined
_BINS = 16**3


class Tuning(NamedTuple):
    """Found on DUTS-TR by benchmarks/tune_cut.py."""

    threshold: float = 0.23  # of the map's peak, above which it indicates foreground
    mean_weight: float = 0.45  # of the map's mean, added to that threshold
    evidence_slope: float = 3.4
    max_evidence: float = 1.8  # in log odds, for intermediate map values
    peak_evidence: float = 1.5  # additional log odds for the highest map values
    color_weight: float = 1.6
    color_floor: float = 0.0012
    neighbor_weight: float = 6.0
    filter_range: float = 60.0  # in pixels, of the filter in uniform areas
    edge_scale: float = 170.0  # the RGB difference that attenuates the filter to 1/e
    final_edge_scale: float = 30.0  # the same in the last pass, which snaps the border to edges
    min_component_fraction: float = 0.23  # of the largest component's area
    min_hole_fraction: float = 0.08  # of the object's area. Smaller holes are filled


TUNING = Tuning()
_ITERATION_COUNT = 3


def estimate_object_mask(rgb: Array, saliency: Map, tuning: Tuning = TUNING) -> Array:
    """`rgb` and `saliency` have the same height and width."""
    peak = float(saliency.max())
    if peak == saliency.min():
        return np.full(saliency.shape, peak > 0.5)
    threshold = min(tuning.threshold + tuning.mean_weight * float(saliency.mean()) / peak, 0.9)
    rgb, saliency = (
        validation.make_read_only(validation.convert_to_uint8(rgb)),
        validation.make_read_only(saliency),
    )
    mask = _estimate_probabilities(rgb, saliency, peak, threshold, tuning) > 0.5
    mask = connected_components.remove_small_components(
        mask if mask.any() else saliency > threshold * peak, tuning.min_component_fraction
    )
    return connected_components.fill_small_holes(mask, tuning.min_hole_fraction)


@compile_kernel
def _approximate_sigmoid(logit: np.float32) -> np.float32:
    """Avoid `exp`, so that the calling loop is vectorized."""
    half = np.float32(0.5)
    return np.float32(half + half * logit / np.sqrt(np.float32(4) + logit * logit))


@compile_kernel
def _compute_pixel_features(rgb: Array) -> tuple[Array, Array]:
    """Return each pixel's color bin, and its differences from its left and top neighbors."""
    height, width = rgb.shape[:2]
    bins, differences = (
        np.empty((height, width), np.uint16),
        np.zeros((2, height, width), np.uint16),
    )
    for y in range(height):
        row, above = rgb[y].reshape(-1), rgb[max(y - 1, 0)].reshape(-1)
        _quantize_colors(row, bins[y])
        _compute_differences(row[3:], row, differences[0, y, 1:])
        _compute_differences(row, above, differences[1, y])
    return bins, differences


@compile_kernel
def _quantize_colors(rgb: Array, out: Array) -> None:
    for x in range(len(out)):
        out[x] = (rgb[3 * x] >> 4) << 8 | (rgb[3 * x + 1] >> 4) << 4 | rgb[3 * x + 2] >> 4


@compile_kernel
def _compute_differences(first: Array, second: Array, out: Array) -> None:
    for x in range(len(out)):
        red, green = (
            np.int16(first[3 * x]) - second[3 * x],
            np.int16(first[3 * x + 1]) - second[3 * x + 1],
        )
        out[x] = abs(red) + abs(green) + abs(np.int16(first[3 * x + 2]) - second[3 * x + 2])


@compile_kernel
def _estimate_probabilities(
    rgb: Array, saliency: Array, peak: float, threshold: float, tuning: Tuning
) -> Array:
    bins, differences = _compute_pixel_features(rgb)
    planes = np.empty((4, *saliency.shape), np.float32)
    probabilities, feedback = planes[1], planes[2:]
    codes, evidence, flat_probabilities = (
        bins.reshape(-1),
        planes[0].reshape(-1),
        probabilities.reshape(-1),
    )
    _compute_evidence(
        saliency.reshape(-1), np.float32(peak), np.float32(threshold), tuning, evidence
    )
    for i in range(len(flat_probabilities)):
        flat_probabilities[i] = _approximate_sigmoid(evidence[i])
    totals = np.zeros(_BINS, np.float32)
    for code in codes:
        totals[code] += 1

    neighbor_scale = np.float32(2 * tuning.neighbor_weight)
    _compute_feedback(
        differences.reshape(-1), tuning.filter_range, tuning.edge_scale, feedback.reshape(-1)
    )
    for _ in range(_ITERATION_COUNT):
        color_logits = _compute_color_logits(
            codes, flat_probabilities, totals, tuning.color_weight, tuning.color_floor
        )
        _apply_domain_transform(probabilities, feedback[0], feedback[1])
        for i in range(len(flat_probabilities)):
            flat_probabilities[i] = (
                evidence[i]
                + color_logits[codes[i]]
                + neighbor_scale * (flat_probabilities[i] - np.float32(0.5))
            )
        for i in range(len(flat_probabilities)):
            flat_probabilities[i] = _approximate_sigmoid(flat_probabilities[i])
    _compute_feedback(
        differences.reshape(-1), tuning.filter_range, tuning.final_edge_scale, feedback.reshape(-1)
    )
    _apply_domain_transform(probabilities, feedback[0], feedback[1])
    return np.asarray(probabilities)


@compile_kernel
def _compute_evidence(
    values: Array, peak: np.float32, threshold: np.float32, tuning: Tuning, out: Array
) -> None:
    """Write each pixel's foreground log odds according to the map."""
    evidence_slope, max_evidence = (
        np.float32(tuning.evidence_slope),
        np.float32(tuning.max_evidence),
    )
    for i in range(len(values)):
        value = values[i] / peak
        clipped = min(max(evidence_slope * (value - threshold), -max_evidence), max_evidence)
        out[i] = clipped + np.float32(tuning.peak_evidence) * (value * value) * (value * value)


@compile_kernel
def _compute_feedback(
    differences: Array, filter_range: float, edge_scale: float, out: Array
) -> None:
    table = np.empty(3 * 255 + 1, np.float32)
    for difference in range(len(table)):
        table[difference] = np.exp(-1 / filter_range - difference / edge_scale)
    for i in range(len(out)):
        out[i] = table[differences[i]]


@compile_kernel
def _compute_color_logits(
    codes: Array, probabilities: Array, totals: Array, weight: float, floor: float
) -> Array:
    """Return the log likelihood ratio of foreground to background for each color."""
    inside = np.zeros(len(totals), np.float32)
    for i in range(len(codes)):
        inside[codes[i]] += (
            probabilities[i] * probabilities[i] * (np.float32(3) - np.float32(2) * probabilities[i])
        )
    area: Any = inside.sum()  # mypy cannot type max() of a NumPy scalar and an int
    for code in range(len(totals)):
        if totals[code]:
            outside = max(totals[code] - inside[code], 0) / max(len(codes) - area, 1)
            inside[code] = weight * np.log(
                (inside[code] / max(area, 1) + floor) / (outside + floor)
            )
    return inside


@compile_kernel
def _apply_domain_transform(values: Array, left_feedback: Array, top_feedback: Array) -> None:
    """The recursive domain transform of Gastal and Oliveira (2011), in place."""
    height, width = values.shape
    # Each step along a row depends on the previous first, so eight rows are interleaved.
    for top in range(0, height, 8):
        strip, feedback = values[top : top + 8], left_feedback[top : top + 8]
        for x in range(1, width):
            for y in range(len(strip)):
                strip[y, x] += feedback[y, x] * (strip[y, x - 1] - strip[y, x])
        for x in range(width - 1, 0, -1):
            for y in range(len(strip)):
                strip[y, x - 1] += feedback[y, x] * (strip[y, x] - strip[y, x - 1])
    for y in range(1, height):
        _blend_rows(values[y], values[y - 1], top_feedback[y])
    for y in range(height - 1, 0, -1):
        _blend_rows(values[y - 1], values[y], top_feedback[y])


@compile_kernel
def _blend_rows(row: Array, second: Array, feedback: Array) -> None:
    for x in range(len(row)):
        row[x] += feedback[x] * (second[x] - row[x])
