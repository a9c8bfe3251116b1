#include "contrast_kernels.h"

#include "lanes.h"
#include "pixel_math.h"

namespace colorsal {
namespace {

int quantize_channel(float value) { return int(value * float(LEVEL_SCALE)); }
int quantize_channel(uint8_t value) {
    return value * 3084 >> 16;
}  // equals the float result for value / 255

int to_fixed_point(float value) { return int(value * float(SUM_SCALE) + 0.5f); }
int to_fixed_point(uint8_t value) { return value * (SUM_SCALE / 255); }

template <class Value>
void accumulate_histogram(const void* input, size_t count, uint16_t* __restrict bins,
                          BinTotals& totals) {
    const Value* __restrict rgb = static_cast<const Value*>(input);
    using Sums = uint32_t __attribute__((vector_size(16)));
    constexpr size_t CHUNK_SIZE = 1024, STREAM_LENGTH = CHUNK_SIZE / 8;
    Sums sums[BINS + 1][2] = {};
    uint32_t values[1 + 3 * CHUNK_SIZE] = {};
    uint16_t levels[3 * CHUNK_SIZE], accumulator_indices[CHUNK_SIZE];
    for (size_t start = 0; start < count;
         start += CHUNK_SIZE, rgb += 3 * CHUNK_SIZE, bins += CHUNK_SIZE) {
        const size_t pixels = select_min(CHUNK_SIZE, count - start);
        for (size_t i = 0; i < 3 * pixels; ++i) {
            levels[i] = uint16_t(quantize_channel(rgb[i]));
            values[1 + i] = to_fixed_point(rgb[i]);
        }
        for (size_t i = 0; i < pixels; ++i)
            accumulator_indices[i] = bins[i] =
                (levels[3 * i + 2] * LEVELS + levels[3 * i + 1]) * LEVELS + levels[3 * i];
        for (size_t i = pixels; i < CHUNK_SIZE; ++i) accumulator_indices[i] = BINS;
        // Neighbors mostly share a bin, so distant pixels are interleaved over two accumulators.
        for (size_t first = 0; first < STREAM_LENGTH; ++first)
#pragma GCC unroll 8
            for (size_t stream = 0; stream < 8; ++stream) {
                const size_t i = first + stream * STREAM_LENGTH;
                sums[accumulator_indices[i]][stream % 2] +=
                    (load<Sums>(values + 3 * i) & Sums{0, ~0u, ~0u, ~0u}) | Sums{1};
            }
    }
    for (int bin = 0; bin < BINS; ++bin) {
        const Sums combined = sums[bin][0] + sums[bin][1];
        for (int i = 0; i < 4; ++i) totals[bin][i] += combined[i];
    }
}

void find_nearest_bins(const int32_t* bins, size_t count, size_t color_count, int32_t* colors) {
    int32_t reds[BINS], greens[BINS], blues[BINS];
    for (size_t i = 0; i < count; ++i) {
        reds[i] = bins[i] % LEVELS;
        greens[i] = bins[i] / LEVELS % LEVELS;
        blues[i] = bins[i] / (LEVELS * LEVELS);
        colors[i] = INT32_MAX;
    }
    for (int32_t color = 0; color < int32_t(color_count); ++color)
        for (size_t i = 0; i < count; ++i) {
            const int32_t r = reds[i] - reds[color], g = greens[i] - greens[color],
                          b = blues[i] - blues[color];
            colors[i] = select_min(colors[i], (r * r + g * g + b * b) * MAX_COLORS + color);
        }
    for (size_t i = 0; i < count; ++i) colors[i] %= MAX_COLORS;
}

void compute_color_distances(const float* lab, size_t count, float* __restrict distances) {
    float planes[3 * MAX_COLORS];
    for (size_t i = 0; i < 3 * count; ++i) planes[i % 3 * MAX_COLORS + i / 3] = lab[i];
    for (size_t color = 0; color < count; ++color)
        for (size_t other_color = 0; other_color < count; ++other_color)
            distances[color * count + other_color] =
                compute_edge_weight(planes + other_color, planes + color, MAX_COLORS);
}

size_t find_label_changes(const int32_t* row, size_t width, uint32_t* columns) {
    size_t count = 0, x = 1;
    for (; x + LANES <= width; x += LANES) {
        const unsigned lanes = get_sign_mask(-(load(row + x) ^ load(row + x - 1)));
        compress_store(columns + count, lanes, get_lane_indices() + int32_t(x));
        count += count_lanes(lanes);
    }
    for (; x < width; ++x) {
        columns[count] = uint32_t(x);
        count += row[x] != row[x - 1];
    }
    return count;
}

// Not inlined, since GCC would then fuse a caller's loop with it, and leave both scalar.
template <class Value>
__attribute__((noinline)) void add_scaled(const Value* __restrict values, double factor,
                                          size_t count, double* __restrict sums) {
    for (size_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

void compute_region_distances(ColorCounts counts, size_t region, ColorDistances distances,
                              double* output) {
    const size_t colors = distances.count;
    for (size_t color = 0; color < colors; ++color) output[color] = 0;
    for (int32_t index = counts.starts[region]; index < counts.starts[region + 1]; ++index)
        add_scaled(distances.values + counts.colors[index] * colors, counts.pixels[index], colors,
                   output);
}

double compute_dot_product(const double* first, const double* second, size_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; ++i) sum += first[i] * second[i];
    return sum;
}

// The distance matrix is symmetric, so each lane processes one color's column. The cutoff distance
// is found by binary search on its bits, since non-negative floats have the order of their bit
// patterns.
void compute_neighborhood_means(ColorDistances distances, size_t neighbor_count,
                                const double* scores, const double* weights, double* means) {
    constexpr size_t BLOCK = 16;
    const size_t count = distances.count;
    for (size_t start = 0; start < count; start += BLOCK) {
        const size_t colors = select_min(BLOCK, count - start);
        alignas(64) int32_t columns[MAX_COLORS][BLOCK], cutoff_bits[BLOCK], remaining_ties[BLOCK];
        for (size_t other_color = 0; other_color < count; ++other_color) {
            __builtin_memset(columns[other_color], 0, sizeof columns[other_color]);
            __builtin_memcpy(columns[other_color], distances.values + other_color * count + start,
                             4 * colors);
        }
        for (size_t lane = 0; lane < BLOCK; lane += LANES) {
            Lanes cutoff = {}, tie_count = Lanes{} + int32_t(neighbor_count);
            for (int32_t bit = 1 << 30; bit; bit >>= 1) {
                Lanes missing_count = Lanes{} + int32_t(neighbor_count);
#pragma GCC unroll 4
                for (size_t other_color = 0; other_color < count; ++other_color)
                    missing_count += (load(columns[other_color] + lane) - (cutoff | bit)) >> 31;
                cutoff = missing_count > 0 ? cutoff | bit : cutoff;
                tie_count = missing_count > 0 ? missing_count : tie_count;
            }
            __builtin_memcpy(cutoff_bits + lane, &cutoff, sizeof cutoff);
            __builtin_memcpy(remaining_ties + lane, &tie_count, sizeof tie_count);
        }
        double distance_sums[BLOCK] = {}, weight_sums[BLOCK] = {}, score_sums[BLOCK] = {},
               distance_weighted_total[BLOCK] = {};
        for (size_t other_color = 0; other_color < count; ++other_color) {
            float row[BLOCK];
            __builtin_memcpy(row, columns[other_color], sizeof row);
            const double color_weight = weights[other_color],
                         score = scores[other_color] * color_weight;
#pragma omp simd
            for (size_t lane = 0; lane < BLOCK; ++lane) {
                const int32_t bits = columns[other_color][lane];
                const int32_t tied = (bits == cutoff_bits[lane]) &
                                     (remaining_ties[lane] > 0);  // lowest indices first
                remaining_ties[lane] -= tied;
                const double is_neighbor = tied | (bits < cutoff_bits[lane]),
                             distance = is_neighbor * row[lane];
                distance_sums[lane] += distance;
                weight_sums[lane] += is_neighbor * color_weight;
                score_sums[lane] += is_neighbor * score;
                distance_weighted_total[lane] += score * distance;
            }
        }
        for (size_t i = 0; i < colors; ++i)
            means[start + i] =
                (score_sums[i] -
                 (distance_sums[i] > 0 ? distance_weighted_total[i] / distance_sums[i] : 0)) /
                weight_sums[i];
    }
}

void apply_binomial_filter(const float* before, const float* middle, const float* after,
                           size_t count, float* __restrict output) {
    for (size_t x = 0; x < count; ++x)
        output[x] = (before[x] + after[x]) * 0.25f + middle[x] * 0.5f;
}

template <class Index>
void render_map(RenderInput<Index> input, size_t first, size_t end, float* row_buffers,
                float* map) {
    const size_t width = input.indices.width, height = input.indices.height;
    float* __restrict const score_row = row_buffers + 3 * width + 1;
    auto get_blurred_row = [&](size_t y) { return row_buffers + y % 3 * width; };
    for (size_t y = first, blurred_row_end = first ? first - 1 : 0; y < end; ++y) {
        for (; blurred_row_end < select_min(y + 2, height); ++blurred_row_end) {
            const Index* const indices = input.indices.values + blurred_row_end * width;
            const bool is_interior_row =
                blurred_row_end >= input.top && blurred_row_end + input.top < height;
            const size_t left = is_interior_row ? input.side : width,
                         right = is_interior_row ? width - left : width;
            for (size_t x = 0; x < left; ++x) score_row[x] = 0;
#pragma GCC unroll 4
            for (size_t x = left; x < right; ++x) score_row[x] = input.scores[indices[x]];
            for (size_t x = right; x < width; ++x) score_row[x] = 0;
            score_row[-1] = score_row[width > 1];
            score_row[width] = score_row[width > 1 ? width - 2 : 0];
            apply_binomial_filter(score_row - 1, score_row, score_row + 1, width,
                                  get_blurred_row(blurred_row_end));
        }
        const size_t above = y ? y - 1 : height > 1, below = y + 1 < height ? y + 1 : above;
        apply_binomial_filter(get_blurred_row(above), get_blurred_row(y), get_blurred_row(below),
                              width, map + y * width);
    }
}

template <class Value>
void normalize_values(Value* values, size_t count) {
    constexpr size_t CHUNK_SIZE =
        32;  // explicit lanes: float min and max reductions are not vectorized
    Value minima[CHUNK_SIZE], maxima[CHUNK_SIZE];
    for (size_t i = 0; i < CHUNK_SIZE; ++i) minima[i] = maxima[i] = values[0];
    auto update_range = [&](size_t lane, Value value) {
        minima[lane] = select_min(minima[lane], value);
        maxima[lane] = maxima[lane] > value ? maxima[lane] : value;
    };
    size_t index = 0;
    for (; index + CHUNK_SIZE <= count; index += CHUNK_SIZE)
#pragma omp simd
        for (size_t i = 0; i < CHUNK_SIZE; ++i) update_range(i, values[index + i]);
    for (; index < count; ++index) update_range(0, values[index]);
    for (size_t i = 1; i < CHUNK_SIZE; ++i) update_range(0, minima[i]), update_range(0, maxima[i]);
    const Value minimum = minima[0], maximum = maxima[0];
    const Value range = maximum - minimum > MIN_RELATIVE_RANGE * __builtin_fabs(maximum)
                            ? maximum - minimum
                            : __builtin_inff();
    for (size_t i = 0; i < count; ++i) values[i] = (values[i] - minimum) / range;
}

}  // namespace

const ContrastKernels INSTRUCTION_SET::contrast_kernels = {accumulate_histogram<uint8_t>,
                                                           accumulate_histogram<float>,
                                                           find_nearest_bins,
                                                           compute_color_distances,
                                                           find_label_changes,
                                                           compute_region_distances,
                                                           add_scaled<double>,
                                                           compute_dot_product,
                                                           compute_neighborhood_means,
                                                           render_map<uint16_t>,
                                                           render_map<int32_t>,
                                                           normalize_values<float>,
                                                           normalize_values<double>};

}  // namespace colorsal
