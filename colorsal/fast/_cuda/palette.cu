// The color histogram, the palette, and scores of colors.

struct Palette {
    double areas[MAX_COLORS];
    float distances[MAX_COLORS][MAX_COLORS];  // symmetric: kernels read columns, which coalesce
    unsigned char color_of_bin[BINS];
};
static_assert(sizeof(Palette) == PALETTE_BYTES,
              "backend.py allocates PALETTE_BYTES for each image");

static __device__ float read_unit_value(const Image& image, int index) {
    return image.is_float ? static_cast<const float*>(image.rgb)[index]
                          : static_cast<const unsigned char*>(image.rgb)[index] * (1.0f / 255.0f);
}

// Fills each pixel's bin, and adds to `totals`: per bin, its count and its red, green and blue.
KERNEL compute_histogram(const Image* images, unsigned short* bins, Sum* totals) {
    static_assert(Sum(THREADS) * RUN_LENGTH * SUM_SCALE >> 32 == 0,
                  "a block's sums must fit in uint32");
    __shared__ unsigned sums[4 * BINS];
    const Image image = images[blockIdx.y];
    if (is_block_idle(image)) return;
    for (int i = threadIdx.x; i < 4 * BINS; i += THREADS) sums[i] = 0;
    __syncthreads();

    // Neighbors mostly fraction a bin, so a thread sums a run before it updates shared memory.
    unsigned run_sums[4] = {};
    int run_bin = 0;
    auto flush_run = [&] {
        if (!run_sums[0]) return;
        for (int i = 0; i < 4; ++i) {
            atomicAdd(&sums[4 * run_bin + i], run_sums[i]);
            run_sums[i] = 0;
        }
    };
    const int first = locate_thread_pixel(image, RUN_LENGTH).index;
    for (int index = first; index < min(first + RUN_LENGTH, image.count_pixels()); ++index) {
        float rgb[3];
        int bin = 0;
        for (int channel = 2; channel >= 0; --channel) {
            rgb[channel] = read_unit_value(image, 3 * index + channel);
            bin = bin * LEVELS + int(rgb[channel] * float(LEVEL_SCALE));
        }
        bins[image.offset + index] = (unsigned short)bin;
        if (bin != run_bin) flush_run();
        run_bin = bin;
        ++run_sums[0];
        for (int channel = 0; channel < 3; ++channel)
            run_sums[1 + channel] += unsigned(rgb[channel] * float(SUM_SCALE) + 0.5f);
    }
    flush_run();
    __syncthreads();

    for (int i = threadIdx.x; i < 4 * BINS; i += THREADS)
        if (sums[i]) atomicAdd(&totals[blockIdx.y * 4 * BINS + i], Sum(sums[i]));
}

static __device__ int find_nearest_color(int bin, const Sum* sorted_keys, int count) {
    int nearest = 1 << 30;
    for (int rank = 0; rank < count; ++rank) {
        int squared_distance = 0;
        for (int a = bin, b = int(sorted_keys[rank] % BINS); a | b; a /= LEVELS, b /= LEVELS)
            squared_distance += (a % LEVELS - b % LEVELS) * (a % LEVELS - b % LEVELS);
        nearest = min(nearest, squared_distance * MAX_COLORS + rank);
    }
    return nearest % MAX_COLORS;
}

