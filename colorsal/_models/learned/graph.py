"""The network's input: a region adjacency graph with features for each region.

Each pair of left and right features is sorted, so the graph is invariant to horizontal flips.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from colorsal._image import lab, validation
from colorsal._models.learned.statistics import (
    TEXTURE_COUNT,
    RegionStatistics,
    compute_region_statistics,
)
from colorsal._util.jit import compile_kernel, compile_reduction_kernel
from colorsal._util.types import Array
from colorsal.fast import _pipeline, _settings
from colorsal.fast._cpu import CpuBackend, Labels

MAX_SIDE_LENGTH = 400  # larger images are downsampled to this length
FEATURE_COUNT = 56

_PADDING_MULTIPLE = 16
_SEGMENTATION = _settings.build_segmentation_settings(
    _settings.RNCW_WEIGHTS, k=25, min_size=120, sigma=0.5
)
_SIGMA_DIST = 0.4
_SIMILARITY_DISTANCE = 7.0  # the distance in weighted Lab at which color similarity is 0.5
_WEAK_GRADIENT = 14.0  # the gradient, in gray levels, that halves a link weight
_LOCAL_FALLOFF = 25.0
_COLOR_FEATURE_COUNT = 12


class RegionGraph(NamedTuple):
    features: Array  # (regions, FEATURE_COUNT)
    geometry: Array  # each region's center x and y, and its area fraction
    edges: Array  # (edges, 2): each pair of adjacent regions, in both directions
    link_weights: Array  # (edges, 3): one weight for each link type


def segment_image(rgb: Array) -> Labels:
    min_size = max(round(_SEGMENTATION.min_size * max(rgb.shape[:2]) / MAX_SIDE_LENGTH), 16)
    return CpuBackend().segment_pixels(rgb, replace(_SEGMENTATION, min_size=min_size))


def build_graph(rgb: Array, labels: Labels) -> RegionGraph:
    """`rgb` is uint8, with sides of at most `MAX_SIDE_LENGTH`."""
    rgb, backend = validation.make_read_only(rgb), CpuBackend()
    palette = backend.build_palette(rgb, _SEGMENTATION.scales)
    regions = backend.describe_regions(labels, palette)
    contrast, smoothed = _pipeline.compute_region_scores(backend, regions, palette, _SIGMA_DIST)
    statistics = compute_region_statistics(rgb, labels.image.view(np.uint32), labels.region_count)
    colors = lab.convert_to_lab(_compute_mean_colors(statistics.sums))
    edges, link_weights, perimeters = _compute_links(statistics.borders)
    features = np.empty((labels.region_count, FEATURE_COUNT), np.float32)
    geometry = np.empty((labels.region_count, 3), np.float32)
    _fill_geometry(regions.centers, regions.areas, geometry)
    histograms, region_indices = regions.counts, np.arange(labels.region_count)
    color_counts = np.zeros((len(region_indices), len(palette.areas)), np.int32)
    color_counts[histograms.expand_to_entries(region_indices), histograms.colors] = (
        histograms.pixels
    )
    _fill_color_features(color_counts, palette.distances, geometry, statistics.contacts, features)
    _fill_region_features(
        colors, statistics, geometry, perimeters, rgb.shape[0], rgb.shape[1], features
    )
    _fill_geodesic_features(colors, statistics.contacts, edges, features)
    features[:, -4:].T[:] = contrast, smoothed, regions.center_priors, regions.unmasked
    return RegionGraph(features, geometry, edges, link_weights)


def allocate_inputs(batch_shape: tuple[int, ...], region_count: int) -> tuple[Array, Array, Array]:
    """Return the features, links and attention biases for up to `region_count` regions."""
    padded_count = -(-region_count // _PADDING_MULTIPLE) * _PADDING_MULTIPLE
    return (
        np.zeros((*batch_shape, padded_count, FEATURE_COUNT), np.float32),
        np.zeros((*batch_shape, 3, padded_count, padded_count), np.float32),
        np.empty((*batch_shape, 2, padded_count, padded_count), np.float32),
    )


@compile_kernel
def fill_inputs(graph: RegionGraph, features: Array, links: Array, attention_biases: Array) -> None:
    """Fill the arrays from `allocate_inputs`. The attention biases mask the padding."""
    region_count = len(graph.features)
    for region in range(region_count):
        for feature in range(FEATURE_COUNT):
            features[region, feature] = graph.features[region, feature]
    for edge in range(len(graph.edges)):
        for link in range(len(links)):
            links[link, graph.edges[edge, 0], graph.edges[edge, 1]] = graph.link_weights[edge, link]
    x, y, log_sizes = np.zeros((3, len(features)), np.float32)
    for region in range(len(features)):
        if region < region_count:
            x[region], y[region] = graph.geometry[region, 0], graph.geometry[region, 1]
        log_sizes[region] = np.log(graph.geometry[region, 2]) / 2 if region < region_count else -1e4
    for region in range(len(features)):
        center_x = x[region]
        center_y = y[region]
        global_biases = attention_biases[0, region]
        local_biases = attention_biases[1, region]
        for other_region in range(len(features)):
            dx, dy = x[other_region] - center_x, y[other_region] - center_y
            global_biases[other_region] = log_sizes[other_region]
            local_biases[other_region] = log_sizes[other_region] - np.float32(_LOCAL_FALLOFF) * (
                dx * dx + dy * dy
            )


@compile_kernel
def _compute_mean_colors(sums: Array) -> Array:
    colors = np.empty((len(sums), 3), np.float32)
    for region in range(len(sums)):
        for channel in range(3):
            colors[region, channel] = sums[region, channel] / (255 * max(sums[region, -1], 1))
    return colors


@compile_kernel
def _fill_geometry(centers: Array, areas: Array, geometry: Array) -> None:
    total_area = areas.sum()
    for region in range(len(areas)):
        geometry[region, 0] = centers[region, 0] - 0.5
        geometry[region, 1] = centers[region, 1] - 0.5
        geometry[region, 2] = areas[region] / total_area


@compile_kernel
def _compute_links(borders: Array) -> tuple[Array, Array, Array]:
    """Return the edges, their link weights, and each region's perimeter length and gradient sum.

    The weights are fractions of the perimeter: the shared border's length, that length attenuated
    by its gradient, and its signed vertical component.
    """
    region_count = len(borders)
    edges = np.empty((region_count * region_count, 2), np.uint16)
    perimeters = np.zeros((region_count, 2), np.float32)
    pair_count = 0
    for region in range(region_count):
        for neighbor in range(region):
            edges[pair_count, 0], edges[pair_count, 1] = region, neighbor
            length = borders[region, neighbor, 0] + borders[region, neighbor, 1]
            pair_count += length + borders[neighbor, region, 0] + borders[neighbor, region, 1] > 0
    for edge in range(pair_count):
        edges[pair_count + edge, 0], edges[pair_count + edge, 1] = edges[edge, 1], edges[edge, 0]
    link_weights = np.empty((2 * pair_count, 3), np.float32)
    for edge in range(2 * pair_count):
        region, neighbor = edges[edge, 0], edges[edge, 1]
        below, above = borders[region, neighbor, 1], borders[neighbor, region, 1]
        length = borders[region, neighbor, 0] + borders[neighbor, region, 0] + below + above
        gradient_sum = borders[region, neighbor, 2] + borders[neighbor, region, 2]
        link_weights[edge, 0], link_weights[edge, 2] = length, 2 * (below - above)
        link_weights[edge, 1] = 2 * length / (1 + (gradient_sum / length / _WEAK_GRADIENT) ** 2)
        perimeters[region, 0] += length
        perimeters[region, 1] += gradient_sum
    for edge in range(2 * pair_count):
        for link in range(3):
            link_weights[edge, link] /= perimeters[edges[edge, 0], 0]
    return edges[: 2 * pair_count].copy(), link_weights, perimeters


@compile_reduction_kernel
def _compute_dot_product(weights: Array, values: Array) -> np.float32:
    total = np.float32(0)
    for i in range(len(weights)):
        total += weights[i] * values[i]
    return total


@compile_reduction_kernel
def _fill_color_features(
    counts: Array, distances: Array, geometry: Array, contacts: Array, features: Array
) -> None:
    """Write the first features: the spatial distribution of colors similar to a region's."""
    region_count, color_count = counts.shape
    histograms = np.empty((region_count, color_count), np.float32)
    # For each color: its area, its moments in x, x², y and y², and its fraction of each image edge.
    color_statistics = np.zeros((9, color_count), np.float32)
    edge_lengths = contacts[:, 0].sum(), contacts[:, 2].sum()
    for region in range(region_count):
        histogram, scale = histograms[region], np.float32(1 / counts[region].sum())
        for color in range(color_count):
            histogram[color] = np.float32(counts[region, color]) * scale
        x, y, area = geometry[region, 0], geometry[region, 1], geometry[region, 2]
        moments = area, area * x, area * x * x, area * y, area * y * y
        for row in range(9):
            weight = moments[row] if row < 5 else contacts[region, row - 5] / edge_lengths[row // 7]
            if weight:
                for color in range(color_count):
                    color_statistics[row, color] += weight * histogram[color]

    color_features = np.empty((_COLOR_FEATURE_COUNT, color_count), np.float32)
    similarities = np.empty(color_count, np.float32)
    for color in range(color_count):
        for other_color in range(color_count):
            square = distances[color, other_color] ** 2 * np.float32(_SIMILARITY_DISTANCE**-2)
            similarities[other_color] = np.float32(1) / (np.float32(1) + square * square)
        area = _compute_dot_product(similarities, color_statistics[0])
        for axis in range(2):
            mean = _compute_dot_product(similarities, color_statistics[1 + 2 * axis]) / area
            second_moment = (
                _compute_dot_product(similarities, color_statistics[2 + 2 * axis]) / area
            )
            color_features[8 + axis, color] = np.sqrt(
                max(float(second_moment - mean * mean), 0.0) + 1e-4
            )
        color_features[10, color] = np.log(area + 1e-3)
        color_features[11, color] = np.log(
            _compute_dot_product(distances[color], color_statistics[0]) + 1
        )
        for edge in range(4):
            edge_fraction = _compute_dot_product(similarities, color_statistics[5 + edge])
            color_features[edge, color] = np.log((edge_fraction + 0.01) / (area + 0.01))
            color_features[4 + edge, color] = np.log(
                _compute_dot_product(distances[color], color_statistics[5 + edge]) + 1
            )

    for region in range(region_count):
        for feature in range(_COLOR_FEATURE_COUNT):
            features[region, feature] = _compute_dot_product(
                histograms[region], color_features[feature]
            )
        features[region, _COLOR_FEATURE_COUNT] = _compute_dot_product(
            histograms[region], histograms[region]
        )
        _sort_pair(features[region], 0)
        _sort_pair(features[region], 4)


@compile_kernel
def _sort_pair(values: Array, index: int) -> None:
    """Sort the left and right features at `index` and `index + 1` in place."""
    values[index], values[index + 1] = (
        min(values[index], values[index + 1]),
        max(values[index], values[index + 1]),
    )


@compile_kernel
def _fill_region_features(
    colors: Array,
    statistics: RegionStatistics,
    geometry: Array,
    perimeters: Array,
    height: int,
    width: int,
    features: Array,
) -> None:
    """Write the features for color, texture, shape and position."""
    mean_color = np.zeros(3)
    for region in range(len(colors)):
        for channel in range(3):
            mean_color[channel] += geometry[region, 2] * colors[region, channel]
    for region in range(len(colors)):
        row = features[region, _COLOR_FEATURE_COUNT + 1 :]
        for channel in range(3):
            row[channel] = colors[region, channel]
            row[3 + channel] = colors[region, channel] - mean_color[channel]
        row[6] = np.log(1 + np.sqrt(colors[region, 1] ** 2 + colors[region, 2] ** 2))
        area = geometry[region, 2] * height * width
        left, right = statistics.extents[region, 0], statistics.extents[region, 1]
        top, bottom = statistics.extents[region, 2], statistics.extents[region, 3]
        row[7], row[8] = abs(geometry[region, 0] + 0.5 / width), geometry[region, 1]
        row[9] = left / width
        row[10] = 1 - right / width
        row[11] = top / height
        row[12] = bottom / height
        _sort_pair(row, 9)
        row[13] = np.log(geometry[region, 2])
        row[14] = np.log(max(right - left, 1) / width)
        row[15] = np.log(max(bottom - top, 1) / height)
        row[16] = np.log(1 + perimeters[region, 0] / np.sqrt(area))
        row[17] = np.log(1 + perimeters[region, 1] / max(perimeters[region, 0], 1))
        for edge in range(4):
            row[18 + edge] = np.sqrt(statistics.contacts[region, edge] / np.sqrt(area))
        _sort_pair(row, 18)
        row[22] = np.log(width / height)
        row[23] = max(height, width) / MAX_SIDE_LENGTH
        row[24] = len(colors) / 128
        for texture in range(TEXTURE_COUNT):
            mean = statistics.sums[region, 3 + texture] / max(statistics.sums[region, -1], 1)
            row[25 + texture] = np.log(np.float32(mean + 0.1))


@compile_kernel
def _fill_geodesic_features(colors: Array, contacts: Array, edges: Array, features: Array) -> None:
    """Write six features: geodesic and minimax color distances to the image edges."""
    region_count, edge_costs = len(colors), np.empty(len(edges), np.float32)
    for edge in range(len(edges)):
        squared_distance = 0.0
        for channel in range(3):
            squared_distance += (
                colors[edges[edge, 0], channel] - colors[edges[edge, 1], channel]
            ) ** 2
        edge_costs[edge] = np.sqrt(squared_distance)
    costs = np.full((region_count, 5), 500, np.float32)
    for region in range(region_count):
        for side in range(4):
            if contacts[region, side]:
                costs[region, side] = costs[region, 4] = 0
    has_changed = True
    while has_changed:
        has_changed = False
        pair_count = len(edges) // 2
        for visit in range(len(edges)):  # a forward pass, then a backward pass
            edge = visit if visit < pair_count else 3 * pair_count - 1 - visit
            region, neighbor, edge_cost = edges[edge, 0], edges[edge, 1], edge_costs[edge]
            for path_type in range(5):
                cost = (
                    costs[neighbor, path_type] + edge_cost
                    if path_type < 4
                    else max(costs[neighbor, path_type], edge_cost)
                )
                has_changed |= cost < costs[region, path_type]
                costs[region, path_type] = min(cost, costs[region, path_type])
    for region in range(region_count):
        row = features[region, FEATURE_COUNT - 10 :]
        for path_type in range(5):
            row[path_type] = np.log(np.float32(4) + costs[region, path_type])
        _sort_pair(row, 0)
        row[5] = min(row[0], row[2], row[3])
