// From scores to maps.

static __device__ int reflect_coordinate(int coordinate, int length) {
    return coordinate < 0        ? min(1, length - 1)
           : coordinate < length ? coordinate
                                 : max(length - 2, 0);
}

// A thread renders RENDER_ROWS rows of one column, which reuses each horizontally blurred value.
// Calls `store(index, value)` with the 3x3 binomial blur of `read(x, y)`, with mirrored edges.
template <class Read, class Store>
static __device__ void render_column(const Image& image, Read read, Store store) {
    const Pixel strip = locate_thread_pixel(image);
    const int x = strip.x, top = strip.y * RENDER_ROWS;
    if (top >= strip.height) return;
    const int left = reflect_coordinate(x - 1, strip.width);
    const int right = reflect_coordinate(x + 1, strip.width);
    float rows[RENDER_ROWS + 2];
#pragma unroll
    for (int i = 0; i < RENDER_ROWS + 2; ++i) {
        const int y = reflect_coordinate(top + i - 1, strip.height);
        rows[i] = (read(left, y) + read(right, y)) * 0.25f + read(x, y) * 0.5f;
    }
#pragma unroll
    for (int i = 0; i < RENDER_ROWS; ++i)
        if (top + i < strip.height)
            store((top + i) * strip.width + x,
                  (rows[i] + rows[i + 2]) * 0.25f + rows[i + 1] * 0.5f);
}

template <class Store>
static __device__ void render_color_column(const Image& image,
                                           const unsigned short* __restrict__ bins,
                                           const float* __restrict__ bin_scores, Store store) {
    bins += image.offset, bin_scores += blockIdx.y * BINS;
    render_column(
        image, [&](int x, int y) { return bin_scores[bins[y * int(image.width) + x]]; }, store);
}

// One block for each image. Empty bins have no color, and their scores are never read.
KERNEL score_bins(const Palette* palettes, const double* scores, float* bin_scores) {
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
        bin_scores[blockIdx.y * BINS + bin] =
            float(scores[blockIdx.y * MAX_COLORS + palettes[blockIdx.y].color_of_bin[bin]]);
}

// Blurring twice is faster than storing the map and normalizing it in a second pass. `extrema`
// starts as zeros. For each image it receives the bits of the maximum and the complemented bits of
// the minimum, since non-negative floats are ordered like their bits.
KERNEL find_map_extrema(const Image* images, const unsigned short* bins, const float* bin_scores,
                        unsigned* extrema) {
    unsigned max_bits = 0, min_complement = 0;
    render_color_column(images[blockIdx.y], bins, bin_scores, [&](int, float value) {
        max_bits = max(max_bits, __float_as_uint(value));
        min_complement = max(min_complement, ~__float_as_uint(value));
    });
    __shared__ unsigned block_extrema[2];
    if (threadIdx.x < 2) block_extrema[threadIdx.x] = 0;
    __syncthreads();
    atomicMax(block_extrema, max_bits);
    atomicMax(block_extrema + 1, min_complement);
    __syncthreads();
    if (threadIdx.x < 2)
        atomicMax(extrema + 2 * blockIdx.y + threadIdx.x, block_extrema[threadIdx.x]);
}

KERNEL render_color_scores(const Image* images, const unsigned short* bins, const float* bin_scores,
                           const unsigned* extrema, float* __restrict__ maps) {
    const Image image = images[blockIdx.y];
    const float low = __uint_as_float(~extrema[2 * blockIdx.y + 1]);
    const float high = __uint_as_float(extrema[2 * blockIdx.y]);
    render_color_column(image, bins, bin_scores, [&](int index, float value) {
        maps[image.offset + index] = normalize_value(value, low, high);
    });
}

KERNEL render_region_scores(const Image* images, const Int* region_offsets,
                            const int* __restrict__ labels, const unsigned short* bins,
                            const Palette* palettes, const int* color_counts,
                            const double* __restrict__ scores, float* __restrict__ maps) {
    const Image image = images[blockIdx.y];
    const bool is_two_colored = color_counts[blockIdx.y] <= 2;
    scores += region_offsets[blockIdx.y], labels += image.offset;
    render_column(
        image,
        [&](int x, int y) {
            const float score = float(scores[labels[y * int(image.width) + x]]);
            return image.is_border_column(x) || image.is_border_row(y) ? 0.0f : score;
        },
        [&](int index, float value) {
            const Int offset = image.offset + index;
            maps[offset] =
                is_two_colored ? float(palettes[blockIdx.y].color_of_bin[bins[offset]]) : value;
        });
}
