// BLAS is not used: it starts threads even for these small products, and each step between them
// would need a call from Python.
#include "scorer.h"

#include <cstdint>

namespace colorsal {
namespace {

#if defined(__AVX512F__)
constexpr size_t LANES = 16, TILE_ROWS = 8;
#elif defined(__AVX2__)
constexpr size_t LANES = 8, TILE_ROWS = 4;
#else
constexpr size_t LANES = 4, TILE_ROWS = 4;
#endif

using Floats = float __attribute__((vector_size(4 * LANES)));
using Ints = int32_t __attribute__((vector_size(4 * LANES)));

template <class T>
struct MatrixView {
    T* start;
    size_t stride;
    T* operator[](size_t row) const { return start + row * stride; }
    MatrixView slice(size_t row, size_t column) const { return {(*this)[row] + column, stride}; }
    operator MatrixView<const T>() const { return {start, stride}; }
};
using Input = MatrixView<const float>;
using Output = MatrixView<float>;

enum Epilogue { STORE, RELU, ADD };

Floats load(const float* values) {
    Floats vector;
    __builtin_memcpy(&vector, values, sizeof vector);
    return vector;
}

void store(float* values, Floats vector) { __builtin_memcpy(values, &vector, sizeof vector); }

Floats select_max(Floats first, Floats second) { return first > second ? first : second; }

template <size_t VECTORS>
void multiply_tile(Input left, Input right, size_t depth, Input start, Epilogue epilogue,
                   Output output) {
    Floats sums[TILE_ROWS][VECTORS];
    auto for_each_vector = [](auto visit) {
#pragma GCC unroll 8
        for (size_t row = 0; row < TILE_ROWS; ++row)
#pragma GCC unroll 3
            for (size_t v = 0; v < VECTORS; ++v) visit(row, v);
    };
    for_each_vector([&](size_t row, size_t v) { sums[row][v] = load(start[row] + v * LANES); });
    for (size_t i = 0; i < depth; ++i)
        for_each_vector([&](size_t row, size_t v) {
            sums[row][v] += left[row][i] * load(right[i] + v * LANES);
        });
    for_each_vector([&](size_t row, size_t v) {
        float* const target = output[row] + v * LANES;
        const Floats sum = epilogue == ADD ? load(target) + sums[row][v] : sums[row][v];
        store(target, epilogue == RELU ? select_max(sum, Floats{}) : sum);
    });
}

// start + left * right. `rows` and `columns` are multiples of MESSAGE_WIDTH.
void multiply_matrices(Input left, Input right, size_t rows, size_t depth, size_t columns,
                       Input start, Epilogue epilogue, Output output) {
    for (size_t column = 0; column < columns;) {
        const size_t remaining = (columns - column) / LANES;
        const size_t vectors = remaining == 4 ? 2 : remaining < 3 ? remaining : 3;
        const auto multiply = vectors == 3   ? multiply_tile<3>
                              : vectors == 2 ? multiply_tile<2>
                                             : multiply_tile<1>;
        for (size_t row = 0; row < rows; row += TILE_ROWS)
            multiply(left.slice(row, 0), right.slice(0, column), depth, start.slice(row, column),
                     epilogue, output.slice(row, column));
        column += vectors * LANES;
    }
}

void scale_values(const float* values, size_t count, float factor, float* output) {
    for (size_t i = 0; i < count; i += LANES) store(output + i, load(values + i) * factor);
}

float sum_lanes(Floats values) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t lane = 0; lane < LANES; ++lane) sum += values[lane];
    return sum;
}

// Requires x <= 0. The relative error is below 1e-5.
Floats compute_exp(Floats x) {
    const Floats power = select_max(x, Floats{} - 60) * 1.44269504f;
    const Ints exponent = __builtin_convertvector(power - 0.5f, Ints);
    const Floats r = (power - __builtin_convertvector(exponent, Floats)) * 0.69314718f;
    const Floats series =
        1 + r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f)))));
    return Floats(Ints(series) + exponent * (1 << 23));
}

// Returns the factor that normalizes `values` to a sum of 1.
float apply_unnormalized_softmax(float* values, size_t count) {
    Floats max_lanes = load(values), sums = {};
    for (size_t i = LANES; i < count; i += LANES)
        max_lanes = select_max(max_lanes, load(values + i));
    float max_value = max_lanes[0];
#pragma omp simd reduction(max : max_value)
    for (size_t lane = 0; lane < LANES; ++lane)
        max_value = max_lanes[lane] > max_value ? max_lanes[lane] : max_value;
    for (size_t i = 0; i < count; i += LANES) {
        const Floats powers = compute_exp(load(values + i) - max_value);
        store(values + i, powers);
        sums += powers;
    }
    return 1 / sum_lanes(sums);
}

constexpr float ZEROS[MESSAGE_WIDTH] = {};

class Scorer {
  public:
    Scorer(const RegionGraph& graph, const float* weights, float* scratch)
        : graph_(graph), region_count_(graph.region_count), weights_(weights), scratch_(scratch) {}

