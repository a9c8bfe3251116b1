// Felzenszwalb and Huttenlocher's two passes over the edges.
#pragma once

#include <queue>

#include "graph.h"

namespace colorsal {

// Restores the pruned edges that a rejection makes necessary.
class EdgeRestorer {
  public:
    // A pixel's edge is in at most four triangles.
    static constexpr size_t MAX_RESTORED_EDGES = 4 * BATCH_SIZE;

    EdgeRestorer(const Forest& forest, PrunedEdges pruned);

    // Finds the pruned edges that are recorded at the closed endpoints of `rejected` and may join
    // two open components. Each edge is found once. Returns their count, at most
    // MAX_RESTORED_EDGES.
    size_t restore_edges(const EdgeBatch& rejected, uint32_t* weight_bits, uint32_t* ids) const;

  private:
    const Forest& forest_;
    const PrunedEdges pruned_;
    uint32_t opposite_edge_offsets_[12];  // per triangle: opposite edge id - 4 * apex
};

class Merger {
  public:
    Merger(Arena& arena, Forest& forest, EdgeBuckets& buckets, PrunedEdges pruned)
        : forest_(forest),
          buckets_(buckets),
          edge_restorer_(forest, pruned),
          sorter_(arena),
          boundary_edges_(arena.allocate_array<Endpoints>(size_t(4) * forest.pixel_count)) {
        pending_edges_.push(SENTINEL_EDGE);
    }

    // Joins components along the edges in the buckets, in ascending order of weight.
    void merge_by_threshold();

    // Joins each component below `min_size` to a neighbor across its minimum-weight edge.
    void merge_small_components(int32_t min_size) {
        join_small_components(forest_, {boundary_edges_, boundary_edge_count_}, min_size);
    }

  private:
    static constexpr Edge SENTINEL_EDGE = ~Edge(0);

    void merge_bucket(std::span<Edge> edges);
    void partition_margin_edges(std::span<Edge> edges) const;
    void find_endpoint_roots();
    void join_open_components();
    void merge_edge(Edge edge);
    void merge_pending_edges(Edge upper_bound);
    void reject_edges(const EdgeBatch& batch);

    const SegmenterKernels& kernels_ = get_segmenter_kernels();
    Forest& forest_;
    EdgeBuckets& buckets_;
    const EdgeRestorer edge_restorer_;
    BucketSorter<Edge> sorter_;
    uint32_t bucket_index_ = 0;
    EdgeBatch batch_ = {}, open_edges_ = {}, rejected_edges_ = {};

    // Min-heap of the current bucket's restored edges, terminated by SENTINEL_EDGE.
    std::priority_queue<Edge, std::vector<Edge>, std::greater<Edge>> pending_edges_;

    // Only rejected edges connect different components, so they are the whole input of
    // merge_small_components.
    std::vector<Link> bucket_rejections_;
    Endpoints* const boundary_edges_;
    size_t boundary_edge_count_ = 0;
};

}  // namespace colorsal
