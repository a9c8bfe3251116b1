// SIMD operations that auto-vectorization does not generate. Include only in kernel files.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace colorsal {
namespace {

#if defined(__AVX512F__)
constexpr size_t LANES = 16;
#elif defined(__AVX2__)
constexpr size_t LANES = 8;
#elif defined(__aarch64__)
constexpr size_t LANES = 4;
#else
constexpr size_t LANES = 1;
#endif

using Lanes = int32_t __attribute__((vector_size(4 * LANES)));
using ShortLanes = uint16_t __attribute__((vector_size(2 * LANES)));

template <class Vector = Lanes>
Vector load(const void* values) {
    Vector vector;
    __builtin_memcpy(&vector, values, sizeof vector);
    return vector;
}

inline void store(uint16_t* output, Lanes values) {
    const ShortLanes narrowed = __builtin_convertvector(values, ShortLanes);
    __builtin_memcpy(output, &narrowed, sizeof narrowed);
}

template <class T>
T select_min(T first, T second) {
    return first < second ? first : second;
}

inline Lanes get_lane_indices() {
    static constexpr int32_t INDICES[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(INDICES);
}

// For each lane mask, the shuffle that moves the selected lanes to the front.
template <size_t UNITS_PER_LANE>
struct CompressShuffleTable {
    uint8_t indices[1 << LANES][LANES * UNITS_PER_LANE] = {};
    constexpr CompressShuffleTable() {
        for (size_t lane_mask = 0; lane_mask < 1 << LANES; ++lane_mask)
            for (size_t unit = 0, count = 0; unit < LANES * UNITS_PER_LANE; ++unit)
                if (lane_mask >> (unit / UNITS_PER_LANE) & 1)
                    indices[lane_mask][count++] = uint8_t(unit);
    }
};

// get_sign_mask returns one bit per lane. compress_store writes a full vector that starts with the
// lanes in `lane_mask`.
#if defined(__AVX512F__)
inline unsigned get_sign_mask(Lanes values) { return _mm512_movepi32_mask(__m512i(values)); }

inline void compress_store(uint32_t* output, unsigned lane_mask, Lanes values) {
    _mm512_storeu_si512(output, _mm512_maskz_compress_epi32(__mmask16(lane_mask), __m512i(values)));
}
#elif defined(__AVX2__)
constexpr CompressShuffleTable<1> SHUFFLE_TABLE;

inline unsigned get_sign_mask(Lanes values) { return _mm256_movemask_ps(__m256(values)); }

inline void compress_store(uint32_t* output, unsigned lane_mask, Lanes values) {
    const __m256i permutation =
        _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)SHUFFLE_TABLE.indices[lane_mask]));
    _mm256_storeu_si256((__m256i*)output,
                        _mm256_permutevar8x32_epi32(__m256i(values), permutation));
}
#elif defined(__aarch64__)
constexpr CompressShuffleTable<4> SHUFFLE_TABLE;

inline unsigned get_sign_mask(Lanes values) { return vaddvq_s32(values >> 31 & Lanes{1, 2, 4, 8}); }

inline void compress_store(uint32_t* output, unsigned lane_mask, Lanes values) {
    vst1q_u32(output, uint32x4_t(vqtbl1q_u8(uint8x16_t(values),
                                            vld1q_u8(SHUFFLE_TABLE.indices[lane_mask]))));
}
#else
inline unsigned get_sign_mask(Lanes values) { return values[0] < 0; }

inline void compress_store(uint32_t* output, unsigned, Lanes values) { *output = values[0]; }
#endif

inline size_t count_lanes(unsigned lane_mask) {
    return LANES == 1 ? lane_mask : __builtin_popcount(lane_mask);
}

}  // namespace
}  // namespace colorsal
