// From pixels to edges, grouped in buckets by weight.

// ---- Blurred Lab colors. Each image is stored as three planes. One thread for each pixel ----

static __device__ int clamp_coordinate(int coordinate, int length) {
    return min(max(coordinate, 0), length - 1);
}

KERNEL convert_to_lab(const Image* images, const short* __restrict__ lab_table, const float* scales,
                      float* colors) {
    const Image image = images[blockIdx.y];
    const int index = blockIdx.x * THREADS + threadIdx.x, pixel_count = image.count_pixels();
    if (index >= pixel_count) return;
    lab_table = static_cast<const short*>(__builtin_assume_aligned(lab_table, 16));
    float lab[3];
    if (image.is_float)
        convert_to_scaled_lab(lab_table, static_cast<const float*>(image.rgb) + 3 * index, scales,
                              lab);
    else
        convert_to_scaled_lab(lab_table, static_cast<const unsigned char*>(image.rgb) + 3 * index,
                              scales, lab);
    colors += 3 * image.offset;
    for (int channel = 0; channel < 3; ++channel)
        colors[channel * pixel_count + index] = lab[channel];
}

template <bool IS_VERTICAL>
static __device__ void blur_pixel(const Image& image, const float* __restrict__ colors,
                                  const float* __restrict__ taps, int radius,
                                  float* __restrict__ blurred) {
    const Pixel pixel = locate_thread_pixel(image);
    if (!pixel.is_inside()) return;
    auto blur_channels = [&](int radius) {
        for (int channel = 0; channel < 3; ++channel) {
            const Int offset = 3 * image.offset + (channel * image.count_pixels() + pixel.index);
            auto read = [&](int i) {
                const float* center = colors + offset;
                return IS_VERTICAL
                           ? center[(clamp_coordinate(pixel.y + i, pixel.height) - pixel.y) *
                                    pixel.width]
                           : center[clamp_coordinate(pixel.x + i, pixel.width) - pixel.x];
            };
            blurred[offset] = IS_VERTICAL ? blur_vertical(read, taps, radius)
                                          : blur_horizontal(read, taps, radius);
        }
    };
    if (radius == 2) blur_channels(2);  // the default sigma, with unrolled loops
    else blur_channels(radius);
}

KERNEL blur_rows(const Image* images, const float* colors, const float* taps, Int radius,
                 float* blurred) {
    blur_pixel<false>(images[blockIdx.y], colors, taps, int(radius), blurred);
}

KERNEL blur_columns(const Image* images, const float* colors, const float* taps, Int radius,
                    float* blurred) {
    blur_pixel<true>(images[blockIdx.y], colors, taps, int(radius), blurred);
}

// ---- Buckets ----
//
// The merge needs no full sort, only that all edges of a bucket precede those of the next in the
// order by weight and ID. One counting sort provides that. Edges of weight 0, which can be the
// majority, are bucketed by ID, and all others by the leading bits of their weight.

constexpr int ZERO_BUCKETS = 1024;
constexpr int BUCKET_SHIFT = 23 - 8;                            // 256 buckets for each power of two
constexpr int FIRST_PREFIX = (127 - 19) << 23 >> BUCKET_SHIFT;  // the leading bits of 2^-19
constexpr unsigned NO_EDGE = ~0u;

// The weight bits of a pixel's four edges, by direction.
struct __align__(16) PixelWeights {
    unsigned values[4];
};

// Returns the shift that maps the image's pixel indices to the buckets of weight 0.
static __device__ int compute_zero_shift(const Image& image) {
    int shift = 0;
    while (image.count_pixels() > ZERO_BUCKETS << shift) ++shift;
    return shift;
}

static __device__ int compute_bucket(unsigned weight, int zero_bucket) {
    const int prefix = int(weight >> BUCKET_SHIFT) - FIRST_PREFIX;
    return weight ? ZERO_BUCKETS + clamp_coordinate(prefix, BUCKETS - ZERO_BUCKETS) : zero_bucket;
}

// Returns a lower bound of the weights in `bucket`.
static __device__ float compute_min_weight(int bucket) {
    const unsigned prefix = bucket - ZERO_BUCKETS + FIRST_PREFIX;
    return bucket > ZERO_BUCKETS ? __uint_as_float(prefix << BUCKET_SHIFT) : 0.0f;
}

