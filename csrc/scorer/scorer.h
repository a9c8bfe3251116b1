// Inference for the learned method. _models/learned/network.py defines and documents the same network
// in torch.
#pragma once

#include <cstddef>

#include "instruction_sets.h"

namespace colorsal {

constexpr size_t STATE_WIDTH = 64;
constexpr size_t HIDDEN_WIDTH = 96;
constexpr size_t MESSAGE_WIDTH = 16;  // per link or head; region_count is a multiple of it
constexpr size_t KEY_WIDTH = 8;
constexpr size_t LINK_COUNT = 3, HEAD_COUNT = 3;

constexpr size_t AGGREGATE_WIDTH = (LINK_COUNT + HEAD_COUNT) * MESSAGE_WIDTH;
constexpr size_t PROJECTION_WIDTH = AGGREGATE_WIDTH + HEAD_COUNT * 2 * KEY_WIDTH;

// The weights of a dense layer are one row per input, followed by a row of biases.
constexpr size_t LAYER_WEIGHT_COUNT = (STATE_WIDTH + 1) * PROJECTION_WIDTH +
                                      (STATE_WIDTH + AGGREGATE_WIDTH + 1) * HIDDEN_WIDTH +
                                      (HIDDEN_WIDTH + 1) * STATE_WIDTH;

struct RegionGraph {
    size_t region_count, feature_count;
    const float* features;  // regions x feature_count
    const float* links;     // LINK_COUNT x regions x regions
    // 2 x regions x regions: shared by all heads but the last, then for the last head
    const float* attention_biases;
};

constexpr size_t count_weights(size_t feature_count, size_t layer_count) {
    return (feature_count + 1) * HIDDEN_WIDTH + (HIDDEN_WIDTH + 1) * STATE_WIDTH +
           layer_count * LAYER_WEIGHT_COUNT + STATE_WIDTH + 1;
}

constexpr size_t count_scratch_values(size_t region_count) {
    return region_count * (2 * STATE_WIDTH + AGGREGATE_WIDTH + PROJECTION_WIDTH + HIDDEN_WIDTH +
                           KEY_WIDTH + MESSAGE_WIDTH);
}

struct ScorerKernels {
    // Writes one logit per region.
    void (*score_regions)(const RegionGraph& graph, const float* weights, size_t layer_count,
                          float* scratch, float* logits);
};

PER_INSTRUCTION_SET(ScorerKernels, scorer_kernels)

}  // namespace colorsal
