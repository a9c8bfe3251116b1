#include "merger.h"

namespace colorsal {
namespace {

// Per direction: the triangles that contain an edge, relative to its source and its target pixel.
constexpr Apexes TRIANGLES[4][2] = {{TO_RIGHT, TO_LEFT},
                                    {TO_DOWN, TO_UP},
                                    {TO_DOWN_RIGHT, TO_UP_LEFT},
                                    {TO_UP_RIGHT, TO_DOWN_LEFT}};

}  // namespace

EdgeRestorer::EdgeRestorer(const Forest& forest, PrunedEdges pruned)
    : forest_(forest), pruned_(pruned) {
    const uint32_t a = 0, b = 1, c = forest.width, d = c + 1;
    const struct {
        Apexes apexes;
        uint32_t id;
    } edges[] = {{EDGE_AB, 4 * a + RIGHT}, {EDGE_AC, 4 * a + DOWN},  {EDGE_AD, 4 * a + DOWN_RIGHT},
                 {EDGE_BD, 4 * b + DOWN},  {EDGE_CD, 4 * c + RIGHT}, {EDGE_CB, 4 * c + UP_RIGHT}};
    const uint32_t apex[12] = {a, b, c, a, b, d, a, c, d, b, c, d};
    for (int bit = 0; bit < 12; ++bit)
        for (auto edge : edges)
            if (edge.apexes >> bit & 1) opposite_edge_offsets_[bit] = edge.id - 4 * apex[bit];
}

// The conditions are unpredictable, so each loop filters its items without branching.
size_t EdgeRestorer::restore_edges(const EdgeBatch& rejected, uint32_t* weight_bits,
                                   uint32_t* ids) const {
    const Forest forest = forest_;
    struct {
        uint32_t apex, triangles;
    } worklist[MAX_RESTORED_EDGES + 1];
    size_t worklist_size = 0;
    for (size_t i = 0, count = rejected.count; i < count; ++i) {
        const uint32_t id = rejected.id[i];
        const bool first_open = !forest.is_closed(rejected.first[i]);
        const bool any_open = first_open | !forest.is_closed(rejected.second[i]);
        const uint32_t apex =
            id / 4 + ((forest.get_target_pixel(id) - id / 4) & -uint32_t(first_open));
        const uint32_t triangles =
            pruned_.recorded_apexes[apex] & TRIANGLES[id % 4][first_open] & -uint32_t(any_open);
        pruned_.recorded_apexes[apex] ^= triangles;
        worklist[worklist_size] = {apex, triangles};
        worklist_size += triangles != 0;
    }

    size_t count = 0;
    for (size_t i = 0; i < worklist_size; ++i) {
        const auto [apex, triangles] = worklist[i];
        const uint32_t id = 4 * apex + opposite_edge_offsets_[__builtin_ctz(triangles)];
        const uint32_t remaining_triangles = triangles & (triangles - 1);
        worklist[worklist_size] = {apex, remaining_triangles};
        worklist_size += remaining_triangles != 0;
        const uint32_t first = forest.find_ancestor(id / 4);
        const uint32_t second = forest.find_ancestor(forest.get_target_pixel(id));
        ids[count] = id;
        count += (first != second) & !forest.is_closed(std::max(first, second));
    }

    auto get_color = [&](uint32_t pixel) {
        return pruned_.colors + pixel + size_t(2) * forest.width * (pixel / forest.width);
    };
    for (size_t i = 0; i < count; ++i) {
        const float weight = compute_edge_weight(
            get_color(ids[i] / 4), get_color(forest.get_target_pixel(ids[i])), forest.width);
        weight_bits[i] = std::bit_cast<uint32_t>(weight);
    }
    return count;
}

}  // namespace colorsal
