// Vectorized resizing, separable filtering, ICC profile conversion and the spectral residual.
#pragma once

#include "image.h"
#include "instruction_sets.h"

namespace colorsal {

// Per output pixel: the two source indices and the interpolation fraction.
struct LinearSamples {
    const uint32_t *lower_indices, *upper_indices;
    const float* fraction;
};

// Per output pixel: the first source index, and `count` weights.
struct Taps {
    const uint32_t* first;
    const float* weights;
    size_t count;
};

// Each output row is the weighted sum of `taps` source rows: 4, or a multiple of 6.
template <class Weight>
struct RowFilter {
    const uint32_t* rows;
    const Weight* weights;
    size_t length, taps;
};

constexpr int LIGHT_BITS = 14;  // fractional bits of linear RGB values

struct ProfileTables {
    const int32_t* contributions;   // [channel][level]: linear red, green, blue, 0
    const uint8_t* encoding_table;  // maps linear values in [0, 1] to sRGB bytes
};

struct ImageKernels {
    // `sums` is a scratch buffer of one image row.
    void (*compute_block_means)(Plane<const uint8_t> image, size_t channels, size_t block_size,
                                uint16_t* sums, uint8_t* means);

    // `row_buffers` is a scratch buffer of two output rows.
    void (*upsample_to_floats)(Plane<const float>, LinearSamples rows, LinearSamples columns,
                               float* row_buffers, Plane<float> output);
    void (*upsample_to_bytes)(Plane<const float>, LinearSamples rows, LinearSamples columns,
                              float* row_buffers, Plane<uint8_t> output);

    // `channels` is 1 or 3. `row_buffer` is a scratch buffer of one image row plus 4 values.
    void (*resize_image)(Plane<const uint8_t> image, size_t channels, Taps rows, Taps columns,
                         float* row_buffer, Plane<uint8_t> output);

    void (*filter_bytes)(Plane<const uint8_t>, RowFilter<float>, float* output);
    void (*filter_floats)(Plane<const float>, RowFilter<float>, float* output);
    void (*filter_doubles)(Plane<const double>, RowFilter<double>, double* output);

    void (*transpose_floats)(Plane<const float>, float* output);
    void (*transpose_doubles)(Plane<const double>, double* output);

    // Converts 4-byte pixels to sRGB. The fourth byte is copied.
    void (*convert_colors)(const uint8_t* pixels, size_t count, ProfileTables, uint8_t* output);
};

PER_INSTRUCTION_SET(ImageKernels, image_kernels)

constexpr size_t SPECTRUM_SIDE = 64;

struct SpectrumKernels {
    // Divides each frequency of the square image `gray` by the geometric mean of its 3x3
    // neighborhood, and replaces `gray` with the blurred energy of the inverse transform. Returns
    // false if `gray` is constant.
    bool (*compute_residual)(float* gray, float white_level);
};

PER_INSTRUCTION_SET(SpectrumKernels, spectrum_kernels)

}  // namespace colorsal
