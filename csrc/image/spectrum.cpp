// The spectral residual (Hou and Zhang 2007). At this size, a library call per step would take four
// times as long as this kernel.
#include "image_kernels.h"

namespace colorsal {
namespace {

constexpr size_t N = SPECTRUM_SIDE;

// Rows are padded to avoid cache set conflicts along a column.
template <class T>
struct alignas(64) SquareMatrix {
    T rows[N][N + 64 / sizeof(T)];
    T* operator[](size_t row) { return rows[row]; }
};

// Double precision keeps the rounding error of a zero frequency component far below
// MAGNITUDE_EPSILON.
struct ComplexMatrix {
    SquareMatrix<double> real, imaginary;
};
constexpr double MAGNITUDE_EPSILON = 1e-9;
constexpr float MAX_ROUNDING_ERROR = 4e-6f;  // relative, after downsampling a constant image

struct FftTables {
    double cosines[N / 2], sines[N / 2];
    size_t bit_reversed[N] = {};
    FftTables() {
        for (size_t i = 0; i < N / 2; ++i) {
            cosines[i] = __builtin_cos(6.283185307179586 * double(i) / N);
            sines[i] = -__builtin_sin(6.283185307179586 * double(i) / N);
        }
        for (size_t i = 1; i < N; ++i) bit_reversed[i] = bit_reversed[i / 2] / 2 + i % 2 * N / 2;
    }
};

// Computes the FFT of every column in place. Output rows are in bit-reversed order.
void compute_column_ffts(ComplexMatrix& values, const FftTables& tables) {
    for (size_t half = N / 2; half; half /= 2)
        for (size_t start = 0; start < N; start += 2 * half)
            for (size_t i = 0; i < half; ++i) {
                const size_t upper = start + i, lower = upper + half,
                             twiddle_index = i * (N / 2 / half);
                const double cosine = tables.cosines[twiddle_index],
                             sine = tables.sines[twiddle_index];
#pragma omp simd
                for (size_t x = 0; x < N; ++x) {
                    const double a = values.real[upper][x], b = values.imaginary[upper][x];
                    const double c = values.real[lower][x], d = values.imaginary[lower][x];
                    values.real[upper][x] = a + c;
                    values.imaginary[upper][x] = b + d;
                    values.real[lower][x] = (a - c) * cosine - (b - d) * sine;
                    values.imaginary[lower][x] = (a - c) * sine + (b - d) * cosine;
                }
            }
}

// Overwrites `values`. `result` is transposed, and its rows are in bit-reversed order.
void compute_fft_2d(ComplexMatrix& values, ComplexMatrix& result, const FftTables& tables) {
    compute_column_ffts(values, tables);
    for (size_t x = 0; x < N; ++x)
        for (size_t y = 0; y < N; ++y) {
            result.real[x][y] = values.real[tables.bit_reversed[y]][x];
            result.imaginary[x][y] = values.imaginary[tables.bit_reversed[y]][x];
        }
    compute_column_ffts(result, tables);
}

// Applies `filter(before, center, after)` horizontally and then vertically, with mirrored borders.
template <class Filter>
void filter_neighbors(SquareMatrix<float>& values, Filter filter) {
    SquareMatrix<float> row_filtered;
    for (size_t y = 0; y < N; ++y) {
        float padded_row[N + 2];
        for (size_t x = 0; x < N; ++x) padded_row[x + 1] = values[y][x];
        padded_row[0] = values[y][1];
        padded_row[N + 1] = values[y][N - 2];
        for (size_t x = 0; x < N; ++x)
            row_filtered[y][x] = filter(padded_row[x], padded_row[x + 1], padded_row[x + 2]);
    }
    for (size_t y = 0; y < N; ++y) {
        const float *above = row_filtered[y ? y - 1 : 1],
                    *below = row_filtered[y + 1 < N ? y + 1 : N - 2];
        for (size_t x = 0; x < N; ++x)
            values[y][x] = filter(above[x], row_filtered[y][x], below[x]);
    }
}

// Newton's method for the inverse cube root, initialized by dividing the exponent by 3.
float compute_cube_root(float value) {
    int32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    bits = 0x54A2'0000 - int32_t(float(bits) * (1.f / 3));
    float inverse;
    __builtin_memcpy(&inverse, &bits, sizeof bits);
    for (int step = 0; step < 3; ++step)
        inverse += inverse * (1.f / 3) * (1 - value * inverse * inverse * inverse);
    return value * inverse * inverse;
}

bool compute_residual(float* gray, float white_level) {
    int differing_count = 0;
    for (size_t i = 0; i < N * N; ++i)
        differing_count += __builtin_fabsf(gray[i] - gray[0]) > MAX_ROUNDING_ERROR * white_level;
    if (!differing_count) return false;

    static const FftTables tables;
    ComplexMatrix values, result;
    for (size_t y = 0; y < N; ++y)
        for (size_t x = 0; x < N; ++x)
            values.real[y][x] = gray[y * N + x] * (1 / white_level), values.imaginary[y][x] = 0;
    compute_fft_2d(values, result, tables);

    SquareMatrix<float> magnitudes, local_mean;
    for (size_t y = 0; y < N; ++y) {
        const double *real = result.real[tables.bit_reversed[y]],
                     *imaginary = result.imaginary[tables.bit_reversed[y]];
        for (size_t x = 0; x < N; ++x) {
            magnitudes[y][x] =
                __builtin_sqrtf(float(real[x] * real[x] + imaginary[x] * imaginary[x]));
            local_mean[y][x] = magnitudes[y][x] + float(MAGNITUDE_EPSILON);
        }
    }
    filter_neighbors(local_mean, [](float before, float center, float after) {
        return compute_cube_root(before * center * after);
    });

    // The inverse transform is that of the conjugate. A frequency of exactly 0 has the phase 0.
    for (size_t y = 0; y < N; ++y) {
        const double *real = result.real[tables.bit_reversed[y]],
                     *imaginary = result.imaginary[tables.bit_reversed[y]];
#pragma omp simd
        for (size_t x = 0; x < N; ++x) {
            const float is_zero = magnitudes[y][x] == 0;
            const double factor = (magnitudes[y][x] + float(MAGNITUDE_EPSILON)) /
                                  (local_mean[y][x] * (magnitudes[y][x] + is_zero));
            values.real[y][x] = (real[x] + is_zero) * factor;
            values.imaginary[y][x] = -imaginary[x] * factor;
        }
    }
    compute_fft_2d(values, result, tables);

    SquareMatrix<float>& energy = local_mean;
    for (size_t y = 0; y < N; ++y) {
        const double *real = result.real[tables.bit_reversed[y]],
                     *imaginary = result.imaginary[tables.bit_reversed[y]];
        for (size_t x = 0; x < N; ++x)
            energy[y][x] = float(real[x] * real[x] + imaginary[x] * imaginary[x]);
    }
    filter_neighbors(energy, [](float before, float center, float after) {
        return (before + after) * 0.25f + center * 0.5f;
    });
    for (size_t y = 0; y < N; ++y)
        for (size_t x = 0; x < N; ++x) gray[y * N + x] = energy[y][x];
    return true;
}

}  // namespace

const SpectrumKernels INSTRUCTION_SET::spectrum_kernels = {compute_residual};

}  // namespace colorsal
