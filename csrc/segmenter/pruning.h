// Per-pixel rules for the edges that can be pruned before merging.
#pragma once

#include "pixel_math.h"

namespace colorsal {

// Returns one bit per direction in which the pixels of row y have a neighbor.
COLORSAL_INLINE int get_row_directions(int y, int height) {
    return 1 << RIGHT | (y > 0) << UP_RIGHT | (y < height - 1) * (1 << DOWN | 1 << DOWN_RIGHT);
}
constexpr int LAST_COLUMN_DIRECTIONS = 1 << DOWN;

// ---- Pruning ----
//
// The maximum-weight edge of a triangle can only join two components if both other edges were
// rejected, which requires a closed component at the opposite corner, the apex. So the edge is
// excluded from the sort if one of the other edges, the witness, is retained to detect that
// rejection. The apex records the pruned edge. docs/architecture.md has the proof.
//
// A block is 2x2 pixels, with six edges and four triangles. A triangle is named after the corner
// that it excludes:
//     a b
//     c d
// A block's `apexes` has three bits per triangle, for its corners in raster order. The set bit
// marks the corner opposite the maximum-weight edge. Blocks that extend beyond the image are 0.
typedef unsigned short Apexes;

constexpr Apexes ABC_A = 1, ABC_B = 2, ABC_C = 4, ABD_A = 8, ABD_B = 16, ABD_D = 32, ACD_A = 64,
                 ACD_C = 128, ACD_D = 256, BCD_B = 512, BCD_C = 1024, BCD_D = 2048;

// For each edge: the two apexes at which it is the maximum of a triangle.
constexpr Apexes EDGE_AB = ABC_C | ABD_D, EDGE_AC = ABC_B | ACD_D, EDGE_AD = ABD_B | ACD_C,
                 EDGE_BD = ABD_A | BCD_C, EDGE_CD = ACD_A | BCD_B, EDGE_CB = ABC_A | BCD_D;

// For each edge: its endpoints, as corners of the triangles that contain it.
constexpr Apexes ENDS_AB = ABC_A | ABC_B | ABD_A | ABD_B, ENDS_AC = ABC_A | ABC_C | ACD_A | ACD_C,
                 ENDS_BD = ABD_B | ABD_D | BCD_B | BCD_D, ENDS_CD = ACD_C | ACD_D | BCD_C | BCD_D,
                 ENDS_AD = ABD_A | ABD_D | ACD_A | ACD_D, ENDS_CB = ABC_B | ABC_C | BCD_B | BCD_C;

// Weights are passed in order of edge id, each with the bit of the opposite corner. `Bits` is a
// vector of the weights' bit patterns, which have the same order as the weights.
template <class Bits>
COLORSAL_INLINE Bits find_max_edge_apex(Bits first, int first_apex, Bits second, int second_apex,
                                        Bits third, int third_apex) {
    const Bits max_weight = second >= first ? second : first;
    const Bits apex = second >= first ? Bits{} + second_apex : Bits{} + first_apex;
    return third >= max_weight ? Bits{} + third_apex : apex;
}

template <class Bits>
COLORSAL_INLINE Bits compute_block_apexes(Bits ab, Bits ac, Bits ad, Bits bd, Bits cd, Bits cb) {
    return find_max_edge_apex(ab, ABC_C, ac, ABC_B, cb, ABC_A) |
           find_max_edge_apex(ab, ABD_D, ad, ABD_B, bd, ABD_A) |
           find_max_edge_apex(ac, ACD_D, ad, ACD_C, cd, ACD_A) |
           find_max_edge_apex(bd, BCD_C, cd, BCD_B, cb, BCD_D);
}

// The apexes with a witness edge: one that is the maximum of no triangle, so is never pruned.
COLORSAL_INLINE Apexes compute_witness_apexes(Apexes block, Apexes above, Apexes left, Apexes right,
                                              Apexes below) {
    auto mask_unless = [](Apexes is_max_edge, Apexes endpoints) {
        return Apexes(is_max_edge ? 0 : endpoints);
    };
    const Apexes witnesses = mask_unless((block & EDGE_AB) | (above & EDGE_CD), ENDS_AB) |
                             mask_unless((block & EDGE_AC) | (left & EDGE_BD), ENDS_AC) |
                             mask_unless((block & EDGE_BD) | (right & EDGE_AC), ENDS_BD) |
                             mask_unless((block & EDGE_CD) | (below & EDGE_AB), ENDS_CD) |
                             mask_unless(block & EDGE_AD, ENDS_AD) |
                             mask_unless(block & EDGE_CB, ENDS_CB);
    return block & witnesses;
}

// Returns one bit per direction for the pruned edges of a block's corner `a`, given the witness
// apexes of that block and of two neighbors.
COLORSAL_INLINE Apexes get_pruned_directions(Apexes block, Apexes above, Apexes left) {
    auto make_direction_bit = [](Apexes pruned, int direction) {
        return Apexes(pruned ? 1 << direction : 0);
    };
    return make_direction_bit((block & EDGE_AB) | (above & EDGE_CD), RIGHT) |
           make_direction_bit((block & EDGE_AC) | (left & EDGE_BD), DOWN) |
           make_direction_bit(block & EDGE_AD, DOWN_RIGHT) |
           make_direction_bit(above & EDGE_CB, UP_RIGHT);
}

// Keeps only the first apex of each pruned edge, so that the edge is recorded once.
COLORSAL_INLINE Apexes deduplicate_apexes(Apexes block, Apexes above, Apexes left) {
    auto mask_if = [](Apexes earlier_apexes, Apexes later_apexes) {
        return Apexes(earlier_apexes ? later_apexes : 0);
    };
    const Apexes duplicates = mask_if(above & EDGE_CD, EDGE_AB) | mask_if(left & EDGE_BD, EDGE_AC) |
                              mask_if(block & ABC_C, ABD_D) | mask_if(block & ABC_B, ACD_D) |
                              mask_if(block & ABD_B, ACD_C) | mask_if(block & ABD_A, BCD_C) |
                              mask_if(block & ACD_A, BCD_B) | mask_if(block & ABC_A, BCD_D);
    return block & ~duplicates;
}

// Relative to one pixel, the twelve bits are the triangles that have it as their apex. Each
// constant selects the triangles that contain the edge to one neighbor, and so also identifies that
// neighbor.
constexpr Apexes TO_RIGHT = ABC_A | ABD_A | ACD_C | BCD_C, TO_LEFT = ABC_B | ABD_B | ACD_D | BCD_D,
                 TO_DOWN = ABC_A | ACD_A | ABD_B | BCD_B, TO_UP = ABC_C | ACD_C | ABD_D | BCD_D,
                 TO_DOWN_RIGHT = ABD_A | ACD_A, TO_UP_LEFT = ABD_D | ACD_D,
                 TO_UP_RIGHT = ABC_C | BCD_C, TO_DOWN_LEFT = ABC_B | BCD_B;

// Returns the triangles recorded at a pixel, given the unique apexes of its four blocks. Those of
// the `nearest` edge are excluded: the pixel is still a singleton, and so open, when that edge is
// processed.
COLORSAL_INLINE Apexes get_recorded_triangles(Apexes block_as_a, Apexes block_as_b,
                                              Apexes block_as_c, Apexes block_as_d,
                                              Apexes nearest) {
    return ((block_as_a & (ABC_A | ABD_A | ACD_A)) | (block_as_b & (ABC_B | ABD_B | BCD_B)) |
            (block_as_c & (ABC_C | ACD_C | BCD_C)) | (block_as_d & (ABD_D | ACD_D | BCD_D))) &
           ~nearest;
}

// ---- Pairs ----
//
// Mutual nearest neighbors are joined before any other edge at either pixel, so they are
// initialized as one component.

// Returns a TO_ constant, or 0 if the minimum weight exceeds `k`. Weights are passed in order of
// edge id, and those of missing edges are infinite.
template <class Bits>
COLORSAL_INLINE Bits find_nearest_neighbor(Bits up_left, Bits up, Bits left, Bits right, Bits down,
                                           Bits down_right, Bits up_right, Bits down_left, Bits k) {
    Bits min_weight = k, neighbor = {};
    auto update_nearest = [&](Bits weight, int neighbor_value) {
        neighbor = weight <= min_weight ? Bits{} + neighbor_value : neighbor;
        min_weight = weight < min_weight ? weight : min_weight;
    };
    update_nearest(down_left, TO_DOWN_LEFT);
    update_nearest(up_right, TO_UP_RIGHT);
    update_nearest(down_right, TO_DOWN_RIGHT);
    update_nearest(down, TO_DOWN);
    update_nearest(right, TO_RIGHT);
    update_nearest(left, TO_LEFT);
    update_nearest(up, TO_UP);
    update_nearest(up_left, TO_UP_LEFT);
    return neighbor;
}

// Returns the direction bit of a pixel's edge to its mutual nearest neighbor, given the nearest
// neighbors of the pixel and of its four edge targets.
COLORSAL_INLINE Apexes get_paired_directions(Apexes center, Apexes right, Apexes down,
                                             Apexes down_right, Apexes up_right) {
    auto make_direction_bit = [](bool is_mutual, int direction) {
        return Apexes(is_mutual ? 1 << direction : 0);
    };
    return make_direction_bit((center == TO_RIGHT) & (right == TO_LEFT), RIGHT) |
           make_direction_bit((center == TO_DOWN) & (down == TO_UP), DOWN) |
           make_direction_bit((center == TO_DOWN_RIGHT) & (down_right == TO_UP_LEFT), DOWN_RIGHT) |
           make_direction_bit((center == TO_UP_RIGHT) & (up_right == TO_DOWN_LEFT), UP_RIGHT);
}

// ---- Boundaries between clusters ----
//
// Only the first edge between two clusters can join them. The maximum-weight edge of a triangle is
// not that one if its apex is in the cluster of either end.

// The corners that share a cluster with another corner of their triangle.
COLORSAL_INLINE Apexes get_same_cluster_apexes(int a, int b, int c, int d) {
    auto mask_if = [](bool is_same_cluster, Apexes corners) {
        return Apexes(is_same_cluster ? corners : 0);
    };
    return mask_if(a == b, ENDS_AB) | mask_if(a == c, ENDS_AC) | mask_if(b == d, ENDS_BD) |
           mask_if(c == d, ENDS_CD) | mask_if(a == d, ENDS_AD) | mask_if(b == c, ENDS_CB);
}

// Returns one bit per direction whose neighbor is in another cluster. Negative clusters belong to
// other tiles.
COLORSAL_INLINE Apexes get_boundary_directions(int center, int right, int down, int down_right,
                                               int up_right) {
    auto make_direction_bit = [=](int neighbor_value, int direction) {
        return Apexes(center != neighbor_value ? 1 << direction : 0);
    };
    const Apexes directions = make_direction_bit(right, RIGHT) | make_direction_bit(down, DOWN) |
                              make_direction_bit(down_right, DOWN_RIGHT) |
                              make_direction_bit(up_right, UP_RIGHT);
    return center < 0 ? 0 : directions;
}

}  // namespace colorsal
