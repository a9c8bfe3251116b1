#include "kernels.h"

#include "lanes.h"

namespace colorsal {
namespace {

template <class Value>
void quantize_channels(const void* rgb, size_t count, int16_t* __restrict output) {
    for (size_t i = 0; i < count; ++i)
        output[i] = int16_t(quantize_lab_coordinate(static_cast<const Value*>(rgb)[i]));
}

// Pixels per chunk. With smaller chunks, each loop stalls on the stores of the previous one.
constexpr size_t LAB_CHUNK_SIZE = 8 * PADDING;

#if defined(__AVX2__) || defined(__aarch64__)
// The weights of a cell's four corners along green and blue, laid out like two table entries.
struct CornerWeights {
    alignas(32) int16_t values[256 * 16] = {};
    constexpr CornerWeights() {
        for (int i = 0; i < 256 * 16; ++i) {
            const int green = i >> 8, blue = i >> 4 & 15;
            values[i] = int16_t((i & 8 ? green : 16 - green) * (i & 1 ? blue : 16 - blue));
        }
    }
};
constexpr CornerWeights CORNER_WEIGHTS;

// sum_lab_corners for the three channels of `count` pixels, a multiple of PADDING.
void compute_corner_sums(const int16_t* __restrict coordinates, size_t count, const int16_t* table,
                         int (*__restrict sums)[LAB_CHUNK_SIZE]) {
    uint32_t cell_offsets[LAB_CHUNK_SIZE], weight_offsets[LAB_CHUNK_SIZE],
        red_fractions[LAB_CHUNK_SIZE];
    for (size_t x = 0; x < count; ++x) {
        const int red = coordinates[3 * x], green = coordinates[3 * x + 1],
                  blue = coordinates[3 * x + 2];
        cell_offsets[x] = get_lab_cell_offset(red, green, blue);
        weight_offsets[x] = ((green & 15) * 16 + (blue & 15)) * 16;
        red_fractions[x] = (red & 15) * 0x10001;
    }
#ifdef __AVX2__
    auto compute_partial_sums = [&](size_t x) {
        const __m256i green_blue_weights = load<__m256i>(CORNER_WEIGHTS.values + weight_offsets[x]);
        const __m256i upper =
            _mm256_mullo_epi16(green_blue_weights, _mm256_set1_epi32(red_fractions[x]));
        const __m256i lower = _mm256_sub_epi16(_mm256_slli_epi16(green_blue_weights, 4), upper);
        const int16_t* cell = table + cell_offsets[x];
        return _mm256_add_epi32(_mm256_madd_epi16(load<__m256i>(cell), lower),
                                _mm256_madd_epi16(load<__m256i>(cell + LAB_RED_STEP), upper));
    };
    auto compute_pixel_pair = [&](size_t x) {
        const __m256i first = compute_partial_sums(x), second = compute_partial_sums(x + 4);
        return _mm256_add_epi32(_mm256_blend_epi32(first, second, 0xF0),
                                _mm256_permute2x128_si256(first, second, 0x21));
    };
    for (size_t x = 0; x < count; x += 8) {
        const __m256i p0 = compute_pixel_pair(x), p1 = compute_pixel_pair(x + 1),
                      p2 = compute_pixel_pair(x + 2), p3 = compute_pixel_pair(x + 3);
        const __m256i la01 = _mm256_unpacklo_epi32(p0, p1), la23 = _mm256_unpacklo_epi32(p2, p3);
        const __m256i b01 = _mm256_unpackhi_epi32(p0, p1), b23 = _mm256_unpackhi_epi32(p2, p3);
        _mm256_storeu_si256((__m256i*)&sums[0][x], _mm256_unpacklo_epi64(la01, la23));
        _mm256_storeu_si256((__m256i*)&sums[1][x], _mm256_unpackhi_epi64(la01, la23));
        _mm256_storeu_si256((__m256i*)&sums[2][x], _mm256_unpacklo_epi64(b01, b23));
    }
#else
    for (size_t x = 0; x < count; ++x) {
        int32x4_t l_and_a = {}, b = {};
        auto accumulate_entry = [&](const int16_t* entry, int16x8_t weights) {
            const int16x8_t values = vld1q_s16(entry);
            l_and_a = vmlal_s16(l_and_a, vget_low_s16(values), vget_low_s16(weights));
            b = vmlal_high_s16(b, values, weights);
        };
        for (int green = 0; green <= LAB_GREEN_STEP; green += LAB_GREEN_STEP) {
            const int16x8_t green_blue_weights =
                vld1q_s16(CORNER_WEIGHTS.values + weight_offsets[x] + green);
            const int16x8_t upper = vmulq_n_s16(green_blue_weights, int16_t(red_fractions[x]));
            accumulate_entry(table + cell_offsets[x] + green,
                             vshlq_n_s16(green_blue_weights, 4) - upper);
            accumulate_entry(table + cell_offsets[x] + green + LAB_RED_STEP, upper);
        }
        const int32x4_t channels = vpaddq_s32(l_and_a, b);
        for (int channel = 0; channel < 3; ++channel) sums[channel][x] = channels[channel];
    }
#endif
}
#else
void compute_corner_sums(const int16_t* coordinates, size_t count, const int16_t* table,
                         int (*sums)[LAB_CHUNK_SIZE]) {
    for (size_t x = 0; x < count; ++x, coordinates += 3)
        for (int channel = 0; channel < 3; ++channel)
            sums[channel][x] =
                sum_lab_corners(table, coordinates[0], coordinates[1], coordinates[2], channel);
}
#endif

void compute_lab(RowShape shape, const int16_t* coordinates, const int16_t* table,
                 const float* scales, float* __restrict output) {
    for (size_t start = 0; start < shape.width; start += LAB_CHUNK_SIZE) {
        const size_t count = select_min(LAB_CHUNK_SIZE, round_up_to_padding(shape.width) - start);
        alignas(64) int sums[3][LAB_CHUNK_SIZE];
        compute_corner_sums(coordinates + 3 * start, count, table, sums);
        for (int channel = 0; channel < 3; ++channel)
            for (size_t x = 0; x < count; ++x)
                output[channel * shape.stride + start + x] =
                    decode_lab_value(sums[channel][x], channel) * scales[channel];
    }
}

// The pixel loop is vectorized only for a constant radius, so each further tap has its own loop.
// `make_reader(x)` returns a function that reads at an offset from pixel x.
template <class MakeReader, class Blur>
COLORSAL_INLINE void blur_row(size_t count, MakeReader make_reader, Blur blur,
                              const float* __restrict taps, int radius, float* __restrict output) {
    auto run_unrolled = [&](int unrolled_radius) __attribute__((always_inline)) {
#pragma omp simd
        for (size_t x = 0; x < count; ++x) output[x] = blur(make_reader(x), unrolled_radius);
    };
    if (radius < 4) run_unrolled(2);
    else run_unrolled(4);
    for (int i = radius < 4 ? 3 : 5; i <= radius; ++i)
#pragma omp simd
        for (size_t x = 0; x < count; ++x)
            output[x] = accumulate_tap(output[x], make_reader(x), taps, i);
}

void blur_row_horizontal(size_t count, const float* __restrict plane, const float* __restrict taps,
                         int radius, float* __restrict output) {
    auto make_reader = [=](size_t x) { return [=](int i) { return (plane + x)[i]; }; };
    auto blur = [=](auto read, int unrolled_radius) {
        return blur_horizontal(read, taps, unrolled_radius);
    };
    blur_row(count, make_reader, blur, taps, radius, output);
}

void blur_row_vertical(size_t count, const float* const* __restrict rows,
                       const float* __restrict taps, int radius, float* __restrict output) {
    auto make_reader = [=](size_t x) { return [=](int i) { return rows[i][x]; }; };
    auto blur = [=](auto read, int unrolled_radius) {
        return blur_vertical(read, taps, unrolled_radius);
    };
    blur_row(count, make_reader, blur, taps, radius, output);
}

void compute_weights(size_t count, size_t plane, const float* __restrict source_colors,
                     const float* __restrict target_colors, float* __restrict output) {
    for (size_t x = 0; x < count; ++x)
        output[x] = compute_edge_weight(source_colors + x, target_colors + x, plane);
}

void compute_apexes(RowShape shape, const float* __restrict row, const float* __restrict below,
                    Apexes* __restrict output) {
    const size_t stride = shape.stride, end = round_up_to_padding(shape.width);
    for (size_t x = 0; x < end; x += LANES) {
        auto load_weights = [=](const float* weights, int direction) {
            return load(weights + direction * stride + x);
        };
        store(output + x,
              compute_block_apexes(load_weights(row, RIGHT), load_weights(row, DOWN),
                                   load_weights(row, DOWN_RIGHT), load_weights(row + 1, DOWN),
                                   load_weights(below, RIGHT), load_weights(below, UP_RIGHT)));
    }
    for (size_t x = shape.width - 1; x < end; ++x) output[x] = 0;
}

void find_witness_apexes(RowShape shape, const Apexes* __restrict above,
                         const Apexes* __restrict row, const Apexes* __restrict below,
                         Apexes* __restrict output) {
    for (size_t x = 0, end = round_up_to_padding(shape.width); x < end; ++x)
        output[x] = compute_witness_apexes(row[x], above[x], (row - 1)[x], row[x + 1], below[x]);
}

void find_nearest_neighbors(RowShape shape, const float* __restrict above,
                            const float* __restrict row, const float* __restrict below, float k,
                            Apexes* __restrict output) {
    const size_t stride = shape.stride;
    const Lanes limit = Lanes{} + (load<int32_t>(&k) & INT32_MAX);  // without the sign of -0
    for (size_t x = 0, end = round_up_to_padding(shape.width); x < end; x += LANES) {
        auto load_weights = [=](const float* weights, int direction) {
            return load(weights + direction * stride + x);
        };
        store(output + x,
              find_nearest_neighbor(load_weights(above - 1, DOWN_RIGHT), load_weights(above, DOWN),
                                    load_weights(row - 1, RIGHT), load_weights(row, RIGHT),
                                    load_weights(row, DOWN), load_weights(row, DOWN_RIGHT),
                                    load_weights(row, UP_RIGHT), load_weights(below - 1, UP_RIGHT),
                                    limit));
    }
}

void find_pairs(RowShape shape, const Apexes* __restrict above, const Apexes* __restrict row,
                const Apexes* __restrict below, Apexes* __restrict output) {
    for (size_t x = 0, end = round_up_to_padding(shape.width); x < end; ++x)
        output[x] = get_paired_directions(row[x], row[x + 1], below[x], below[x + 1], above[x + 1]);
}

void prune_edges(RowShape shape, const Apexes* __restrict above, const Apexes* __restrict row,
                 const Apexes* __restrict paired, Apexes valid_directions, Apexes* __restrict kept,
                 Apexes* __restrict unique) {
    const size_t end = round_up_to_padding(shape.width);
    for (size_t x = 0; x < end; ++x) {
        kept[x] =
            valid_directions & ~(get_pruned_directions(row[x], above[x], (row - 1)[x]) | paired[x]);
        unique[x] = deduplicate_apexes(row[x], above[x], (row - 1)[x]);
    }
    kept[shape.width - 1] &= LAST_COLUMN_DIRECTIONS;
    for (size_t x = shape.width; x < end; ++x) kept[x] = 0;
}

void record_apexes(size_t count, const Apexes* __restrict above, const Apexes* __restrict row,
                   const Apexes* __restrict nearest, Apexes* __restrict output) {
    for (size_t x = 0; x < count; ++x)
        output[x] =
            get_recorded_triangles(row[x], (row - 1)[x], above[x], (above - 1)[x], nearest[x]);
}

void find_boundary_edges(RowShape shape, const int32_t* __restrict clusters, size_t stride,
                         const Apexes* __restrict above, Apexes* __restrict row,
                         Apexes valid_directions, Apexes* __restrict output) {
    const int32_t *const up = clusters - stride, *const down = clusters + stride;
    const size_t end = round_up_to_padding(shape.width);
    for (size_t x = 0; x < end; ++x) {
        row[x] &= get_same_cluster_apexes(clusters[x], clusters[x + 1], down[x], down[x + 1]);
        output[x] =
            get_boundary_directions(clusters[x], clusters[x + 1], down[x], down[x + 1], up[x + 1]);
    }
    for (size_t x = 0; x < end; ++x)
        output[x] &= valid_directions & ~get_pruned_directions(row[x], above[x], (row - 1)[x]);
    output[shape.width - 1] &= LAST_COLUMN_DIRECTIONS;
}

size_t collect_edges(RowShape shape, const float* weight, const Apexes* directions,
                     uint32_t first_pixel, uint32_t* weight_bits, uint32_t* ids) {
    size_t count = 0;
    for (size_t x = 0; x < shape.width; x += LANES) {
        const Lanes flags = __builtin_convertvector(load<ShortLanes>(directions + x), Lanes);
        const Lanes id = 4 * (get_lane_indices() + int32_t(first_pixel + x));
        for (int direction = 0; direction < 4; ++direction) {
            const unsigned lane_mask = get_sign_mask(-(flags & 1 << direction));
            compress_store(weight_bits + count, lane_mask,
                           load(weight + direction * shape.stride + x));
            compress_store(ids + count, lane_mask, id + direction);
            count += count_lanes(lane_mask);
        }
    }
    return count;
}

size_t collect_pair_edges(RowShape shape, const float* weight, const Apexes* directions,
                          uint32_t first_pixel, uint32_t* weight_bits, uint32_t* ids) {
    size_t count = 0;
    for (size_t x = 0; x < shape.width; x += LANES) {
        const Lanes flags = __builtin_convertvector(load<ShortLanes>(directions + x), Lanes);
        Lanes bits = load(weight + x), selected = {};
        for (int direction = 1; direction < 4; ++direction) {
            bits = flags == 1 << direction ? load(weight + direction * shape.stride + x) : bits;
            selected = flags == 1 << direction ? Lanes{} + direction : selected;
        }
        const unsigned lane_mask = get_sign_mask(-flags);
        compress_store(weight_bits + count, lane_mask, bits);
        compress_store(ids + count, lane_mask,
                       4 * (get_lane_indices() + int32_t(first_pixel + x)) + selected);
        count += count_lanes(lane_mask);
    }
    return count;
}

void unpack_edges(const Edge* __restrict edges, size_t count, int width,
                  EdgeBatch& __restrict batch) {
    batch.count = count;
    for (size_t i = 0; i < count; ++i) {
        const uint32_t id = uint32_t(edges[i]);
        batch.weight_bits[i] = uint32_t(edges[i] >> 32);
        batch.id[i] = id;
        batch.first[i] = id / 4;
        batch.second[i] = id / 4 + get_neighbor_offset(id % 4, width);
    }
}

void classify_edges(const EdgeBatch& batch, uint32_t first_frozen, uint32_t first_closed,
                    EdgeBatch& open_edges, EdgeBatch& rejected_edges) {
    size_t open_count = 0, rejected_count = 0;
    for (size_t i = 0, count = batch.count; i < count; i += LANES) {
        const Lanes weight = load(batch.weight_bits + i), id = load(batch.id + i);
        auto append_edges = [&](EdgeBatch& target, size_t& offset, unsigned lane_mask, Lanes first,
                                Lanes second) {
            compress_store(target.weight_bits + offset, lane_mask, weight);
            compress_store(target.id + offset, lane_mask, id);
            compress_store(target.first + offset, lane_mask, first);
            compress_store(target.second + offset, lane_mask, second);
            offset += count_lanes(lane_mask);
        };
        const Lanes first = load(batch.first + i), second = load(batch.second + i);
        const Lanes high = first > second ? first : second, low = first ^ second ^ high;
        const unsigned external_lanes =
            get_sign_mask((low < high) & (get_lane_indices() < int32_t(count - i)));
        const unsigned none_closed = get_sign_mask(high < int32_t(first_closed));
        const unsigned any_open = get_sign_mask(low < int32_t(first_frozen));
        append_edges(open_edges, open_count, external_lanes & none_closed & any_open, high, low);
        append_edges(rejected_edges, rejected_count, external_lanes & ~none_closed, first, second);
    }
    open_edges.count = open_count;
    rejected_edges.count = rejected_count;
}

}  // namespace

// clang-format off
const SegmenterKernels INSTRUCTION_SET::segmenter_kernels = {
    quantize_channels<uint8_t>, quantize_channels<float>, compute_lab, blur_row_horizontal,
    blur_row_vertical, compute_weights, compute_apexes, find_witness_apexes, find_nearest_neighbors,
    find_pairs, prune_edges, record_apexes, find_boundary_edges, collect_edges, collect_pair_edges,
    unpack_edges, classify_edges};
// clang-format on

}  // namespace colorsal
