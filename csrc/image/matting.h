// The per-pixel loops of _editing/matting.py, which describes the method.
#pragma once

#include "image_kernels.h"

namespace colorsal {

// The weight, the three sums and the six products of a cell's colors.
constexpr size_t MOMENT_COUNT = 10;

// A local linear model of alpha as a function of color. Colors are in 0..255.
struct ColorModel {
    float slope[3], offset;  // alpha = slope . color + offset
    float variance;          // residual variance of alpha over the known pixels
    float foreground[3], background[3];
};

// A byte plane, and the sampling positions of a strip's pixels in it.
struct SampledBytes {
    Plane<const uint8_t> plane;
    LinearSamples rows, columns;
};

// Adds each cell's color moments to `moments`. A purity of 0 excludes the pixel, 1 marks it as
// possibly mixed, and 2 as pure.
void accumulate_moments(Plane<const uint8_t> rgb, const uint8_t* purities, size_t cell_size,
                        double* moments);

// Multiplies the alpha of `rgba` by the estimated matte, and subtracts the background color from
// partially transparent pixels.
void apply_matting(Plane<uint8_t> rgba, SampledBytes prior, SampledBytes uncertainty,
                   Plane<const ColorModel> models, LinearSamples model_rows,
                   LinearSamples model_columns);

}  // namespace colorsal
