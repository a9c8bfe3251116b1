// Graph-based segmentation (Felzenszwalb and Huttenlocher 2004), with the labels of the plain
// algorithm.
#pragma once

#include "graph.h"

namespace colorsal {

struct MergeSettings {
    float k;
    int32_t min_size;
};

// A tile of TILE_SIDE x TILE_SIDE pixels fits in cache. Up to MIN_TILE_COUNT tiles, stitching costs
// more than tiling saves.
constexpr size_t TILE_SIDE = 384, MIN_TILE_COUNT = 4;

// The labels do not depend on these options.
struct TilingOptions {
    size_t tile_side;
    size_t thread_count;
};

// Writes labels numbered by first appearance, and returns their count.
int32_t segment_image(const Image& image, const ColorSettings& colors, MergeSettings settings,
                      TilingOptions tiling_options, int32_t* labels);

}  // namespace colorsal