KERNEL build_palette(const Image* images, const Sum* totals, const short* lab_table,
                     const float* scales, Palette* palettes, int* color_counts) {
    __shared__ Sum keys[BINS], sorted_keys[BINS], sums[4 * MAX_COLORS];
    __shared__ float lab[3 * MAX_COLORS];
    __shared__ int occupied_count, count;
    const int thread = threadIdx.x;
    Palette& palette = palettes[blockIdx.y];
    totals += blockIdx.y * 4 * BINS;
    if (thread == 0) occupied_count = 0;
    for (int i = thread; i < 4 * MAX_COLORS; i += THREADS) sums[i] = 0;
    __syncthreads();

    for (int bin = thread; bin < BINS; bin += THREADS) {
        palette.color_of_bin[bin] = 0;
        if (totals[4 * bin]) keys[atomicAdd(&occupied_count, 1)] = totals[4 * bin] * BINS + bin;
    }
    __syncthreads();

    for (int i = thread; i < occupied_count; i += THREADS) {
        int rank = 0;
        for (int other = 0; other < occupied_count; ++other) rank += keys[other] > keys[i];
        sorted_keys[rank] = keys[i];
    }
    __syncthreads();

    if (thread == 0) {
        int kept_count = occupied_count;
        for (Sum budget = images[blockIdx.y].drop_budget;
             kept_count > 1 && sorted_keys[kept_count - 1] / BINS < budget;)
            budget -= sorted_keys[--kept_count] / BINS;
        color_counts[blockIdx.y] = count =
            max(min(kept_count, MAX_COLORS), min(MIN_COLORS, occupied_count));
    }
    __syncthreads();

    for (int rank = thread; rank < occupied_count; rank += THREADS) {
        const int bin = int(sorted_keys[rank] % BINS);
        const int color = rank < count ? rank : find_nearest_color(bin, sorted_keys, count);
        palette.color_of_bin[bin] = (unsigned char)color;
        for (int i = 0; i < 4; ++i) atomicAdd(&sums[4 * color + i], totals[4 * bin + i]);
    }
    __syncthreads();

    if (thread < count) {
        const Sum* color_sums = sums + 4 * thread;
        float mean[3];
        for (int i = 0; i < 3; ++i)
            mean[i] = float(double(color_sums[1 + i]) / double(color_sums[0] * SUM_SCALE));
        convert_to_scaled_lab(lab_table, mean, scales, lab + 3 * thread);
        palette.areas[thread] = double(color_sums[0]);
    }
    __syncthreads();

    if (thread < count)
        for (int other = 0; other < count; ++other)
            palette.distances[other][thread] =
                compute_edge_weight(lab + 3 * other, lab + 3 * thread, 1);
}

KERNEL compute_histogram_contrast(const Image* images, const Palette* palettes,
                                  const int* color_counts, double* scores) {
    const Palette& palette = palettes[blockIdx.y];
    const int color = threadIdx.x, count = color_counts[blockIdx.y];
    if (color >= count) return;
    double total = 0;
    for (int other = 0; other < count; ++other)
        total += palette.areas[other] * palette.distances[other][color];
    scores[blockIdx.y * MAX_COLORS + color] = total / images[blockIdx.y].count_pixels();
}

KERNEL smooth_color_scores(const Palette* palettes, const int* color_counts, const double* scores,
                           double fraction, Int by_area, double* smoothed) {
    const Palette& palette = palettes[blockIdx.y];
    const int color = threadIdx.x, count = color_counts[blockIdx.y];
    scores += blockIdx.y * MAX_COLORS;
    smoothed += blockIdx.y * MAX_COLORS;
    if (color < count) {
        auto get_distance_bits = [&](int other) {
            return __float_as_uint(palette.distances[other][color]);
        };
        auto count_closer = [&](unsigned limit) {
            int found = 0;
            for (int other = 0; other < count; ++other) found += get_distance_bits(other) < limit;
            return found;
        };
        // Find the k-th smallest distance by bisection on its bit pattern.
        const int neighbor_count = min(count, max(2, int(rintf(float(count) * float(fraction)))));
        unsigned max_distance = 0;
        for (unsigned bit = 1u << 30; bit; bit >>= 1)
            if (count_closer(max_distance | bit) < neighbor_count) max_distance |= bit;

        int remaining_ties = neighbor_count - count_closer(max_distance);
        double distance_sum = 0, weight_sum = 0, total = 0, distance_weighted_total = 0;
        for (int other = 0; other < count; ++other) {
            if (get_distance_bits(other) > max_distance ||
                (get_distance_bits(other) == max_distance && remaining_ties-- <= 0))
                continue;
            const double distance = palette.distances[other][color];
            const double weight = by_area ? palette.areas[other] : 1.0;
            distance_sum += distance;
            weight_sum += weight;
            total += scores[other] * weight;
            distance_weighted_total += scores[other] * weight * distance;
        }
        smoothed[color] =
            (total - (distance_sum > 0 ? distance_weighted_total / distance_sum : 0.0)) /
            weight_sum;
    }
    normalize_in_block(smoothed, count);
}
