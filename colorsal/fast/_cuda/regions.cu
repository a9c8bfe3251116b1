// Region histograms and geometry, and scores of regions.
//
// A group's regions are numbered consecutively: those of image i start at region_offsets[i].
// `counts` and `inner_counts` (without border pixels) have a row of `stride` colors for each.

// Index 0 is along x, and 1 along y.
struct Region {
    Sum area;
    Sum position[2];
    Sum twice_offset[2];  // from the middle of the image
    Sum border_pixels[2];
    // The pixels above the center give the mean absolute deviation without a float sum.
    Sum count_above_center[2], position_above_center[2];

    __device__ double get_center(int axis) const { return double(position[axis]) / double(area); }
};
static_assert(sizeof(Region) == REGION_BYTES, "backend.py allocates REGION_BYTES for each region");

// Calls `visit(pixel, key)` on this thread's RUN_LENGTH pixels, and `end(key)` after each run of
// equal keys.
template <class Key, class Visit, class End>
static __device__ void visit_runs(const Image& image, Key get_key, Visit visit, End end) {
    Pixel pixel = locate_thread_pixel(image, RUN_LENGTH);
    const int count = min(RUN_LENGTH, image.count_pixels() - pixel.index);
    if (count <= 0) return;
    Int run_key = get_key(pixel);
    for (int i = 0; i < count; ++i, ++pixel.offset) {
        const Int key = get_key(pixel);
        if (key != run_key) end(run_key);
        run_key = key;
        visit(pixel, key);
        if (++pixel.x == pixel.width) pixel.x = 0, ++pixel.y;
    }
    end(run_key);
}

static __device__ void flush_sum(Sum& from, Sum& to) {
    if (from) atomicAdd(&to, from);
    from = 0;
}

KERNEL count_colors(const Image* images, const Int* region_offsets, const int* labels,
                    const unsigned short* bins, const Palette* palettes, Int stride, int* counts,
                    int* inner_counts) {
    const Image image = images[blockIdx.y];
    const unsigned char* color_of_bin = palettes[blockIdx.y].color_of_bin;
    const Int first = region_offsets[blockIdx.y];
    int total = 0, inner = 0;
    visit_runs(
        image,
        [&](const Pixel& pixel) {
            return (first + labels[pixel.offset]) * stride + color_of_bin[bins[pixel.offset]];
        },
        [&](const Pixel& pixel, Int) {
            ++total;
            inner += !image.is_border_column(pixel.x) && !image.is_border_row(pixel.y);
        },
        [&](Int cell) {
            atomicAdd(&counts[cell], total);
            atomicAdd(&inner_counts[cell], inner);
            total = inner = 0;
        });
}

KERNEL locate_regions(const Image* images, const Int* region_offsets, const int* labels,
                      Region* regions) {
    const Image image = images[blockIdx.y];
    regions += region_offsets[blockIdx.y];
    Region partial = {};
    visit_runs(
        image, [&](const Pixel& pixel) { return Int(labels[pixel.offset]); },
        [&](const Pixel& pixel, Int) {
            ++partial.area;
            partial.position[0] += pixel.x;
            partial.position[1] += pixel.y;
            partial.twice_offset[0] += abs(2 * pixel.x - pixel.width);
            partial.twice_offset[1] += abs(2 * pixel.y - pixel.height);
            partial.border_pixels[0] += image.is_border_column(pixel.x);
            partial.border_pixels[1] += image.is_border_row(pixel.y);
        },
        [&](Int label) {
            flush_sum(partial.area, regions[label].area);
            for (int axis = 0; axis < 2; ++axis) {
                flush_sum(partial.position[axis], regions[label].position[axis]);
                flush_sum(partial.twice_offset[axis], regions[label].twice_offset[axis]);
                flush_sum(partial.border_pixels[axis], regions[label].border_pixels[axis]);
            }
        });
}

KERNEL measure_region_spread(const Image* images, const Int* region_offsets, const int* labels,
                             Region* regions) {
    regions += region_offsets[blockIdx.y];
    Region partial = {};
    visit_runs(
        images[blockIdx.y], [&](const Pixel& pixel) { return Int(labels[pixel.offset]); },
        [&](const Pixel& pixel, Int label) {
            for (int axis = 0; axis < 2; ++axis) {
                const Sum position = axis ? pixel.y : pixel.x;
                if (position * regions[label].area <= regions[label].position[axis]) continue;
                ++partial.count_above_center[axis];
                partial.position_above_center[axis] += position;
            }
        },
        [&](Int label) {
            for (int axis = 0; axis < 2; ++axis) {
                flush_sum(partial.count_above_center[axis],
                          regions[label].count_above_center[axis]);
                flush_sum(partial.position_above_center[axis],
                          regions[label].position_above_center[axis]);
            }
        });
}

