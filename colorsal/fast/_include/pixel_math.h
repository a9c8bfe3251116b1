// Per-pixel math of the segmenter, shared by the C++ and CUDA kernels.
//
// RC is chaotic in its segmentation, so every backend must round identically: compile with
// contraction off (-ffp-contract=off, --fmad=false) and fuse only where this file says so.
#pragma once

#ifdef __CUDACC__
#define COLORSAL_INLINE static __device__ __forceinline__
#define COLORSAL_MATH(name) name
#else
// Static, so that the linker never swaps in a copy built for another instruction set.
#define COLORSAL_INLINE static inline __attribute__((always_inline))
#define COLORSAL_MATH(name) __builtin_##name
#endif

namespace colorsal {

// ---- Lab, interpolated as OpenCV does it ----

// The table has 33 nodes per axis, and a 34th that is only ever read with weight 0. An entry is
// eight shorts: L, a and b, each for this node and for the next along blue, then padding.
constexpr int LAB_NODES = 34;
constexpr int LAB_GREEN_STEP = 8;
constexpr int LAB_BLUE_STEP = LAB_NODES * LAB_GREEN_STEP;
constexpr int LAB_RED_STEP = LAB_NODES * LAB_BLUE_STEP;

// Position along one axis of the table, in sixteenths of a cell.
COLORSAL_INLINE int quantize_lab_coordinate(float unit) {
    const float rounding_constant = 12582912.0f;  // 1.5 * 2^23 has no fractional bits
    const int position = int((unit * 16384.0f + rounding_constant) - rounding_constant) >> 5;
    return position < 0 ? 0 : position > 512 ? 512 : position;
}

// The same for value / 255.
COLORSAL_INLINE int quantize_lab_coordinate(unsigned char value) {
    return 2 * value + ((value + 2) >> 7);
}

COLORSAL_INLINE int get_lab_cell_offset(int red, int green, int blue) {
    return (red >> 4) * LAB_RED_STEP + (green >> 4) * LAB_GREEN_STEP + (blue >> 4) * LAB_BLUE_STEP;
}

// The weighted sum of a cell's eight corners, for one of L, a and b.
COLORSAL_INLINE int sum_lab_corners(const short* table, int red, int green, int blue, int channel) {
    const short* cell = table + get_lab_cell_offset(red, green, blue) + 2 * channel;
    const int r = red & 15, g = green & 15, b = blue & 15;
    auto interpolate_blue = [&](int offset) {
        return cell[offset] * (16 - b) + cell[offset + 1] * b;
    };
    auto interpolate_green = [&](int offset) {
        return interpolate_blue(offset) * (16 - g) + interpolate_blue(offset + LAB_GREEN_STEP) * g;
    };
    return interpolate_green(0) * (16 - r) + interpolate_green(LAB_RED_STEP) * r;
}

COLORSAL_INLINE float decode_lab_value(int corner_sum, int channel) {
    const float level = float((corner_sum + 2048) >> 12);
    return channel == 0 ? level * (100.0f / 16384.0f) : level * (1.0f / 64.0f) - 128.0f;
}

template <class Value>
COLORSAL_INLINE void convert_to_scaled_lab(const short* table, const Value* rgb,
                                           const float* scales, float* lab) {
    const int red = quantize_lab_coordinate(rgb[0]), green = quantize_lab_coordinate(rgb[1]),
              blue = quantize_lab_coordinate(rgb[2]);
    for (int channel = 0; channel < 3; ++channel)
        lab[channel] =
            decode_lab_value(sum_lab_corners(table, red, green, blue, channel), channel) *
            scales[channel];
}

// ---- Gaussian blur, in OpenCV's order of operations. `read(i)` reads the value i pixels away ----

template <class Read>
COLORSAL_INLINE float accumulate_tap(float sum, Read read, const float* taps, int i) {
    return COLORSAL_MATH(fmaf)(taps[i], read(-i) + read(i), sum);
}

template <class Read>
COLORSAL_INLINE float blur_horizontal(Read read, const float* taps, int radius) {
    float sum = COLORSAL_MATH(fmaf)(taps[0], read(0), taps[1] * (read(-1) + read(1)));
    for (int i = 2; i <= radius; ++i) sum = accumulate_tap(sum, read, taps, i);
    return sum;
}

template <class Read>
COLORSAL_INLINE float blur_vertical(Read read, const float* taps, int radius) {
    float sum = taps[0] * read(0);
    for (int i = 1; i <= radius; ++i) sum = accumulate_tap(sum, read, taps, i);
    return sum;
}

// ---- Edges ----

// An edge's id is 4 * pixel + direction, and ties in weight go to the lower id.
enum Direction { RIGHT, DOWN, DOWN_RIGHT, UP_RIGHT };

// Weights are never negative, so packed edges sort as integers.
typedef unsigned long long Edge;

COLORSAL_INLINE Edge pack_edge(unsigned weight_bits, unsigned id) {
    return Edge(weight_bits) << 32 | id;
}

// The index offset from an edge's first pixel to its second.
COLORSAL_INLINE int get_neighbor_offset(int direction, int width) {
    return (direction != DOWN) + (direction == UP_RIGHT ? -width : direction == RIGHT ? 0 : width);
}

// The distance between two colors whose channels lie `plane` values apart.
COLORSAL_INLINE float compute_edge_weight(const float* from, const float* to, long long plane) {
    const float l = from[0] - to[0], a = from[plane] - to[plane],
                b = from[2 * plane] - to[2 * plane];
#ifdef __CUDA_ARCH__
    // CuPy always compiles with denormals flushed, and a narrow blur gives denormal squares.
    float weight;
    asm("{ .reg .f32 sum, square;"
        "  mul.rn.f32 sum, %1, %1;"
        "  mul.rn.f32 square, %2, %2;"
        "  add.rn.f32 sum, sum, square;"
        "  mul.rn.f32 square, %3, %3;"
        "  add.rn.f32 sum, sum, square;"
        "  sqrt.rn.f32 %0, sum; }"
        : "=f"(weight)
        : "f"(l), "f"(a), "f"(b));
    return weight;
#else
    return COLORSAL_MATH(sqrtf)(l * l + a * a + b * b);
#endif
}

}  // namespace colorsal
