#include "merger.h"

namespace colorsal {

void Merger::merge_by_threshold() {
    std::vector<std::span<Edge>> runs;
    for (bucket_index_ = 0; bucket_index_ < BUCKET_COUNT; ++bucket_index_, runs.clear()) {
        buckets_.append_runs(bucket_index_, runs);
        if (!runs.empty()) merge_bucket(sorter_.sort_bucket(runs));
    }
}

// The order of ties is arbitrary. Moving margin edges last merges a uniform area fully before it is
// frozen.
void Merger::partition_margin_edges(std::span<Edge> edges) const {
    std::partition(edges.begin(), edges.end(), [&](Edge edge) {
        const uint32_t id = uint32_t(edge);
        return !forest_.is_in_margin(id / 4) && !forest_.is_in_margin(forest_.get_target_pixel(id));
    });
}

// A branch per edge would often be mispredicted, so each batch is first classified by the state
// before it. An edge inside one component, or at a closed one, keeps its class.
void Merger::merge_bucket(std::span<Edge> edges) {
    // Bucket 0 has only zero weights, since the square root of a positive float is larger.
    if (bucket_index_ == 0 && forest_.has_margin()) partition_margin_edges(edges);
    for (size_t start = 0; start < edges.size(); start += BATCH_SIZE) {
        kernels_.unpack_edges(edges.data() + start, std::min(BATCH_SIZE, edges.size() - start),
                              forest_.width, batch_);
        find_endpoint_roots();
        kernels_.classify_edges(batch_, forest_.first_frozen, forest_.first_closed, open_edges_,
                                rejected_edges_);
        reject_edges(rejected_edges_);
        join_open_components();
    }
    merge_pending_edges(SENTINEL_EDGE);
    if (forest_.has_margin()) return bucket_rejections_.clear();  // the Stitcher recomputes them

    // The order of ties does not affect the first pass, but it does affect merge_small_components.
    if (!std::is_sorted(bucket_rejections_.begin(), bucket_rejections_.end()))
        std::sort(bucket_rejections_.begin(), bucket_rejections_.end());
    for (const Link& link : bucket_rejections_)
        boundary_edges_[boundary_edge_count_++] = {link.first, link.second};
    bucket_rejections_.clear();
}

// The first step is a separate loop, so that its cache misses overlap.
void Merger::find_endpoint_roots() {
    const Forest forest = forest_;
    const size_t count = batch_.count;
    uint32_t first[BATCH_SIZE], second[BATCH_SIZE];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
        first[i] = forest.parents[batch_.first[i]];
        second[i] = forest.parents[batch_.second[i]];
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
        const uint32_t first_root = forest.find_ancestor(first[i]);
        const uint32_t second_root = forest.find_ancestor(second[i]);
        forest.parents[first[i]] = batch_.first[i] = first_root;
        forest.parents[second[i]] = batch_.second[i] = second_root;
    }
}

// The fast path of merge_edge, with predictable branches.
void Merger::join_open_components() {
    uint32_t* const parents = forest_.parents;
    Component* const components = forest_.components;
    const size_t pixel_count = forest_.pixel_count, open_count = forest_.first_frozen - pixel_count;
    const float k = forest_.k;
    for (size_t i = 0, count = open_edges_.count; i < count; ++i) {
        // Edges from `end` on must be processed after a pending edge.
        const uint32_t max_bits = uint32_t(pending_edges_.top() >> 32);
        size_t end = count;
        while (end > i && open_edges_.weight_bits[end - 1] > max_bits) --end;
        for (; i < end; ++i) {
            const size_t first = parents[open_edges_.first[i]];
            const size_t second = parents[open_edges_.second[i]];
            if (__builtin_expect(first == second, 0)) continue;
            const size_t high = std::max(first, second), low = first ^ second ^ high;
            if (__builtin_expect(parents[high] != high || parents[low] != low, 0)) break;
            const Component source =
                components[std::max(ptrdiff_t(low + 1 - pixel_count), ptrdiff_t(0))];
            const float weight = decode_weight(open_edges_.weight_bits[i]);
            if (high - pixel_count < open_count) [[likely]] {
                Component& target = components[high + 1 - pixel_count];
                if (__builtin_expect(weight > std::min(target.threshold, source.threshold), 0))
                    break;
                parents[low] = high;
                target = join_components(target, source, weight, k);
            } else if (!forest_.is_frozen(low) || !forest_.is_frozen(high)) {
                if (!forest_.is_frozen(high) || weight > source.threshold) break;
                forest_.freeze_root(low);
            }
        }
        if (i == count) break;
        merge_pending_edges(pack_edge(open_edges_.weight_bits[i], 0));
        merge_edge(pack_edge(open_edges_.weight_bits[i], open_edges_.id[i]));
    }
}

void Merger::merge_edge(Edge edge) {
    const uint32_t bits = uint32_t(edge >> 32), id = uint32_t(edge);
    const uint32_t first = forest_.get_root(id / 4),
                   second = forest_.get_root(forest_.get_target_pixel(id));
    if (first == second) return;
    const float weight = decode_weight(bits);
    auto accepts_edge = [&](uint32_t root) {
        return forest_.is_frozen(root) || weight <= forest_.get_component(root).threshold;
    };
    if (accepts_edge(first) && accepts_edge(second)) {
        const auto [low, high] = std::minmax(first, second);
        if (!forest_.is_frozen(high))
            forest_.join_roots(forest_.is_pixel(high) ? forest_.open_pixel(high) : high, low,
                               weight);
        else if (!forest_.is_frozen(low)) forest_.freeze_root(low);
        return;
    }
    auto close_if_rejecting = [&](uint32_t root) {
        return accepts_edge(root) || forest_.is_closed(root) ? root : forest_.close_root(root);
    };
    rejected_edges_.count = 1;
    rejected_edges_.weight_bits[0] = bits;
    rejected_edges_.id[0] = id;
    rejected_edges_.first[0] = close_if_rejecting(first);
    rejected_edges_.second[0] = close_if_rejecting(second);
    reject_edges(rejected_edges_);

    // The batch's other rejections are already appended. An insertion step keeps the list sorted.
    auto position = bucket_rejections_.rbegin();
    for (; position + 1 != bucket_rejections_.rend() && position[1].edge >> 32 > bits; ++position)
        std::iter_swap(position, position + 1);
}

void Merger::merge_pending_edges(Edge upper_bound) {
    while (pending_edges_.top() < upper_bound) {
        const Edge edge = pending_edges_.top();
        pending_edges_.pop();
        merge_edge(edge);
    }
}

void Merger::reject_edges(const EdgeBatch& batch) {
    if (!batch.count) return;
    const size_t previous_count = bucket_rejections_.size();
    bucket_rejections_.resize(previous_count + batch.count);
    for (size_t i = 0; i < batch.count; ++i)
        bucket_rejections_[previous_count + i] = {pack_edge(batch.weight_bits[i], batch.id[i]),
                                                  batch.first[i], batch.second[i]};

    uint32_t weight_bits[EdgeRestorer::MAX_RESTORED_EDGES], ids[EdgeRestorer::MAX_RESTORED_EDGES];
    for (size_t i = 0, count = edge_restorer_.restore_edges(batch, weight_bits, ids); i < count;
         ++i) {
        const Edge edge = pack_edge(weight_bits[i], ids[i]);
        if (weight_bits[i] >> BUCKET_SHIFT > bucket_index_) buckets_.push_item(edge);
        else if (weight_bits[i] >= batch.weight_bits[0]) pending_edges_.push(edge);
    }
}

}  // namespace colorsal
