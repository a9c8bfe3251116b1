#include "image_kernels.h"

#include "lanes.h"

namespace colorsal {

namespace {

template <size_t CHANNELS>
void compute_row_means(const uint16_t* __restrict sums, size_t width, size_t rows,
                       size_t block_size, uint8_t* __restrict means) {
    // Multiplying by this reciprocal divides exactly for sums below 2^20.
    const auto compute_reciprocal = [](size_t count) { return (uint64_t(1) << 40) / count + 1; };
    const uint64_t full_block_factor = compute_reciprocal(rows * block_size);
    for (size_t start = 0; start < width; start += block_size, means += CHANNELS) {
        const size_t columns = select_min(block_size, width - start);
        const uint64_t factor =
            columns == block_size ? full_block_factor : compute_reciprocal(rows * columns);
        uint32_t totals[CHANNELS] = {};
        for (size_t x = start; x < start + columns; ++x)
            for (size_t c = 0; c < CHANNELS; ++c) totals[c] += sums[x * CHANNELS + c];
        for (size_t c = 0; c < CHANNELS; ++c)
            means[c] = uint8_t((totals[c] + rows * columns / 2) * factor >> 40);
    }
}

// The vectorized case of compute_row_means, for `count` full blocks that are followed by at least
// three more. It computes the mean at every offset, and then copies those at block starts.
template <size_t BLOCK_SIZE>
void compute_small_block_means(const uint16_t* sums, size_t count, size_t channels,
                               uint8_t* means) {
    constexpr size_t CHUNK_SIZE = 256, AREA = BLOCK_SIZE * BLOCK_SIZE;
    const size_t stride = BLOCK_SIZE * channels;
    uint8_t sliding_means[4 * BLOCK_SIZE * CHUNK_SIZE + 2];
    for (size_t start = 0; start < count; start += CHUNK_SIZE, sums += CHUNK_SIZE * stride) {
        const size_t chunk_size = select_min(CHUNK_SIZE, count - start);
        for (size_t i = 0; i < chunk_size * stride + 2; ++i) {
            uint16_t total = AREA / 2;
            for (size_t x = 0; x < BLOCK_SIZE; ++x) total += sums[i + x * channels];
            sliding_means[i] = uint8_t(total / uint16_t(AREA));
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < chunk_size; ++i)
            __builtin_memcpy(means + (start + i) * channels, sliding_means + i * stride, 4);
    }
}

void compute_block_means(Plane<const uint8_t> image, size_t channels, size_t block_size,
                         uint16_t* __restrict sums, uint8_t* means) {
    const size_t length = image.width * channels;
    const auto compute_means = channels == 1   ? compute_row_means<1>
                               : channels == 3 ? compute_row_means<3>
                                               : compute_row_means<4>;
    for (size_t top = 0; top < image.height; top += block_size) {
        const size_t rows = select_min(block_size, image.height - top);
        const uint8_t* __restrict row = image.values + top * length;
        for (size_t i = 0; i < length; ++i) sums[i] = row[i];
        for (size_t y = 1; y < rows; ++y)
            for (size_t i = 0; i < length; ++i) sums[i] += row[y * length + i];
        const bool is_small_block =
            rows == block_size && (rows == 2 || rows == 3) && image.width > 12;
        const size_t vectorized_count = is_small_block ? image.width / block_size - 3 : 0;
        (rows == 2 ? compute_small_block_means<2>
                   : compute_small_block_means<3>)(sums, vectorized_count, channels, means);
        compute_means(sums + vectorized_count * block_size * channels,
                      image.width - vectorized_count * block_size, rows, block_size,
                      means + vectorized_count * channels);
        means += divide_ceil(image.width, block_size) * channels;
    }
}

void store_value(float value, float* output) { *output = value; }

// Adding 2^23 rounds half to even, as NumPy does, and is vectorized on every instruction set.
void store_value(float value, uint8_t* output) {
    *output = uint8_t(int32_t(value * 255.f + 0x1p23f));
}

void upsample_row(const float* __restrict row, LinearSamples columns, size_t width,
                  float* __restrict row_buffer) {
    for (size_t x = 0; x < width; ++x) {
        const float left = row[columns.lower_indices[x]], right = row[columns.upper_indices[x]];
        row_buffer[x] = left + (right - left) * columns.fraction[x];
    }
}

template <class T>
void upsample_map(Plane<const float> map, LinearSamples rows, LinearSamples columns,
                  float* row_buffers, Plane<T> output) {
    const size_t width = output.width;
    for (size_t y = 0, upsampled_row_count = 0; y < output.height; ++y) {
        for (; upsampled_row_count <= rows.upper_indices[y]; ++upsampled_row_count)
            upsample_row(map.values + upsampled_row_count * map.width, columns, width,
                         row_buffers + upsampled_row_count % 2 * width);
        const float* above = row_buffers + rows.lower_indices[y] % 2 * width;
        const float* below = row_buffers + rows.upper_indices[y] % 2 * width;
        const float fraction = rows.fraction[y];
        T* __restrict target = output.values + y * width;
        for (size_t x = 0; x < width; ++x)
            store_value(above[x] + (below[x] - above[x]) * fraction, target + x);
    }
}

void resize_image(Plane<const uint8_t> image, size_t channels, Taps rows, Taps columns,
                  float* __restrict row_buffer, Plane<uint8_t> output) {
    using Color = float __attribute__((vector_size(16)));
    using IntVector = int32_t __attribute__((vector_size(16)));
    const size_t length = image.width * channels;
    for (size_t y = 0; y < output.height; ++y) {
        for (size_t i = 0; i < length; ++i) row_buffer[i] = 0;
        for (size_t tap = 0; tap < rows.count; ++tap) {
            const uint8_t* __restrict row = image.values + (rows.first[y] + tap) * length;
            const float weight = rows.weights[y * rows.count + tap];
            for (size_t i = 0; i < length; ++i) row_buffer[i] += weight * row[i];
        }
        uint8_t* __restrict target = output.values + y * output.width * channels;
        for (size_t x = 0; x < output.width; ++x, target += channels) {
            Color sum = {0.5f, 0.5f, 0.5f, 0.5f}, color;
            for (size_t tap = 0; tap < columns.count; ++tap) {
                __builtin_memcpy(&color, row_buffer + (columns.first[x] + tap) * channels,
                                 sizeof color);
                sum += color * columns.weights[x * columns.count + tap];
            }
            const IntVector levels = __builtin_convertvector(sum, IntVector);
            target[0] = uint8_t(levels[0]);
            if (channels == 3) target[1] = uint8_t(levels[1]), target[2] = uint8_t(levels[2]);
        }
    }
}

template <size_t TAPS, bool ACCUMULATE, class Value, class Weight>
void convolve_taps(Plane<const Value> plane, const uint32_t* rows, const Weight* weights,
                   Weight* __restrict output) {
    const Value* source_rows[TAPS];
    Weight factors[TAPS];
    for (size_t tap = 0; tap < TAPS; ++tap)
        source_rows[tap] = plane.values + rows[tap] * plane.width, factors[tap] = weights[tap];
    size_t x = 0;
#if defined(__AVX2__) && !defined(__AVX512F__)
    // Auto-vectorization widens bytes in two steps, which takes twice as long.
    for (; sizeof(Value) == 1 && x + 64 <= plane.width;) {
        for (const Value* row : source_rows)
            __builtin_prefetch(reinterpret_cast<void*>(uintptr_t(row + x) + TAPS * plane.width));
#pragma GCC unroll 2
        for (const size_t end = x + 64; x < end; x += 8) {
            auto load_product = [&](size_t tap) {
                return float(factors[tap]) * _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(
                                                 _mm_loadu_si64(source_rows[tap] + x)));
            };
            __m256 sum = load_product(0);
            for (size_t tap = 1; tap < TAPS; ++tap) sum += load_product(tap);
            if (ACCUMULATE) sum += load<__m256>(output + x);
            __builtin_memcpy(output + x, &sum, sizeof sum);
        }
    }
#endif
    for (; x < plane.width; ++x) {
        Weight sum = factors[0] * Weight(source_rows[0][x]);
        for (size_t tap = 1; tap < TAPS; ++tap) sum += factors[tap] * Weight(source_rows[tap][x]);
        output[x] = ACCUMULATE ? output[x] + sum : sum;
    }
}

template <class Value, class Weight>
void filter_plane(Plane<const Value> plane, RowFilter<Weight> filter, Weight* output) {
    for (size_t y = 0; y < filter.length; ++y, output += plane.width) {
        const uint32_t* const rows = filter.rows + y * filter.taps;
        const Weight* const weights = filter.weights + y * filter.taps;
        if (LANES != 8 && sizeof(Value) == 1 &&
            y + 1 < filter.length)  // the input is usually not in cache
            for (size_t offset = rows[filter.taps - 1] * plane.width;
                 offset < rows[2 * filter.taps - 1] * plane.width; offset += 64)
                __builtin_prefetch(plane.values + plane.width + offset);
        if (filter.taps == 4) convolve_taps<4, false>(plane, rows, weights, output);
        else convolve_taps<6, false>(plane, rows, weights, output);
        for (size_t tap = 6; tap < filter.taps; tap += 6)
            convolve_taps<6, true>(plane, rows + tap, weights + tap, output);
    }
}

// Transposes 4x4 blocks in registers.
template <class Value>
void transpose_plane(Plane<const Value> plane, Value* __restrict output) {
    typedef Value Row __attribute__((vector_size(4 * sizeof(Value))));
    const size_t width = plane.width, height = plane.height, right = width / 4 * 4,
                 bottom = height / 4 * 4;
    for (size_t first = 0; first < bottom; first += 16)
        for (size_t left = 0; left < right; left += 4)
            for (size_t top = first; top < select_min(first + 16, bottom); top += 4) {
                Row rows[4];
                for (size_t y = 0; y < 4; ++y)
                    __builtin_memcpy(rows + y, plane.values + (top + y) * width + left,
                                     sizeof(Row));
                for (int stage = 0; stage < 2; ++stage) {
                    const Row a = rows[0], b = rows[1], c = rows[2], d = rows[3];
                    rows[0] = Row{a[0], c[0], a[1], c[1]}, rows[1] = Row{a[2], c[2], a[3], c[3]};
                    rows[2] = Row{b[0], d[0], b[1], d[1]}, rows[3] = Row{b[2], d[2], b[3], d[3]};
                }
                for (size_t x = 0; x < 4; ++x)
                    __builtin_memcpy(output + (left + x) * height + top, rows + x, sizeof(Row));
            }
    for (size_t y = 0; y < height; ++y)
        for (size_t x = y < bottom ? right : 0; x < width; ++x)
            output[x * height + y] = plane.values[y * width + x];
}

void convert_colors(const uint8_t* __restrict pixels, size_t count, ProfileTables tables,
                    uint8_t* __restrict output) {
    using Color = uint32_t __attribute__((vector_size(16)));
    constexpr size_t CHUNK_SIZE = 256;
    alignas(64) int32_t sums[4 * CHUNK_SIZE];
    alignas(64) uint16_t linear_values[4 * CHUNK_SIZE];
    for (size_t start = 0; start < count;
         start += CHUNK_SIZE, pixels += 4 * CHUNK_SIZE, output += 4 * CHUNK_SIZE) {
        const size_t end = 4 * select_min(CHUNK_SIZE, count - start);
#pragma GCC unroll 4
        for (size_t i = 0; i < end; i += 4) {
            auto load_contribution = [&](size_t c) {
                return load<Color>(tables.contributions + 1024 * c + 4 * pixels[i + c]);
            };
            const Color sum = load_contribution(0) + load_contribution(1) + load_contribution(2);
            __builtin_memcpy(sums + i, &sum, sizeof sum);
        }
        for (size_t i = 0; i < end; ++i)
            linear_values[i] =
                uint16_t(select_min(sums[i] < 0 ? 0 : sums[i] >> LIGHT_BITS, 1 << LIGHT_BITS));
        __builtin_memcpy(output, pixels, end);
#pragma GCC unroll 4
        for (size_t i = 0; i < end; i += 4)
            for (size_t c = 0; c < 3; ++c)
                output[i + c] = tables.encoding_table[linear_values[i + c]];
    }
}

}  // namespace

const ImageKernels INSTRUCTION_SET::image_kernels = {
    compute_block_means,          upsample_map<float>,
    upsample_map<uint8_t>,        resize_image,
    filter_plane<uint8_t, float>, filter_plane<float, float>,
    filter_plane<double, double>, transpose_plane<float>,
    transpose_plane<double>,      convert_colors};

}  // namespace colorsal
