// From the merged forest to regions numbered by first appearance. One thread for each pixel.

// `first_pixels` starts as zeros. For each root it receives the bitwise complement of the lowest
// pixel index in its region.
KERNEL find_first_pixels(const Image* images, const int* __restrict__ parents,
                         unsigned* first_pixels, int* __restrict__ roots) {
    __shared__ int block_roots[THREADS];
    const Image image = images[blockIdx.y];
    const int index = blockIdx.x * THREADS + threadIdx.x;
    const bool is_inside = index < image.count_pixels();
    parents += image.offset;
    int root = index;
    if (is_inside) {
        while (parents[root] != root) root = parents[root];
        roots[image.offset + index] = root;
    }
    block_roots[threadIdx.x] = root;
    __syncthreads();
    // Most pixels follow a pixel of the same region, and skip the atomic.
    if (is_inside && (!threadIdx.x || block_roots[threadIdx.x - 1] != root))
        atomicMax(first_pixels + image.offset + root, ~unsigned(index));
}

KERNEL flag_first_pixels(const Image* images, const unsigned* first_pixels, const int* roots,
                         int* flags) {
    const Image image = images[blockIdx.y];
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= image.count_pixels()) return;
    const int root = roots[image.offset + index];
    flags[image.offset + index] = int(~first_pixels[image.offset + root]) == index;
}

// `flag_sums` is the inclusive prefix sum of the flags, and `labels` holds the roots on entry.
// `region_offsets` starts as zeros: see regions.cu.
KERNEL number_regions(const Image* images, const unsigned* first_pixels, const int* flag_sums,
                      int* labels, Int* region_offsets) {
    const Image image = images[blockIdx.y];
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= image.count_pixels()) return;
    flag_sums += image.offset, labels += image.offset;
    labels[index] = flag_sums[~first_pixels[image.offset + labels[index]]] - flag_sums[0];
    if (index == image.count_pixels() - 1) region_offsets[blockIdx.y + 1] = flag_sums[index];
}
