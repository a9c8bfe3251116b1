// The union-find forest.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "arena.h"
#include "image.h"
#include "kernels.h"

namespace colorsal {

inline float decode_weight(uint32_t bits) { return std::bit_cast<float>(bits); }

struct Component {
    int32_t size;
    float threshold;  // the maximum edge weight that it accepts
};

inline Component join_components(Component first, Component second, float weight, float k) {
    const int32_t size = first.size + second.size;
    return {size, weight + k / float(size)};
}

inline uint32_t find_root(uint32_t* parents, uint32_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
}

struct Endpoints {
    uint32_t first, second;
};

// The second pass over sorted `edges`: joins two components if either is below `min_size`.
// `forest` is a Forest or a ClusterForest, copied so that no store can alias its fields.
template <class UnionFind>
void join_small_components(const UnionFind forest, std::span<Endpoints> edges, int32_t min_size) {
    auto is_joinable = [&](uint32_t first, uint32_t second) {
        return (first != second) & (std::min(forest.get_component(first).size,
                                             forest.get_component(second).size) < min_size);
    };
    for (size_t start = 0; start < edges.size(); start += BATCH_SIZE) {
        // An ancestor is never larger than its root, so this filter has no false negatives.
        Endpoints candidates[BATCH_SIZE];
        size_t count = 0;
        for (const Endpoints edge :
             edges.subspan(start, std::min(BATCH_SIZE, edges.size() - start))) {
            candidates[count] = edge;
            count +=
                is_joinable(forest.find_ancestor(edge.first), forest.find_ancestor(edge.second));
        }
        for (const Endpoints edge : std::span(candidates, count)) {
            const uint32_t first = forest.parents[edge.first] = forest.get_root(edge.first);
            const uint32_t second = forest.parents[edge.second] = forest.get_root(edge.second);
            if (is_joinable(first, second))
                forest.join_roots(std::max(first, second), std::min(first, second), 0);
        }
    }
}

// Node indices are ordered: pixels, then open, frozen and closed components. A closed component has
// rejected an edge, and so rejects every later one. A frozen component has accepted an edge to the
// margin of a tile or to another frozen component, so its remaining merges are deferred to the
// Stitcher.
//
// A parent has a higher index than its child and is never a pixel. So a root's index encodes its
// state, and a find accesses only a small part of `parents` after its first step.
class Forest {
  public:
    // Pixels outside of `interior` are the margin, which is one frozen component from the start.
    Forest(Arena& arena, size_t width, size_t height, Box interior, float k);

    // A row must be added before any pair that contains one of its pixels.
    void add_row(uint32_t y);
    void add_pairs(const uint32_t* weight_bits, const uint32_t* ids, size_t count);

    uint32_t get_target_pixel(uint32_t id) const { return id / 4 + direction_offsets_[id % 4]; }
    bool is_pixel(uint32_t node) const { return node < pixel_count; }
    bool is_open(uint32_t node) const { return node - pixel_count < first_frozen - pixel_count; }
    bool is_frozen(uint32_t node) const { return node >= first_frozen && !is_closed(node); }
    bool is_closed(uint32_t node) const { return node >= first_closed; }

    bool has_margin() const { return interior.get_width() * interior.get_height() < pixel_count; }
    bool is_in_margin(uint32_t pixel) const { return parents[pixel] == first_frozen; }

    // All singleton pixels share the first entry.
    Component& get_component(uint32_t node) const {
        return components[std::max(int32_t(node + 1 - pixel_count), 0)];
    }

    // A branch-free approximation of get_root: returns the ancestor three levels up.
    uint32_t find_ancestor(uint32_t node) const { return parents[parents[parents[node]]]; }

    uint32_t get_root(uint32_t node) const { return find_root(parents, node); }

    // `high` is the root of a component, and `low` is a root with a lower index.
    void join_roots(uint32_t high, uint32_t low, float weight) const {
        parents[low] = high;
        get_component(high) = join_components(get_component(high), get_component(low), weight, k);
    }

    // These attach a root to a new open, frozen or closed node, and return that node.
    uint32_t open_pixel(uint32_t pixel) { return attach_to_new_node(pixel, next_open_++, k); }
    uint32_t freeze_root(uint32_t root) {
        return attach_to_new_node(root, next_frozen_++, get_component(root).threshold);
    }
    uint32_t close_root(uint32_t root) { return attach_to_new_node(root, next_closed_++, -1); }

    // Labels the components of the interior pixels in order of first appearance, with rows `stride`
    // apart, and returns their count. Copies each component to `root_components`, unless that is
    // null.
    int32_t assign_labels(int32_t* labels, size_t stride, Component* root_components) const;

    const Box interior;
    const uint32_t width, pixel_count, first_frozen, first_closed;
    const float k;
    uint32_t* const parents;
    Component* const components;

  private:
    uint32_t attach_to_new_node(uint32_t root, uint32_t node, float threshold) {
        get_component(node) = {get_component(root).size, threshold};
        return parents[root] = parents[node] = node;
    }

    uint32_t direction_offsets_[4];
    uint32_t next_open_, next_frozen_, next_closed_;
};

}  // namespace colorsal
