#include "forest.h"

#include <numeric>

namespace colorsal {

// Capacity: an open component has at least two pixels, and a frozen or closed one at least one.
Forest::Forest(Arena& arena, size_t width, size_t height, Box interior, float k)
    : interior(interior),
      width(width),
      pixel_count(width * height),
      first_frozen(pixel_count + pixel_count / 2),
      first_closed(first_frozen + 1 + (has_margin() ? pixel_count : 0)),
      k(k),
      parents(arena.allocate_array<uint32_t>(first_closed + pixel_count)),
      components(arena.allocate_array<Component>(first_closed + 1)),
      next_open_(pixel_count),
      next_frozen_(first_frozen + 1),
      next_closed_(first_closed) {
    components[0] = get_component(first_frozen) = {1, k};
    parents[first_frozen] = first_frozen;
    for (int direction = 0; direction < 4; ++direction)
        direction_offsets_[direction] = get_neighbor_offset(direction, int(width));
}

void Forest::add_row(uint32_t y) {
    uint32_t* const row = parents + y * width;
    std::iota(row, row + width, y * width);
    std::fill(row, row + (interior.has_row(y) ? interior.left : width), first_frozen);
    std::fill(row + interior.right, row + width, first_frozen);
}

void Forest::add_pairs(const uint32_t* weight_bits, const uint32_t* ids, size_t count) {
    const Forest forest = *this;  // a local copy, which no store can alias
    Component* const new_components = &get_component(next_open_);
    for (size_t i = 0; i < count; ++i)
        new_components[i] = {2, decode_weight(weight_bits[i]) + forest.k / 2};
    std::iota(parents + next_open_, parents + next_open_ + count, next_open_);
    for (size_t i = 0; i < count; ++i) {
        const uint32_t id = ids[i];
        forest.parents[id / 4] = forest.parents[forest.get_target_pixel(id)] =
            forest.next_open_ + i;
    }
    next_open_ += count;
}

int32_t Forest::assign_labels(int32_t* labels, size_t stride, Component* root_components) const {
    const Forest forest = *this;
    // A parent has a higher index than its child, so a descending pass compresses all paths.
    auto flatten_range = [&](uint32_t first, uint32_t end) {
        for (uint32_t node = end; node-- > first;)
            forest.parents[node] = forest.parents[forest.parents[node]];
    };
    flatten_range(first_closed, next_closed_);
    flatten_range(first_frozen, next_frozen_);
    flatten_range(pixel_count, next_open_);

    int32_t count = 0;
    for (size_t y = interior.top; y < interior.bottom; ++y) {
        const uint32_t* const row = forest.parents + y * width;
        int32_t* const label_row = labels + y * stride;
#pragma GCC unroll 4
        for (size_t x = forest.interior.left; x < forest.interior.right; ++x) {
            const uint32_t root = forest.parents[row[x]];
            // The root's size is replaced with ~label on the first visit.
            int32_t encoded_label = forest.get_component(root).size;
            if (encoded_label > 0) [[unlikely]] {
                if (root_components) root_components[count] = forest.get_component(root);
                encoded_label = ~count++;
                if (!forest.is_pixel(root)) forest.get_component(root).size = encoded_label;
            }
            label_row[x] = ~encoded_label;
        }
    }
    return count;
}

}  // namespace colorsal
