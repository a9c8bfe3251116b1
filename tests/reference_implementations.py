"""Reference implementations of RC and HC. They fraction only the Lab nodes with the package."""

import math

import numpy as np
from scipy.ndimage import correlate

from colorsal._image.lab import _compute_lab_nodes

NODES = np.pad(_compute_lab_nodes().astype(np.int64), [(0, 1)] * 3 + [(0, 0)])


def convert_to_float(rgb):
    return rgb * np.float32(1 / 255) if rgb.dtype == np.uint8 else rgb


def convert_to_lab(rgb, weights=(1, 1, 1)):
    position = np.rint(convert_to_float(rgb) * np.float32(16384)).astype(int) // 32
    cell, fraction = position // 16, position % 16
    total = 0
    for corner in np.ndindex(2, 2, 2):
        weight = np.where(corner, fraction, 16 - fraction).prod(-1, keepdims=True)
        total = total + weight * NODES[tuple(np.moveaxis(cell + corner, -1, 0))]
    level = (total + 2048) // 4096
    unscaled = (level * [100 / 16384, 1 / 64, 1 / 64] - [0, 128, 128]).astype(np.float32)
    return unscaled * np.sqrt(weights).astype(np.float32)


def blur_gaussian(colors, sigma):
    if sigma == 0:
        return colors
    radius = max(round(8 * sigma + 1) // 2, 1)
    taps = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sigma**2))
    taps = (taps / taps.sum()).astype(np.float32)[radius:]
    for axis, first, second in ((1, 1, 0), (0, 0, 1)):
        index = np.arange(colors.shape[axis])
        shifted = {i: colors.take(index + i, axis, mode="clip") for i in range(-radius, radius + 1)}
        terms = [colors] + [shifted[-i] + shifted[i] for i in range(1, radius + 1)]
        colors = taps[first] * terms[first]
        for i in (second, *range(2, radius + 1)):  # a fused multiply-add rounds once
            colors = (taps[i] * terms[i].astype(np.longdouble) + colors).astype(np.float32)
    return colors


def segment_image(rgb, weights=(1, 1, 1), k=50, min_size=200, sigma=0.5):
    height, width = rgb.shape[:2]
    colors = blur_gaussian(convert_to_lab(rgb, weights), sigma).reshape(-1, 3)
    ends = np.array(
        [
            (y * width + x, (y + dy) * width + x + dx)
            for y, x in np.ndindex(height, width)
            for dx, dy in ((1, 0), (0, 1), (1, 1), (1, -1))
            if x + dx < width and 0 <= y + dy < height
        ],
        int,
    ).reshape(-1, 2)
    squares = (colors[ends[:, 0]] - colors[ends[:, 1]]) ** 2
    edge_weights = np.sqrt(squares[:, 0] + squares[:, 1] + squares[:, 2])
    edges = [(edge_weights[i], *ends[i].tolist()) for i in np.argsort(edge_weights, kind="stable")]
    parent, size = list(range(len(colors))), [1] * len(colors)
    threshold = [np.float32(k)] * len(colors)

    def find_root(node):
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for is_first_pass in (True, False):
        for weight, first, other in edges:
            a, b = find_root(first), find_root(other)
            accepted = weight <= min(threshold[a], threshold[b])
            if a != b and (accepted if is_first_pass else min(size[a], size[b]) < min_size):
                parent[b] = a
                size[a] += size[b]
                threshold[a] = weight + np.float32(k) / np.float32(size[a])
    label_of_root = {}
    labels = [
        label_of_root.setdefault(find_root(pixel), len(label_of_root))
        for pixel in range(len(colors))
    ]
    return np.reshape(labels, (height, width))


def build_palette(rgb, weights):
    """Return each pixel's color index, and the distances between colors."""
    levels = np.floor(convert_to_float(rgb) * np.float32(11.9999)).astype(int)
    codes = levels @ [1, 12, 144]
    counts = dict(zip(*np.unique(codes, return_counts=True), strict=True))
    ranked = sorted(counts, key=lambda code: (counts[code], code), reverse=True)
    budget = round(codes.size * (1 - 0.95))
    count = len(ranked)
    while count > 1 and sum(counts[code] for code in ranked[count - 1 :]) < budget:
        count -= 1
    count = max(min(count, 256), min(10, len(ranked)))
    triples = np.array(np.unravel_index(ranked, (12, 12, 12))).T
    index = np.zeros(12**3, int)
    index[ranked] = ((triples[:, None] - triples[:count]) ** 2).sum(-1).argmin(1)
    colors = index[codes]
    exact = rgb / 255 if rgb.dtype == np.uint8 else rgb.astype(float)
    means = convert_to_lab(
        np.array([exact[colors == c].mean(0) for c in range(count)], np.float32), weights
    )
    return colors, np.sqrt(((means[:, None] - means) ** 2).sum(-1)).astype(float)


