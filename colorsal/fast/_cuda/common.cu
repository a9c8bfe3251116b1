// Types and functions that all kernels share. The .cu files are compiled as one source, after
// pixel_math.h and with the constants of source.py as macros.
//
// A launch covers a group of images, and blockIdx.y is the image index. Sums that threads
// accumulate in an unspecified order are integers, so results are deterministic.

using namespace colorsal;

typedef long long Int;
typedef unsigned long long Sum;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define MERGE_KERNEL extern "C" __global__ void __launch_bounds__(MERGE_THREADS, MERGE_BLOCKS)

static_assert(THREADS == MAX_COLORS, "kernels assign one thread to each palette color");

// One row of the table that pixels.py builds.
struct Image {
    const void* rgb;
    Int is_float;
    Int offset;  // of its first pixel in the group's per-pixel arrays
    Int width, height;
    Int border_width, border_height;  // of the masked strips
    Int drop_budget;                  // pixels whose colors may be dropped from the palette

    __device__ int count_pixels() const { return int(width * height); }

    __device__ bool is_border_column(int x) const {
        return x < int(border_width) || x >= int(width - border_width);
    }

    __device__ bool is_border_row(int y) const {
        return y < int(border_height) || y >= int(height - border_height);
    }
};

struct Pixel {
    int index, x, y, width, height;
    Int offset;  // in the group's per-pixel arrays

    __device__ bool has_neighbor(int dx, int dy) const {
        return x + dx >= 0 && x + dx < width && y + dy >= 0 && y + dy < height;
    }

    __device__ bool is_inside() const { return y < height; }
};

// `index` may be past the end of the image.
static __device__ Pixel locate_pixel(const Image& image, int index) {
    const int width = int(image.width);
    return {index, index % width, index / width, width, int(image.height), image.offset + index};
}

// Returns the first of the `run_length` consecutive pixels that this thread processes.
static __device__ Pixel locate_thread_pixel(const Image& image, int run_length = 1) {
    return locate_pixel(image, (blockIdx.x * THREADS + threadIdx.x) * run_length);
}

// A block covers THREADS * RUN_LENGTH consecutive pixels. Calls `visit(index)` on this thread's
// part of them, interleaved so that memory accesses coalesce.
template <class Visit>
static __device__ void visit_block_pixels(const Image& image, Visit visit) {
    const int start = blockIdx.x * THREADS * RUN_LENGTH;
    const int end = min(start + THREADS * RUN_LENGTH, image.count_pixels());
#pragma unroll 4
    for (int index = start + threadIdx.x; index < end; index += THREADS) visit(index);
}

static __device__ bool is_block_idle(const Image& image) {
    return int(blockIdx.x) * THREADS * RUN_LENGTH >= image.count_pixels();
}

// Combines one value from each thread of the block in a fixed order. All threads get the result.
template <class T, class Combine>
static __device__ T reduce_block(T value, Combine combine) {
    __shared__ T values[THREADS];
    values[threadIdx.x] = value;
    __syncthreads();
    for (unsigned half = THREADS / 2; half; half /= 2) {
        if (threadIdx.x < half)
            values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
        __syncthreads();
    }
    value = values[0];
    __syncthreads();
    return value;
}

template <class T>
static __device__ T normalize_value(T value, T low, T high) {
    return high - low > MIN_RELATIVE_RANGE * high ? (value - low) / (high - low) : 0;
}

// Normalizes scores to 0..1. Each thread accesses only the indices threadIdx.x modulo THREADS.
static __device__ void normalize_in_block(double* scores, int count) {
    double low = 1e300, high = -1e300;
    for (int i = threadIdx.x; i < count; i += THREADS) {
        low = fmin(low, scores[i]);
        high = fmax(high, scores[i]);
    }
    low = reduce_block(low, [](double a, double b) { return fmin(a, b); });
    high = reduce_block(high, [](double a, double b) { return fmax(a, b); });
    for (int i = threadIdx.x; i < count; i += THREADS)
        scores[i] = normalize_value(scores[i], low, high);
}
