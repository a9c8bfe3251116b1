#include "stitcher.h"

#include <numeric>

#include "threads.h"

namespace colorsal {

namespace {

constexpr size_t RUNS_PER_TASK = 24;  // amortizes the creation of a thread

// Compacts `links` to those between different ancestors, which replace their endpoints.
std::span<Link> remove_internal_links(const ClusterForest forest, std::span<Link> links) {
    size_t count = 0;
    for (const Link link : links) {
        const uint32_t first = forest.find_ancestor(link.first);
        const uint32_t second = forest.find_ancestor(link.second);
        links[count] = {link.edge, first, second};
        count += first != second;
    }
    return links.first(count);
}

// The first pass over sorted `links`. Compacts them to the rejected links that the second pass may
// need.
std::span<Link> merge_by_threshold(const ClusterForest forest, std::span<Link> links,
                                   int32_t min_size) {
    constexpr size_t LINK_BATCH_SIZE = 32;
    size_t count = 0;
    for (size_t start = 0; start < links.size(); start += LINK_BATCH_SIZE) {
        const auto batch = remove_internal_links(
            forest, links.subspan(start, std::min(LINK_BATCH_SIZE, links.size() - start)));
        for (const Link link : batch) {
            __builtin_prefetch(forest.components + link.first);
            __builtin_prefetch(forest.components + link.second);
        }
        for (const Link link : batch) {
            const uint32_t first = forest.get_root(forest.parents[link.first]);
            const uint32_t second = forest.get_root(forest.parents[link.second]);
            if (first == second) continue;
            const Component source = forest.components[first], target = forest.components[second];
            const float weight = decode_weight(get_weight_bits(link));
            if (weight <= std::min(source.threshold, target.threshold)) {
                forest.join_roots(first, second, weight);
            } else {
                links[count] = {link.edge, first, second};
                count += std::min(source.size, target.size) < min_size;
            }
        }
    }
    return links.first(count);
}

}  // namespace

Stitcher::Stitcher(Arena& arena, size_t pixel_count, float k)
    : arena_(arena),
      forest_{arena.allocate_array<uint32_t>(pixel_count),
              arena.allocate_array<Component>(pixel_count), k} {}

uint32_t Stitcher::add_clusters(std::span<Component> clusters) {
    const uint32_t first = cluster_count_.fetch_add(uint32_t(clusters.size()));
    std::copy(clusters.begin(), clusters.end(), forest_.components + first);
    std::iota(forest_.parents + first, forest_.parents + first + clusters.size(), first);
    return first;
}

void Stitcher::merge_clusters(std::span<BucketQueue<Link>> queues, int32_t min_size) {
    BucketSorter<Link> sorter(arena_);
    std::vector<std::span<Link>> runs;
    std::vector<std::span<Endpoints>> rejected_edges;  // per bucket
    for (uint32_t bucket = 0; bucket < BUCKET_COUNT; ++bucket, runs.clear()) {
        for (const BucketQueue<Link>& queue : queues) queue.append_runs(bucket, runs);
        // Most links are internal. They are filtered before the sort, for memory locality.
        parallel_for_range(runs.size(), RUNS_PER_TASK, queues.size(),
                           [&](size_t first, size_t end, size_t) {
                               for (size_t i = first; i < end; ++i)
                                   runs[i] = remove_internal_links(forest_, runs[i]);
                           });
        const std::span<Link> links =
            merge_by_threshold(forest_, sorter.sort_bucket(runs), min_size);
        if (links.empty()) continue;
        for (auto tie_start = links.begin(), end = tie_start; end != links.end(); tie_start = end) {
            while (end != links.end() && get_weight_bits(*end) == get_weight_bits(*tie_start))
                ++end;
            if (end - tie_start > 1) std::sort(tie_start, end);
        }
        Endpoints* const edges = arena_.allocate_array<Endpoints>(links.size());
        for (size_t i = 0; i < links.size(); ++i) edges[i] = {links[i].first, links[i].second};
        rejected_edges.emplace_back(edges, links.size());
    }
    for (std::span<Endpoints> edges : rejected_edges)
        join_small_components(forest_, edges, min_size);
}

int32_t Stitcher::assign_labels(std::span<int32_t> labels) {
    const ClusterForest forest = forest_;
    for (uint32_t cluster = 0, end = cluster_count_; cluster < end; ++cluster)
        forest.parents[cluster] = forest.get_root(forest.find_ancestor(forest.parents[cluster]));
    int32_t count = 0;
#pragma GCC unroll 4
    for (int32_t& label : labels) {
        // The root's size is replaced with ~label on the first visit.
        int32_t& encoded_label = forest.components[forest.parents[label]].size;
        if (__builtin_expect(encoded_label > 0, 0)) encoded_label = ~count++;
        label = ~encoded_label;
    }
    return count;
}

}  // namespace colorsal
