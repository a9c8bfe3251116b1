// Builds the pruned pixel graph of an image.
#pragma once

#include <cmath>

#include "edge_buckets.h"
#include "forest.h"

namespace colorsal {

struct ColorSettings {
    const int16_t* lab_table;  // if null, float channels are used without conversion
    const float* scales;       // factors for L, a and b
    const float* taps;         // the center tap, followed by `radius` taps of one side
    int radius;
};

// The data needed to restore a pruned edge.
struct PrunedEdges {
    const float* colors;      // blurred Lab: each row of the image is three planes
    Apexes* recorded_apexes;  // per pixel, see get_recorded_triangles
};

// `rgb` and `lab` are interleaved triples.
void convert_to_lab(const float* rgb, size_t count, const int16_t* table, const float* scales,
                    float* lab);

// The most recent rows of one pipeline stage. Reads outside the image return `padding_value`.
template <class T>
class RowRingBuffer {
  public:
    RowRingBuffer(Arena& arena, int row_count, size_t length, int height, T padding_value = 0)
        : row_count_(std::min(row_count, height)),
          stride_(round_up_to_padding(length) + PADDING),
          height_(height),
          values_(arena.allocate_filled<T>((row_count_ + 1) * stride_ + PADDING, padding_value) +
                  PADDING) {}

    T* operator[](int y) const {
        return values_ + (y < 0 || y >= height_ ? row_count_ : y % row_count_) * stride_;
    }

  private:
    uint32_t row_count_;
    size_t stride_;
    int height_;
    T* values_;
};

// A row pipeline: each stage lags the previous one by one or two rows, so that its input is still
// in cache.
class Graph {
  public:
    struct Edges {
        const uint32_t *weight_bits, *ids;
        size_t count;
    };

    Graph(const Image& image, const ColorSettings& settings, Arena& arena, Forest& forest)
        : image_(image), settings_(settings), arena_(arena), forest_(forest) {}

    // Adds the pixels and pairs to the forest, and the edges that survive pruning to `buckets`.
    void build_edges(EdgeBuckets& buckets);
    PrunedEdges get_pruned_edges() const { return {colors_, recorded_apexes_}; }

    // For a tile: returns the edges of row y that may be the minimum between their two clusters,
    // with ids relative to the row. Rows of `clusters` are get_label_stride() apart. Must be called
    // for y = 0, 1, ... in order.
    Edges find_boundary_edges(int y, const int32_t* clusters);
    size_t get_label_stride() const { return shape_.stride; }

  private:
    float* get_color_row(int y) const { return colors_ + 3 * width_ * y; }
    void convert_row(int y);
    void blur_horizontal(int y);
    void blur_vertical(int y);
    void compute_weights(int y);
    void find_nearest_neighbors(int y);
    void emit_edges(int y, EdgeBuckets& buckets);

    const SegmenterKernels& kernels_ = get_segmenter_kernels();
    const Image image_;
    const ColorSettings& settings_;
    Arena& arena_;
    Forest& forest_;
    const size_t width_ = image_.width, blur_padding_ = round_up_to_padding(settings_.radius);
    const int height_ = int(image_.height);
    const RowShape shape_{width_, round_up_to_padding(width_) + PADDING};
    const RowShape lab_shape_{
        width_, round_up_to_padding(width_) + round_up_to_padding(2 * settings_.radius)};
    int16_t* const lab_coordinates_ = arena_.allocate_filled<int16_t>(3 * shape_.stride, 0);
    float* const lab_ =
        arena_.allocate_array<float>(3 * lab_shape_.stride + blur_padding_) + blur_padding_;
    std::vector<const float*> window_ = std::vector<const float*>(2 * settings_.radius + 1);
    const RowRingBuffer<float> blurred_rows_{arena_, 2 * settings_.radius + 1, 3 * width_, height_},
        weights_{arena_, 4, 4 * shape_.stride, height_, INFINITY};
    // A tile retains all rows of apexes for find_boundary_edges.
    const RowRingBuffer<Apexes> apexes_{arena_, forest_.has_margin() ? height_ : 3, width_,
                                        height_ - 1},
        witnesses_{arena_, 2, width_, height_ - 1}, unique_apexes_{arena_, 2, width_, height_},
        nearest_neighbors_{arena_, 3, width_, height_};
    Apexes* const paired_directions_ = arena_.allocate_array<Apexes>(shape_.stride);
    Apexes* const kept_directions_ = arena_.allocate_array<Apexes>(shape_.stride);
    uint32_t* const weight_bits_ = arena_.allocate_array<uint32_t>(4 * shape_.stride);
    uint32_t* const ids_ = arena_.allocate_array<uint32_t>(4 * shape_.stride);
    Apexes* const recorded_apexes_ = arena_.allocate_array<Apexes>(width_ * height_);
    float* const colors_ = arena_.allocate_array<float>(3 * width_ * height_);
};

}  // namespace colorsal
