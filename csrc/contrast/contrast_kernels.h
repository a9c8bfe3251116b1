// The vectorized steps of RC and HC after segmentation.
#pragma once

#include <cstdint>

#include "constants.h"
#include "image.h"
#include "instruction_sets.h"

namespace colorsal {

// The maximum pixel count whose color sums fit in 32 bits.
constexpr size_t HISTOGRAM_CHUNK_SIZE = size_t(1) << 16;

// Per bin: the number of pixels, and the sums of their red, green and blue.
using BinTotals = int64_t[BINS][4];

// The color histograms of all regions, as a CSR matrix.
struct ColorCounts {
    size_t region_count;
    const int32_t* starts;  // each region's offset, followed by the entry count
    const int32_t *colors, *pixels;
};

struct ColorDistances {
    const float* values;
    size_t count;
};

// Each pixel's score is scores[indices[pixel]], or 0 within `side` and `top` of the border.
template <class Index>
struct RenderInput {
    Plane<const Index> indices;
    const float* scores;
    size_t side, top;
};

struct ContrastKernels {
    // Writes the bins of `count` <= HISTOGRAM_CHUNK_SIZE pixels, and adds to the totals.
    using AccumulateHistogram = void(const void* rgb, size_t count, uint16_t* bins, BinTotals&);
    AccumulateHistogram *accumulate_byte_histogram, *accumulate_float_histogram;

    // Writes the index of each bin's nearest among the first `color_count` bins. Ties go to the
    // lowest index.
    void (*find_nearest_bins)(const int32_t* bins, size_t count, size_t color_count,
                              int32_t* colors);
    void (*compute_color_distances)(const float* lab, size_t count, float* distances);

    // Writes the columns at which the label changes, and returns their count. May write up to 16
    // values beyond that count.
    size_t (*find_label_changes)(const int32_t* row, size_t width, uint32_t* columns);

    // Computes each color's summed distance to the pixels of `region`.
    void (*compute_region_distances)(ColorCounts, size_t region, ColorDistances, double* output);
    void (*add_scaled)(const double* values, double factor, size_t count, double* sums);
    double (*compute_dot_product)(const double* first, const double* second, size_t count);

    // The original RC's weighted mean over each color's `neighbor_count` nearest colors. Its
    // coefficients do not sum to 1.
    void (*compute_neighborhood_means)(ColorDistances, size_t neighbor_count, const double* scores,
                                       const double* weights, double* means);

    // These render rows [first, end) with a 3x3 binomial blur and mirrored borders. `row_buffers`
    // is a scratch buffer of 4 * width + 2 values.
    void (*render_bins)(RenderInput<uint16_t>, size_t first, size_t end, float* row_buffers,
                        float* map);
    void (*render_labels)(RenderInput<int32_t>, size_t first, size_t end, float* row_buffers,
                          float* map);

    // These min-max normalize in place. A constant array becomes 0.
    void (*normalize_floats)(float* values, size_t count);
    void (*normalize_doubles)(double* values, size_t count);
};

PER_INSTRUCTION_SET(ContrastKernels, contrast_kernels)

}  // namespace colorsal
