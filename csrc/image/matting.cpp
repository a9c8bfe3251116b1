#include "matting.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

namespace colorsal {
namespace {

constexpr size_t MODEL_VALUE_COUNT = sizeof(ColorModel) / sizeof(float);
constexpr size_t PURITY_LEVELS = 3;
constexpr double MIXED_WEIGHT = 1e-5;     // matters only in cells without pure pixels
constexpr float PRIOR_VARIANCE = 0.05f;   // at maximum uncertainty
constexpr float RESIDUAL_WEIGHT = 0.25f;  // scales the two-color model's residual
constexpr float MIN_MARGIN = 0.01f, MAX_MARGIN = 0.3f;

float interpolate(float first, float second, float fraction) {
    return first + (second - first) * fraction;
}

float clamp_to_unit(float value) { return std::clamp(value, 0.f, 1.f); }

void sample_row(const SampledBytes& bytes, size_t y, std::vector<float>& row) {
    const uint8_t* above = bytes.plane.values + bytes.rows.lower_indices[y] * bytes.plane.width;
    const uint8_t* below = bytes.plane.values + bytes.rows.upper_indices[y] * bytes.plane.width;
    const float fraction = bytes.rows.fraction[y];
    for (size_t x = 0; x < row.size(); ++x)
        row[x] = interpolate(above[x], below[x], fraction) / 255;
}

float sample_column(const std::vector<float>& row, LinearSamples columns, size_t x) {
    return interpolate(row[columns.lower_indices[x]], row[columns.upper_indices[x]],
                       columns.fraction[x]);
}

ColorModel interpolate_model(Plane<const ColorModel> models, LinearSamples rows, size_t y,
                             LinearSamples columns, size_t x) {
    float corners[2][2][MODEL_VALUE_COUNT], values[MODEL_VALUE_COUNT];
    for (size_t row = 0; row < 2; ++row) {
        const ColorModel* model_row =
            models.values + (row ? rows.upper_indices : rows.lower_indices)[y] * models.width;
        std::memcpy(corners[row][0], model_row + columns.lower_indices[x], sizeof values);
        std::memcpy(corners[row][1], model_row + columns.upper_indices[x], sizeof values);
    }
    const float x_fraction = columns.fraction[x];
    for (size_t i = 0; i < MODEL_VALUE_COUNT; ++i)
        values[i] = interpolate(interpolate(corners[0][0][i], corners[0][1][i], x_fraction),
                                interpolate(corners[1][0][i], corners[1][1][i], x_fraction),
                                rows.fraction[y]);
    ColorModel model;
    std::memcpy(&model, values, sizeof model);
    return model;
}

// The inverse-variance weighted mean of `prior` and the color model's alpha.
float estimate_alpha(const uint8_t* color, const ColorModel& model, float prior,
                     float uncertainty) {
    float color_alpha = model.offset, contrast = 1, squared_residual = 0;
    for (size_t c = 0; c < 3; ++c) color_alpha += model.slope[c] * color[c];
    color_alpha = clamp_to_unit(color_alpha);
    for (size_t c = 0; c < 3; ++c) {
        const float color_difference = model.foreground[c] - model.background[c];
        const float residual = color[c] - model.background[c] - color_alpha * color_difference;
        contrast += color_difference * color_difference;
        squared_residual += residual * residual;
    }
    const float variance = model.variance + RESIDUAL_WEIGHT * squared_residual / contrast + 1e-9f;
    const float gain = uncertainty * PRIOR_VARIANCE / (uncertainty * PRIOR_VARIANCE + variance);
    // Snap alpha to 0 or 1 within the noise margin, to avoid faint nonzero alpha in the background
    // and holes in the foreground.
    const float margin = std::min(MIN_MARGIN + 2 * std::sqrt(gain * variance), MAX_MARGIN);
    return clamp_to_unit((interpolate(prior, color_alpha, gain) - margin) / (1 - 2 * margin));
}

uint8_t round_to_byte(float value) { return uint8_t(std::clamp(value, 0.f, 255.f) + 0.5f); }

}  // namespace

void accumulate_moments(Plane<const uint8_t> rgb, const uint8_t* purities, size_t cell_size,
                        double* moments) {
    const size_t columns = divide_ceil(rgb.width, cell_size);
    for (size_t y = 0; y < rgb.height; ++y)
        for (size_t column = 0; column < columns; ++column) {
            // Integer sums are fast and exact. There is a sum for each level of purity.
            uint32_t sums[PURITY_LEVELS][9] = {}, counts[PURITY_LEVELS] = {};
            for (size_t x = column * cell_size; x < std::min((column + 1) * cell_size, rgb.width);
                 ++x) {
                const size_t purity = purities[y * rgb.width + x] % PURITY_LEVELS;
                if (!purity) continue;
                const uint8_t* color = rgb.values + 3 * (y * rgb.width + x);
                const uint32_t r = color[0], g = color[1], b = color[2];
                const uint32_t terms[] = {r, g, b, r * r, r * g, r * b, g * g, g * b, b * b};
                ++counts[purity];
                for (size_t i = 0; i < 9; ++i) sums[purity][i] += terms[i];
            }
            if (!counts[1] && !counts[2]) continue;
            double* const output = moments + (y / cell_size * columns + column) * MOMENT_COUNT;
            output[0] += counts[2] + MIXED_WEIGHT * counts[1];
            for (size_t i = 0; i < 9; ++i) output[1 + i] += sums[2][i] + MIXED_WEIGHT * sums[1][i];
        }
}

void apply_matting(Plane<uint8_t> rgba, SampledBytes prior, SampledBytes uncertainty,
                   Plane<const ColorModel> models, LinearSamples model_rows,
                   LinearSamples model_columns) {
    std::vector<float> priors(prior.plane.width), uncertainties(uncertainty.plane.width);
    for (size_t y = 0; y < rgba.height; ++y) {
        sample_row(prior, y, priors);
        sample_row(uncertainty, y, uncertainties);
        for (size_t x = 0; x < rgba.width; ++x) {
            uint8_t* const pixel = rgba.values + 4 * (y * rgba.width + x);
            float alpha = sample_column(priors, prior.columns, x);
            if (const float pixel_uncertainty =
                    sample_column(uncertainties, uncertainty.columns, x);
                pixel_uncertainty > 0) {
                const ColorModel model = interpolate_model(models, model_rows, y, model_columns, x);
                alpha = estimate_alpha(pixel, model, alpha, pixel_uncertainty);
                for (size_t c = 0; c < 3; ++c)
                    pixel[c] = round_to_byte(
                        pixel[c] + (1 - alpha) * (model.foreground[c] - model.background[c]));
            }
            pixel[3] = round_to_byte(alpha * pixel[3]);
            if (!pixel[3]) std::memset(pixel, 0, 3);
        }
    }
}

}  // namespace colorsal
