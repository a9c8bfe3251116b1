// A bucket queue of edges. The leading bits of the weight select the bucket. Each bucket is
// radix-sorted by the remaining bits when it is dequeued, so that it fits in cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "arena.h"
#include "pixel_math.h"

namespace colorsal {

constexpr int DIGIT_BITS = 10;  // a bucket is sorted by two radix digits
constexpr int BUCKET_SHIFT = 2 * DIGIT_BITS;
constexpr uint32_t BUCKET_COUNT = 1u << (31 - BUCKET_SHIFT);

inline uint32_t get_weight_bits(Edge edge) { return uint32_t(edge >> 32); }

// An edge with the nodes at its endpoints.
struct Link {
    Edge edge;
    uint32_t first, second;

    bool operator<(const Link& link) const { return edge < link.edge; }
};

inline uint32_t get_weight_bits(Link link) { return get_weight_bits(link.edge); }

template <class Item>
class BucketSorter {
  public:
    explicit BucketSorter(Arena& arena) : arena_(arena) {}

    // Sorts the concatenation of `runs` by weight, ties in any order. The result is valid until the
    // next call.
    std::span<Item> sort_bucket(const std::vector<std::span<Item>>& runs) {
        size_t count = 0;
        for (std::span<Item> run : runs) count += run.size();
        if (buffer_.size() < 2 * count)
            buffer_ = {arena_.allocate_array<Item>(4 * count), 4 * count};
        Item *const low_digit_sorted = buffer_.data(), *const sorted_items = buffer_.data() + count;
        if (count <= MAX_COMPARISON_SORT_COUNT) {
            Item* end = sorted_items;
            for (std::span<Item> run : runs) end = std::copy(run.begin(), run.end(), end);
            std::sort(sorted_items, end);
            return {sorted_items, count};
        }

        uint32_t offsets[RADIX][2] = {};
        for (size_t i = 0; i < runs.size() + 2; ++i) {
            if (i < runs.size())
                for (size_t offset = 0; offset < std::min(runs[i].size(), PREFETCH_COUNT);
                     offset += 64 / sizeof(Item))
                    __builtin_prefetch(runs[i].data() + offset);
            if (i >= 2)
                for_each_item(runs[i - 2], [&](Item item) {
                    ++offsets[get_low_digit(item)][0];
                    ++offsets[get_high_digit(item)][1];
                });
        }
        uint64_t sums = 0;  // both running sums in one addition
#pragma GCC unroll 8
        for (auto& offset : offsets) {
            uint64_t counts;
            std::memcpy(&counts, offset, sizeof counts);
            std::memcpy(offset, &sums, sizeof sums);
            sums += counts;
        }
        for (std::span<Item> run : runs)
            for_each_item(run, [&](Item item) {
                low_digit_sorted[offsets[get_low_digit(item)][0]++] = item;
            });
        for_each_item({low_digit_sorted, count},
                      [&](Item item) { sorted_items[offsets[get_high_digit(item)][1]++] = item; });
        return {sorted_items, count};
    }

  private:
    static constexpr uint32_t RADIX = 1 << DIGIT_BITS;
    static constexpr size_t MAX_COMPARISON_SORT_COUNT = 32, PREFETCH_COUNT = 256;

    static uint32_t get_low_digit(Item item) { return get_weight_bits(item) % RADIX; }
    static uint32_t get_high_digit(Item item) {
        return (get_weight_bits(item) >> DIGIT_BITS) % RADIX;
    }

    template <class Visit>
    static void for_each_item(std::span<Item> run, Visit visit) {
#pragma GCC unroll 4
        for (const Item *item = run.data(), *end = item + run.size(); item != end; ++item)
            visit(*item);
    }

    Arena& arena_;
    std::span<Item> buffer_;
};

// Each bucket is a linked list of fixed-size chunks.
template <class Item>
class BucketQueue {
  public:
    explicit BucketQueue(Arena& arena)
        : arena_(&arena), tails_(arena.allocate_filled<Tail>(BUCKET_COUNT, {})) {}

    // Appends `get_item(i)` for each i below `count`.
    template <class GetItem>
    void push_items(size_t count, GetItem get_item) {
        Tail* const tails = tails_;
        for (size_t start = 0; start < count; start += PUSH_BATCH_SIZE) {
            const size_t batch_size = std::min(PUSH_BATCH_SIZE, count - start);
            // In a single loop, each tail load would wait for the previous store's address.
            Item* slots[PUSH_BATCH_SIZE];
#pragma GCC unroll 4
            for (size_t i = 0; i < batch_size; ++i) {
                Tail& tail = tails[get_weight_bits(get_item(start + i)) >> BUCKET_SHIFT];
                if (__builtin_expect(tail.end == tail.limit, 0)) append_chunk(tail);
                slots[i] = tail.end++;
            }
#pragma GCC unroll 4
            for (size_t i = 0; i < batch_size; ++i) {
                Item* const slot = slots[i];
                *slot = get_item(start + i);
                // There are too many write streams for the hardware prefetcher.
                __builtin_prefetch(reinterpret_cast<void*>(uintptr_t(slot) + 128), 1);
            }
        }
    }

    void push_item(Item item) {
        push_items(1, [=](size_t) { return item; });
    }

    // Appends the items of `bucket` to `runs` in insertion order, which preserves locality.
    void append_runs(uint32_t bucket, std::vector<std::span<Item>>& runs) const {
        const size_t previous_count = runs.size();
        for (Tail tail = tails_[bucket]; tail.end;) {
            Chunk* const chunk = reinterpret_cast<Chunk*>(tail.limit - CHUNK_SIZE);
            runs.emplace_back(chunk->items, tail.end);
            tail = chunk->previous;
        }
        std::reverse(runs.begin() + previous_count, runs.end());
    }

  private:
    static constexpr size_t CHUNK_SIZE = 512, PUSH_BATCH_SIZE = 256;

    struct Tail {
        Item *end, *limit;
    };
    struct Chunk {
        Item items[CHUNK_SIZE];
        Tail previous;
    };

    __attribute__((noinline)) void append_chunk(Tail& tail) {
        Chunk* const chunk = arena_->allocate_array<Chunk>(1);
        chunk->previous = std::exchange(tail, {chunk->items, chunk->items + CHUNK_SIZE});
    }

    Arena* arena_;
    Tail* tails_;
};

using EdgeBuckets = BucketQueue<Edge>;

}  // namespace colorsal
