// The constants of RC and HC, shared by the C++ and CUDA kernels.
#pragma once

namespace colorsal {

constexpr int LEVELS = 12;
constexpr double LEVEL_SCALE = 11.9999;
constexpr int BINS = LEVELS * LEVELS * LEVELS;
constexpr int SUM_SCALE = 65535;  // colors are summed as integers, so that the order never matters
constexpr int MIN_COLORS = 10;
constexpr int MAX_COLORS = 256;

constexpr double BORDER_LIMIT = 0.4;
constexpr double CENTER_FALLOFF = 9.0;

// A range below this fraction of the maximum is rounding error, and is not normalized.
constexpr double MIN_RELATIVE_RANGE = 1e-6;

}  // namespace colorsal
