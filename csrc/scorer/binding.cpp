#include "binding.h"

#include "arena.h"
#include "scorer.h"

namespace colorsal {
namespace {

Array<float> score_regions(const Array<float>& features, const Array<float>& links,
                           const Array<float>& attention_biases, const Array<float>& weights,
                           size_t layer_count) {
    check_argument(
        features.ndim() == 2 && features.size() > 0 && features.shape(0) % MESSAGE_WIDTH == 0,
        "features must be 2-D, with a positive multiple of 16 rows");
    const RegionGraph graph = {size_t(features.shape(0)), size_t(features.shape(1)),
                               features.data(), links.data(), attention_biases.data()};
    const size_t pair_count = graph.region_count * graph.region_count;
    check_argument(size_t(links.size()) == LINK_COUNT * pair_count &&
                       size_t(attention_biases.size()) == 2 * pair_count,
                   "the shape of links does not match features");
    check_argument(layer_count < size_t(weights.size()) &&
                       size_t(weights.size()) == count_weights(graph.feature_count, layer_count),
                   "the size of weights does not match features and layers");
    Array<float> logits(features.shape(0));
    run_without_gil([&] {
        Arena arena;
        float* const scratch =
            arena.allocate_array<float>(count_scratch_values(graph.region_count));
        get_scorer_kernels().score_regions(graph, weights.data(), layer_count, scratch,
                                           logits.mutable_data());
    });
    return logits;
}

}  // namespace

void bind_scorer(py::module_& module) {
    module.def("score_regions", score_regions, "features"_a, "links"_a, "attention_biases"_a,
               "weights"_a, "layers"_a);
    module.def("count_weights", count_weights, "features"_a, "layers"_a);
}

}  // namespace colorsal