static __device__ bool is_masked(const Image& image, const Region& region) {
    auto compute_border_ratio = [&](int axis, Int other_border) {
        const int other = 1 - axis;
        const double excess = double(region.position_above_center[other]) -
                              double(region.count_above_center[other]) * region.get_center(other);
        const double spread = 2 * excess / double(region.area) + 1e-200;
        return double(region.border_pixels[axis]) / (4 * max(int(other_border), 1) * spread);
    };
    return compute_border_ratio(0, image.border_height) +
               compute_border_ratio(1, image.border_width) >
           BORDER_LIMIT;
}

static __device__ int find_image_index(Int region, const Int* region_offsets, Int image_count) {
    int low = 0;
    for (int high = int(image_count); high - low > 1;) {
        const int middle = (low + high) / 2;
        (region_offsets[middle] <= region ? low : high) = middle;
    }
    return low;
}

// One block for each region, and one thread for each color.
KERNEL compute_region_contrast(const Image* images, const Int* region_offsets, Int image_count,
                               const Region* regions, const int* counts, Int stride,
                               const Palette* palettes, const int* color_counts, double sigma_dist,
                               double* scores) {
    __shared__ double spatial_weights[THREADS];
    const int image_index = find_image_index(blockIdx.x, region_offsets, image_count);
    const int color = threadIdx.x, color_count = color_counts[image_index];
    const Image image = images[image_index];
    const Int region_index = blockIdx.x, end = region_offsets[image_index + 1];
    const Region& region = regions[region_index];

    // The other regions' pixels of this color, each times the spatial weight of its region.
    double weighted_count = 0;
    for (Int tile = region_offsets[image_index]; tile < end; tile += THREADS) {
        const Int other = tile + threadIdx.x;
        if (other < end) {
            const double dx =
                (regions[other].get_center(0) - region.get_center(0)) / double(image.width);
            const double dy =
                (regions[other].get_center(1) - region.get_center(1)) / double(image.height);
            spatial_weights[threadIdx.x] =
                other == region_index ? 0.0 : exp(-(dx * dx + dy * dy) / sigma_dist);
        }
        __syncthreads();
        const int tile_size = color < color_count ? min(THREADS, int(end - tile)) : 0;
        for (int i = 0; i < tile_size; ++i)
            weighted_count = fma(spatial_weights[i], double(counts[(tile + i) * stride + color]),
                                 weighted_count);
        __syncthreads();
    }

    double distance_to_region = 0;
    if (color < color_count)
        for (int other = 0; other < color_count; ++other)
            distance_to_region += double(counts[region_index * stride + other]) *
                                  palettes[image_index].distances[other][color];
    const double total =
        reduce_block(weighted_count * distance_to_region, [](double a, double b) { return a + b; });
    if (threadIdx.x == 0) {
        const double area = double(region.area);
        const double x_offset = double(region.twice_offset[0]) / (2 * area * double(image.width));
        const double y_offset = double(region.twice_offset[1]) / (2 * area * double(image.height));
        scores[region_index] =
            total / area * exp(-CENTER_FALLOFF * (x_offset * x_offset + y_offset * y_offset));
    }
}

// Normalizes each image's region scores, then zeroes those of masked regions.
KERNEL normalize_region_scores(const Image* images, const Int* region_offsets,
                               const Region* regions, double* scores) {
    const Int first = region_offsets[blockIdx.y];
    const int count = int(region_offsets[blockIdx.y + 1] - first);
    normalize_in_block(scores + first, count);
    for (int i = threadIdx.x; i < count; i += THREADS)
        if (is_masked(images[blockIdx.y], regions[first + i])) scores[first + i] = 0;
}

KERNEL average_by_color(const Int* region_offsets, const int* inner_counts, Int stride,
                        const Palette* palettes, const int* color_counts, const double* scores,
                        double* means) {
    const int color = threadIdx.x, count = color_counts[blockIdx.y];
    means += blockIdx.y * MAX_COLORS;
    if (color < count) {
        double total = 0;
#pragma unroll 8
        for (Int region = region_offsets[blockIdx.y], end = region_offsets[blockIdx.y + 1];
             region < end; ++region)
            total += inner_counts[region * stride + color] * scores[region];
        means[color] = total / palettes[blockIdx.y].areas[color];
    }
    normalize_in_block(means, count);
}

// One thread for each of the group's regions.
KERNEL average_by_region(const Int* region_offsets, Int image_count, const Region* regions,
                         const int* counts, Int stride, const int* color_counts,
                         const double* scores, double* means) {
    const Int region = Int(blockIdx.x) * THREADS + threadIdx.x;
    if (region >= region_offsets[image_count]) return;
    const int image_index = find_image_index(region, region_offsets, image_count);
    double total = 0;
    for (int color = 0; color < color_counts[image_index]; ++color)
        total += counts[region * stride + color] * scores[image_index * MAX_COLORS + color];
    means[region] = total / double(regions[region].area);
}