// Calls `visit(bucket, id)` on each edge of this thread's pixels. `get_weights` takes a pixel
// index.
template <class GetWeights, class Visit>
static __device__ void visit_block_edges(const Image& image, GetWeights get_weights, Visit visit) {
    const int zero_shift = compute_zero_shift(image);
    visit_block_pixels(image, [&](int index) {
        const PixelWeights weights = get_weights(index);
        for (int direction = 0; direction < 4; ++direction)
            if (const unsigned weight = weights.values[direction]; weight != NO_EDGE)
                visit(compute_bucket(weight, index >> zero_shift), 4 * index + direction);
    });
}

template <class GetWeights>
static __device__ void count_block_edges(const Image& image, GetWeights get_weights, int* counts) {
    for (int bucket = threadIdx.x; bucket < BUCKETS; bucket += THREADS) counts[bucket] = 0;
    __syncthreads();
    visit_block_edges(image, get_weights, [&](int bucket, int) { atomicAdd(counts + bucket, 1); });
    __syncthreads();
}

// Fills `weights`, and adds to each image's BUCKETS `bucket_sizes`, which start as zeros.
KERNEL compute_edge_weights(const Image* images, const float* __restrict__ colors,
                            PixelWeights* __restrict__ weights, int* bucket_sizes) {
    __shared__ int counts[BUCKETS];
    const Image image = images[blockIdx.y];
    if (is_block_idle(image)) return;
    colors += 3 * image.offset;
    auto compute_weights = [&](int index) {
        const Pixel pixel = locate_pixel(image, index);
        PixelWeights result;
        for (int direction = 0; direction < 4; ++direction) {
            const int dx = direction != DOWN, dy = direction == UP_RIGHT ? -1 : direction != RIGHT;
            const bool exists = pixel.has_neighbor(dx, dy);
            const int neighbor = exists ? index + dy * pixel.width + dx : index;
            const float weight =
                compute_edge_weight(colors + index, colors + neighbor, image.count_pixels());
            result.values[direction] = exists ? __float_as_uint(weight) : NO_EDGE;
        }
        return weights[pixel.offset] = result;
    };
    count_block_edges(image, compute_weights, counts);
    for (int bucket = threadIdx.x; bucket < BUCKETS; bucket += THREADS)
        if (counts[bucket]) atomicAdd(bucket_sizes + blockIdx.y * BUCKETS + bucket, counts[bucket]);
}

// One block for each image. Replaces the bucket sizes with their exclusive prefix sum, copies that
// to the image's BUCKETS + 1 `bucket_starts`, and raises `max_bucket_size`.
KERNEL scan_buckets(int* bucket_sizes, int* bucket_starts, int* max_bucket_size) {
    constexpr int CHUNK_SIZE = BUCKETS / THREADS;
    __shared__ int chunk_sums[THREADS];
    int* sizes = bucket_sizes + blockIdx.y * BUCKETS + threadIdx.x * CHUNK_SIZE;
    int* starts = bucket_starts + blockIdx.y * (BUCKETS + 1) + threadIdx.x * CHUNK_SIZE;
    int sum = 0, max_size = 0;
    for (int i = 0; i < CHUNK_SIZE; ++i) sum += sizes[i], max_size = max(max_size, sizes[i]);
    chunk_sums[threadIdx.x] = sum;
    atomicMax(max_bucket_size, max_size);
    __syncthreads();

    int start = 0;
    for (unsigned chunk = 0; chunk < threadIdx.x; ++chunk) start += chunk_sums[chunk];
    for (int i = 0; i < CHUNK_SIZE; ++i) {
        const int size = sizes[i];
        sizes[i] = starts[i] = start;
        start += size;
    }
    if (threadIdx.x == THREADS - 1) starts[CHUNK_SIZE] = start;
}

// Writes each edge's ID into its bucket, in an unspecified order. `cursors` start as bucket starts.
KERNEL scatter_edges(const Image* images, const PixelWeights* __restrict__ weights, int* cursors,
                     int* __restrict__ edge_ids) {
    __shared__ int positions[BUCKETS];
    const Image image = images[blockIdx.y];
    if (is_block_idle(image)) return;
    auto load_weights = [&](int index) { return weights[image.offset + index]; };
    count_block_edges(image, load_weights, positions);
#pragma unroll 8
    for (int bucket = threadIdx.x; bucket < BUCKETS; bucket += THREADS)
        if (const int count = positions[bucket])
            positions[bucket] = atomicAdd(cursors + blockIdx.y * BUCKETS + bucket, count);
    __syncthreads();
    edge_ids += 4 * image.offset;
    visit_block_edges(image, load_weights,
                      [&](int bucket, int id) { edge_ids[atomicAdd(positions + bucket, 1)] = id; });
}