def normalize_range(values):
    values = np.asarray(values, float)
    span = np.ptp(values)
    return (values - values.min()) / span if span > 1e-6 * values.max() else values * 0


def smooth_scores(scores, weights, distances, fraction):
    if len(scores) == 1:
        return scores
    size = max(2, round(float(np.float32(len(scores)) * np.float32(fraction))))
    result = []
    for row in distances:
        neighbors = np.argsort(row, kind="stable")[:size]
        total = row[neighbors].sum()
        factors = (total - row[neighbors]) / total if total else 1
        result.append(
            (scores[neighbors] * weights[neighbors] * factors).sum() / weights[neighbors].sum()
        )
    return normalize_range(result)


def blur_binomial(image):
    return correlate(image, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="mirror")


def compute_hc(rgb, weights=(1, 1, 1)):
    colors, distances = build_palette(rgb, weights)
    scores = distances @ np.bincount(colors.ravel()) / colors.size
    return normalize_range(
        blur_binomial(smooth_scores(scores, np.ones(len(scores)), distances, 0.25)[colors])
    )


def compute_contrast_sums(counts, distances, centers, sigma_dist):
    """The double sum over regions and over their colors."""
    histograms = [[(c, int(n)) for c, n in enumerate(row) if n] for row in counts]
    table = distances.tolist()
    return np.array(
        [
            sum(
                math.exp(-(math.dist(centers[i], centers[j]) ** 2) / sigma_dist)
                * sum(m * n * table[c][d] for c, m in histograms[i] for d, n in histograms[j])
                for j in range(len(counts))
                if j != i
            )
            for i in range(len(counts))
        ],
        float,
    )


def compute_border_mask(labels):
    height, width = labels.shape
    y, x = np.indices(labels.shape)
    gx, gy = round(0.02 * width), round(0.02 * height)
    side_border, top_border = (x < gx) | (x >= width - gx), (y < gy) | (y >= height - gy)
    mask = side_border | top_border
    for inside in (labels == i for i in range(labels.max() + 1)):
        u, v = (np.abs(axis[inside] - axis[inside].mean()).mean() + 1e-200 for axis in (x, y))
        p, q = side_border[inside].sum(), top_border[inside].sum()
        mask[inside] |= p / (4 * max(gy, 1) * v) + q / (4 * max(gx, 1) * u) > 0.4
    return mask


def compute_rc(rgb, labels, weights=(1, 1, 1), sigma_dist=0.4):
    colors, distances = build_palette(rgb, weights)
    if len(distances) <= 2:
        return colors.astype(float)
    height, width = labels.shape
    y, x = np.indices(labels.shape)
    regions = [labels == i for i in range(labels.max() + 1)]
    counts = np.array([np.bincount(colors[r], minlength=len(distances)) for r in regions])
    centers = [(x[r].mean() / width, y[r].mean() / height) for r in regions]
    x_offsets = np.array([np.abs(x[r] - width / 2).mean() / width for r in regions])
    y_offsets = np.array([np.abs(y[r] - height / 2).mean() / height for r in regions])
    contrast = compute_contrast_sums(counts, distances, centers, sigma_dist) / counts.sum(1)
    mask = compute_border_mask(labels)
    score_map = np.where(
        mask, 0, normalize_range(contrast * np.exp(-9 * (x_offsets**2 + y_offsets**2)))[labels]
    )
    by_color = normalize_range([score_map[colors == c].mean() for c in range(len(distances))])
    score_map = smooth_scores(by_color, counts.sum(0), distances, 0.1)[colors]
    return blur_binomial(
        np.where(mask, 0, normalize_range([score_map[r].mean() for r in regions])[labels])
    )
