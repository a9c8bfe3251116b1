#include "graph.h"

namespace colorsal {

void Graph::build_edges(EdgeBuckets& buckets) {
    auto is_in_range = [](int y, int row_count) { return y >= 0 && y < row_count; };
    for (int y = -settings_.radius; y < height_ + 2; ++y) {
        if (is_in_range(y + settings_.radius, height_)) blur_horizontal(y + settings_.radius);
        if (is_in_range(y, height_)) {
            blur_vertical(y);
            compute_weights(y);
        }
        if (is_in_range(y - 1, height_ - 1))
            kernels_.compute_apexes(shape_, weights_[y - 1], weights_[y], apexes_[y - 1]);
        if (is_in_range(y - 1, height_)) find_nearest_neighbors(y - 1);
        if (is_in_range(y - 2, height_ - 1))
            kernels_.find_witness_apexes(shape_, apexes_[y - 3], apexes_[y - 2], apexes_[y - 1],
                                         witnesses_[y - 2]);
        if (is_in_range(y - 2, height_)) emit_edges(y - 2, buckets);
    }
}

void Graph::convert_row(int y) {
    const size_t count = 3 * width_;
    if (!settings_.lab_table) {
        const float* row = reinterpret_cast<const float*>(image_.get_pixel_address(0, y));
        for (size_t i = 0; i < count; ++i) lab_[i % 3 * lab_shape_.stride + i / 3] = row[i];
        return;
    }
    if (y + 1 < height_) {  // the input is usually not in cache
        for (size_t offset = 0; offset < width_ * image_.get_pixel_size(); offset += 64)
            __builtin_prefetch(image_.get_pixel_address(0, y + 1) + offset);
    }
    const auto quantize_values =
        image_.is_float ? kernels_.quantize_floats : kernels_.quantize_bytes;
    quantize_values(image_.get_pixel_address(0, y), count, lab_coordinates_);
    kernels_.compute_lab(lab_shape_, lab_coordinates_, settings_.lab_table, settings_.scales, lab_);
}

void Graph::blur_horizontal(int y) {
    convert_row(y);
    const int radius = settings_.radius;
    for (size_t channel = 0; channel < 3; ++channel) {
        float* plane = lab_ + channel * lab_shape_.stride;
        std::fill_n(plane - radius, radius, plane[0]);
        std::fill_n(plane + width_, radius, plane[width_ - 1]);
        kernels_.blur_horizontal(width_, plane, settings_.taps, radius,
                                 blurred_rows_[y] + channel * width_);
    }
}

void Graph::blur_vertical(int y) {
    const int radius = settings_.radius;
    for (int i = -radius; i <= radius; ++i)
        window_[radius + i] = blurred_rows_[std::clamp(y + i, 0, height_ - 1)];
    kernels_.blur_vertical(3 * width_, &window_[radius], settings_.taps, radius, get_color_row(y));
}

// Computes the weights of the edges within row y, and between it and the row above.
void Graph::compute_weights(int y) {
    auto compute_row = [&](int row, Direction direction, const float* target_colors) {
        kernels_.compute_weights(width_ - (direction != DOWN), width_, get_color_row(row),
                                 target_colors, weights_[row] + direction * shape_.stride);
    };
    compute_row(y, RIGHT, get_color_row(y) + 1);
    if (y > 0) {
        compute_row(y - 1, DOWN, get_color_row(y));
        compute_row(y - 1, DOWN_RIGHT, get_color_row(y) + 1);
        compute_row(y, UP_RIGHT, get_color_row(y - 1) + 1);
    }
    if (y == height_ - 1)
        for (Direction direction : {DOWN, DOWN_RIGHT})
            std::fill_n(weights_[y] + direction * shape_.stride, width_, INFINITY);
}

void Graph::find_nearest_neighbors(int y) {
    Apexes* const row = nearest_neighbors_[y];
    kernels_.find_nearest_neighbors(shape_, weights_[y - 1], weights_[y], weights_[y + 1],
                                    forest_.k, row);
    const Box interior = forest_.interior;  // margin pixels are never paired
    std::fill(row, row + (interior.has_row(y) ? interior.left : width_), 0);
    std::fill(row + interior.right, row + width_, 0);
    forest_.add_row(y);
}

void Graph::emit_edges(int y, EdgeBuckets& buckets) {
    kernels_.find_pairs(shape_, nearest_neighbors_[y - 1], nearest_neighbors_[y],
                        nearest_neighbors_[y + 1], paired_directions_);
    kernels_.prune_edges(shape_, witnesses_[y - 1], witnesses_[y], paired_directions_,
                         get_row_directions(y, height_), kept_directions_, unique_apexes_[y]);
    kernels_.record_apexes(width_, unique_apexes_[y - 1], unique_apexes_[y], nearest_neighbors_[y],
                           recorded_apexes_ + y * width_);
    auto collect_edges = [&](SegmenterKernels::CollectEdges* kernel, const Apexes* directions) {
        return kernel(shape_, weights_[y], directions, y * width_, weight_bits_, ids_);
    };
    forest_.add_pairs(weight_bits_, ids_,
                      collect_edges(kernels_.collect_pair_edges, paired_directions_));
    buckets.push_items(collect_edges(kernels_.collect_edges, kept_directions_),
                       [weight_bits = weight_bits_, ids = ids_](size_t i) {
                           return pack_edge(weight_bits[i], ids[i]);
                       });
}

Graph::Edges Graph::find_boundary_edges(int y, const int32_t* clusters) {
    // Recomputing the weights is faster than retaining them for the whole tile.
    if (y == 0) compute_weights(0);
    if (y + 1 < height_) compute_weights(y + 1);
    kernels_.find_boundary_edges(shape_, clusters, get_label_stride(), apexes_[y - 1], apexes_[y],
                                 get_row_directions(y, height_), kept_directions_);
    return {weight_bits_, ids_,
            kernels_.collect_edges(shape_, weights_[y], kept_directions_, 0, weight_bits_, ids_)};
}

void convert_to_lab(const float* rgb, size_t count, const int16_t* table, const float* scales,
                    float* lab) {
    constexpr size_t CHUNK_SIZE = 8 * PADDING;
    int16_t lab_coordinates[3 * CHUNK_SIZE] = {};
    float planes[3][CHUNK_SIZE];
    const SegmenterKernels& kernels = get_segmenter_kernels();
    for (size_t start = 0; start < count; start += CHUNK_SIZE) {
        const size_t width = std::min(CHUNK_SIZE, count - start);
        kernels.quantize_floats(rgb + 3 * start, 3 * width, lab_coordinates);
        kernels.compute_lab({width, CHUNK_SIZE}, lab_coordinates, table, scales, planes[0]);
        for (size_t x = 0; x < width; ++x)
            for (size_t channel = 0; channel < 3; ++channel) *lab++ = planes[channel][x];
    }
}

}  // namespace colorsal
