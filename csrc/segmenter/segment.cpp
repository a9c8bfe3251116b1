#include "segment.h"

#include "merger.h"
#include "stitcher.h"
#include "threads.h"

namespace colorsal {
namespace {

// A large image is merged per tile, as far as each tile's data determines, and then stitched.
// A tile fits in a core's cache, and tiles are processed in parallel.
class Tiling {
  public:
    // The margin contains the neighbors of the interior pixels, and their blur windows.
    Tiling(const Image& image, int radius, TilingOptions options)
        : width_(image.width), height_(image.height), margin_(radius + 1) {
        const size_t side = std::max(options.tile_side, 6 * margin_), area = side * side;
        if (width_ * height_ <= MIN_TILE_COUNT * area) return;
        column_count_ = divide_ceil(width_, std::max(side, area / height_));
        row_count_ = divide_ceil(height_, std::max(side, area / width_));
        // A multiple of the thread count leaves no thread idle during the last tiles.
        size_t& count = column_count_ > row_count_ ? column_count_ : row_count_;
        for (const size_t limit = 2 * count; size() % options.thread_count && count < limit;)
            ++count;
    }

    size_t size() const { return column_count_ * row_count_; }

    Box get_interior_box(size_t tile) const {
        const size_t column = tile % column_count_, row = tile / column_count_;
        return {width_ * column / column_count_, height_ * row / row_count_,
                width_ * (column + 1) / column_count_, height_ * (row + 1) / row_count_};
    }

    Box get_padded_box(size_t tile) const {
        const Box box = get_interior_box(tile);
        return {box.left - std::min(box.left, margin_), box.top - std::min(box.top, margin_),
                std::min(box.right + margin_, width_), std::min(box.bottom + margin_, height_)};
    }

  private:
    const size_t width_, height_, margin_;
    size_t column_count_ = 1, row_count_ = 1;
};

// The cluster index of each pixel of a tile. Margin pixels have negative values that differ from
// those of all their neighbors.
class ClusterImage {
  public:
    ClusterImage(Arena& arena, Box interior, size_t height, size_t stride)
        : stride_(stride),
          first_row_(arena.allocate_array<int32_t>((height + 3) * stride) + stride) {
        auto fill_margin = [&](ptrdiff_t y, size_t left, size_t right) {
            for (size_t x = left; x < right; ++x) (*this)[y][x] = ~int32_t((y & 1) * 2 + x % 2);
        };
        for (ptrdiff_t y = -1; y <= ptrdiff_t(height) + 1; ++y) {
            fill_margin(y, 0, interior.has_row(y) ? interior.left : stride);
            fill_margin(y, interior.right, stride);
        }
    }

    int32_t* operator[](ptrdiff_t y) const { return first_row_ + y * stride_; }

  private:
    const ptrdiff_t stride_;
    int32_t* const first_row_;
};

// The state of one tile, or of a whole small image, after the first pass.
struct MergedTile {
    MergedTile(const Image& image, Box interior, const ColorSettings& color_settings, float k,
               Arena& arena)
        : forest(arena, image.width, image.height, interior, k),
          buckets(arena),
          graph(image, color_settings, arena, forest),
          merger(arena, forest, buckets, graph.get_pruned_edges()) {
        graph.build_edges(buckets);
        merger.merge_by_threshold();
    }

    Forest forest;
    EdgeBuckets buckets;
    Graph graph;
    Merger merger;
};

// Adds the clusters of `tile` to `stitcher` and `labels`, and its internal links to `queue`.
// Returns its links to other tiles, in which `second` is a pixel index.
std::vector<Link> export_tile(MergedTile& tile, Box padded_box, Plane<int32_t> labels, Arena& arena,
                              Stitcher& stitcher, BucketQueue<Link>& queue) {
    const Box interior = tile.forest.interior;
    const size_t stride = tile.graph.get_label_stride();
    const ClusterImage clusters(arena, interior, padded_box.get_height(), stride);
    Component* const roots = arena.allocate_array<Component>(tile.forest.pixel_count);
    const uint32_t first_cluster = stitcher.add_clusters(
        {roots, size_t(tile.forest.assign_labels(clusters[0], stride, roots))});

    std::vector<Link> external_links;
    Link* const links = arena.allocate_array<Link>(4 * stride);
    int offsets[4];
    for (int direction = 0; direction < 4; ++direction)
        offsets[direction] = get_neighbor_offset(direction, int(stride));
    for (size_t y = 0; y < interior.bottom; ++y) {
        const int32_t* const row = clusters[y];
        const Graph::Edges edges = tile.graph.find_boundary_edges(int(y), row);
        if (y < interior.top) continue;
        const uint32_t row_offset = uint32_t((padded_box.top + y) * labels.width + padded_box.left);
        int32_t* const label_row = labels.values + row_offset;
        for (size_t x = interior.left; x < interior.right; ++x)
            label_row[x] = row[x] + first_cluster;
        size_t count = 0;
        for (size_t i = 0; i < edges.count; ++i) {
            const uint32_t id = edges.ids[i], x = id / 4, direction = id % 4;
            const Edge edge = pack_edge(edges.weight_bits[i], 4 * row_offset + id);
            const int32_t neighbor = (row + x)[offsets[direction]];
            if (neighbor >= 0) [[likely]]
                links[count++] = {edge, first_cluster + row[x], first_cluster + neighbor};
            else
                external_links.push_back(
                    {edge, first_cluster + row[x],
                     row_offset + x + get_neighbor_offset(direction, int(labels.width))});
        }
        queue.push_items(count, [=](size_t i) { return links[i]; });
    }
    return external_links;
}

}  // namespace

int32_t segment_image(const Image& image, const ColorSettings& color_settings,
                      MergeSettings settings, TilingOptions tiling_options, int32_t* labels) {
    const Tiling tiling(image, color_settings.radius, tiling_options);
    Arena arena;
    if (tiling.size() == 1) {
        MergedTile tile(image, tiling.get_interior_box(0), color_settings, settings.k, arena);
        tile.merger.merge_small_components(settings.min_size);
        return tile.forest.assign_labels(labels, image.width, nullptr);
    }

    const size_t thread_count = std::min(tiling_options.thread_count, tiling.size());
    Stitcher stitcher(arena, image.width * image.height, settings.k);
    std::vector<Arena> scratch_arenas(thread_count);
    std::vector<BucketQueue<Link>> queues;
    while (queues.size() < thread_count) queues.emplace_back(arena);
    std::vector<std::vector<Link>> external_links(tiling.size());
    parallel_for(tiling.size(), thread_count, [&](size_t index, size_t thread) {
        Arena& scratch = scratch_arenas[thread];
        scratch.clear();
        const Box box = tiling.get_padded_box(index);
        MergedTile tile(image.crop_view(box), tiling.get_interior_box(index).translate_into(box),
                        color_settings, settings.k, scratch);
        external_links[index] = export_tile(tile, box, {labels, image.width, image.height}, scratch,
                                            stitcher, queues[thread]);
    });
    for (const std::vector<Link>& links : external_links)
        for (const Link link : links)
            queues[0].push_item({link.edge, link.first, uint32_t(labels[link.second])});
    stitcher.merge_clusters(queues, settings.min_size);
    return stitcher.assign_labels({labels, image.width * image.height});
}

}  // namespace colorsal