    void compute_logits(size_t layer_count, float* logits) {
        apply_dense_layer({graph_.features, graph_.feature_count}, graph_.feature_count, RELU,
                          hidden_);
        apply_dense_layer(hidden_, HIDDEN_WIDTH, STORE, state_);
        for (size_t layer = 0; layer < layer_count; ++layer) {
            apply_rms_norm();
            apply_dense_layer(layer_input_, STATE_WIDTH, STORE, projections_);
            for (size_t link = 0; link < LINK_COUNT; ++link)
                aggregate_messages(
                    {graph_.links + link * region_count_ * region_count_, region_count_}, 0,
                    region_count_, link);
            for (size_t head = 0; head < HEAD_COUNT; ++head) apply_attention(head);
            apply_dense_layer(layer_input_, STATE_WIDTH + AGGREGATE_WIDTH, RELU, hidden_);
            apply_dense_layer(hidden_, HIDDEN_WIDTH, ADD, state_);
        }
        apply_rms_norm();
        for (size_t region = 0; region < region_count_; ++region)
            logits[region] =
                compute_dot_product(layer_input_[region], weights_) + weights_[STATE_WIDTH];
    }

  private:
    Output allocate_matrix(size_t rows, size_t columns) {
        scratch_ += rows * columns;
        return {scratch_ - rows * columns, columns};
    }

    static float compute_dot_product(const float* state, const float* second) {
        Floats sums = {};
        for (size_t i = 0; i < STATE_WIDTH; i += LANES) sums += load(state + i) * load(second + i);
        return sum_lanes(sums);
    }

    // Consumes the next layer's weights.
    void apply_dense_layer(Input input, size_t depth, Epilogue epilogue, Output output) {
        const Input matrix = {weights_, output.stride};
        multiply_matrices(input, matrix, region_count_, depth, output.stride, {matrix[depth], 0},
                          epilogue, output);
        weights_ = matrix[depth + 1];
    }

    void apply_rms_norm() {
        for (size_t region = 0; region < region_count_; ++region) {
            const float* state = state_[region];
            const float scale =
                1 / __builtin_sqrtf(compute_dot_product(state, state) / STATE_WIDTH + 1e-6f);
            scale_values(state, STATE_WIDTH, scale, layer_input_[region]);
        }
    }

    void aggregate_messages(Input mixing_weights, size_t first, size_t rows, size_t slot) {
        multiply_matrices(mixing_weights, projections_.slice(0, slot * MESSAGE_WIDTH), rows,
                          region_count_, MESSAGE_WIDTH, {ZEROS, 0}, STORE,
                          layer_input_.slice(first, STATE_WIDTH + slot * MESSAGE_WIDTH));
    }

    void apply_attention(size_t head) {
        const Output queries = projections_.slice(0, AGGREGATE_WIDTH + head * 2 * KEY_WIDTH);
        const Input attention_biases = {
            graph_.attention_biases + (head == HEAD_COUNT - 1) * region_count_ * region_count_,
            region_count_};
        for (size_t region = 0; region < region_count_; ++region)
            for (size_t i = 0; i < KEY_WIDTH; ++i)
                keys_[i][region] = queries[region][KEY_WIDTH + i];
        for (size_t first = 0; first < region_count_; first += MESSAGE_WIDTH) {
            multiply_matrices(queries.slice(first, 0), keys_, MESSAGE_WIDTH, KEY_WIDTH,
                              region_count_, attention_biases.slice(first, 0), STORE,
                              attention_weights_);
            float factors[MESSAGE_WIDTH];
            for (size_t row = 0; row < MESSAGE_WIDTH; ++row)
                factors[row] = apply_unnormalized_softmax(attention_weights_[row], region_count_);
            aggregate_messages(attention_weights_, first, MESSAGE_WIDTH, LINK_COUNT + head);
            const Output attention_output =
                layer_input_.slice(first, STATE_WIDTH + (LINK_COUNT + head) * MESSAGE_WIDTH);
            for (size_t row = 0; row < MESSAGE_WIDTH; ++row)
                scale_values(attention_output[row], MESSAGE_WIDTH, factors[row],
                             attention_output[row]);
        }
    }

    const RegionGraph& graph_;
    const size_t region_count_;
    const float* weights_;
    float* scratch_;
    const Output state_ = allocate_matrix(region_count_, STATE_WIDTH);
    // The normalized state, followed by the messages.
    const Output layer_input_ = allocate_matrix(region_count_, STATE_WIDTH + AGGREGATE_WIDTH);
    const Output projections_ = allocate_matrix(region_count_, PROJECTION_WIDTH);
    const Output hidden_ = allocate_matrix(region_count_, HIDDEN_WIDTH);
    const Output keys_ = allocate_matrix(KEY_WIDTH, region_count_),
                 attention_weights_ = allocate_matrix(MESSAGE_WIDTH, region_count_);
};

void score_regions(const RegionGraph& graph, const float* weights, size_t layer_count,
                   float* scratch, float* logits) {
    Scorer(graph, weights, scratch).compute_logits(layer_count, logits);
}

}  // namespace

const ScorerKernels INSTRUCTION_SET::scorer_kernels = {score_regions};

}  // namespace colorsal
