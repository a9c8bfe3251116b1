// Completes the segmentation of a large image from the clusters of its tiles and the links between
// them.
#pragma once

#include <atomic>

#include "edge_buckets.h"
#include "forest.h"

namespace colorsal {

// A union-find forest of clusters, with union by size.
struct ClusterForest {
    uint32_t* parents;
    Component* components;
    float k;

    Component& get_component(uint32_t node) const { return components[node]; }
    uint32_t find_ancestor(uint32_t node) const { return parents[parents[node]]; }
    uint32_t get_root(uint32_t node) const { return find_root(parents, node); }

    void join_roots(uint32_t first, uint32_t second, float weight) const {
        const uint32_t root = components[first].size > components[second].size ? first : second;
        components[root] = join_components(components[first], components[second], weight, k);
        parents[first] = parents[second] = root;
    }
};

class Stitcher {
  public:
    Stitcher(Arena& arena, size_t pixel_count, float k);

    // Returns the index of the first cluster. Thread-safe.
    uint32_t add_clusters(std::span<Component> clusters);

    // Runs the two passes of Merger, with one thread per queue. Overwrites the links.
    void merge_clusters(std::span<BucketQueue<Link>> queues, int32_t min_size);

    // Replaces clusters with regions, numbered by first appearance, and returns their count.
    int32_t assign_labels(std::span<int32_t> labels);

  private:
    Arena& arena_;
    const ClusterForest forest_;
    std::atomic<uint32_t> cluster_count_{0};
};

}  // namespace colorsal
