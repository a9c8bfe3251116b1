// The vectorized steps of the segmenter. All instruction sets give the same labels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "instruction_sets.h"
#include "pruning.h"

namespace colorsal {

// Rows and lists are padded by this many values, so that loops need no remainder.
constexpr size_t PADDING = 32;

COLORSAL_INLINE size_t round_up_to_padding(size_t count) {
    return (count + PADDING - 1) / PADDING * PADDING;
}

// A row of colors or weights is one plane per channel or direction, `stride` values apart.
struct RowShape {
    size_t width;
    size_t stride;
};

// The number of edges that the Merger processes per batch.
constexpr size_t BATCH_SIZE = 256;

struct EdgeBatch {
    size_t count;
    alignas(64) uint32_t weight_bits[BATCH_SIZE + PADDING], id[BATCH_SIZE + PADDING];
    uint32_t first[BATCH_SIZE + PADDING], second[BATCH_SIZE + PADDING];  // endpoint nodes
};

struct SegmenterKernels {
    // Converts RGB values to coordinates in the Lab table.
    void (*quantize_bytes)(const void* rgb, size_t count, int16_t* coordinates);
    void (*quantize_floats)(const void* rgb, size_t count, int16_t* coordinates);

    // Interpolates planar Lab values, and multiplies each channel by its scale.
    void (*compute_lab)(RowShape, const int16_t* coordinates, const int16_t* table,
                        const float* scales, float* lab);

    // `plane` must have `radius` readable values before and after it.
    void (*blur_horizontal)(size_t count, const float* plane, const float* taps, int radius,
                            float* blurred);

    // `rows` points to the center element of an array of 2 * radius + 1 row pointers.
    void (*blur_vertical)(size_t count, const float* const* rows, const float* taps, int radius,
                          float* blurred);

    // Computes the weights of one direction between two rows of colors, whose channels are `plane`
    // values apart.
    void (*compute_weights)(size_t count, size_t plane, const float* source_colors,
                            const float* target_colors, float* weights);

    // These apply the per-pixel functions of pruning.h to one row.
    void (*compute_apexes)(RowShape, const float* row, const float* below, Apexes* apexes);
    void (*find_witness_apexes)(RowShape, const Apexes* above, const Apexes* row,
                                const Apexes* below, Apexes* witnesses);
    void (*find_nearest_neighbors)(RowShape, const float* above, const float* row,
                                   const float* below, float k, Apexes* nearest);
    void (*find_pairs)(RowShape, const Apexes* above, const Apexes* row, const Apexes* below,
                       Apexes* paired);
    void (*prune_edges)(RowShape, const Apexes* witnesses_above, const Apexes* witnesses,
                        const Apexes* paired, Apexes valid_directions, Apexes* kept,
                        Apexes* unique);
    void (*record_apexes)(size_t count, const Apexes* unique_above, const Apexes* unique,
                          const Apexes* nearest, Apexes* recorded_apexes);

    // Computes the directions in which each interior pixel is adjacent to another cluster. Rows of
    // `clusters` are `stride` apart. Masks the apexes in `row` in place, for use as `above` in the
    // next call.
    void (*find_boundary_edges)(RowShape, const int32_t* clusters, size_t stride,
                                const Apexes* above, Apexes* row, Apexes valid_directions,
                                Apexes* directions);

    // These compact the weights and ids of the edges selected by `directions`, and return their
    // count. collect_pair_edges requires at most one direction per pixel.
    using CollectEdges = size_t(RowShape, const float* weights, const Apexes* directions,
                                uint32_t first_pixel, uint32_t* weight_bits, uint32_t* ids);
    CollectEdges *collect_edges, *collect_pair_edges;

    // Decodes up to BATCH_SIZE edges into weights, ids and endpoint pixels.
    void (*unpack_edges)(const Edge* edges, size_t count, int width, EdgeBatch& batch);

    // Drops the edges whose endpoints are equal or both frozen, and splits the rest by whether a
    // node is `first_closed` or above. In `open_edges`, the higher node comes first.
    void (*classify_edges)(const EdgeBatch& batch, uint32_t first_frozen, uint32_t first_closed,
                           EdgeBatch& open_edges, EdgeBatch& rejected_edges);
};

PER_INSTRUCTION_SET(SegmenterKernels, segmenter_kernels)

}  // namespace colorsal
