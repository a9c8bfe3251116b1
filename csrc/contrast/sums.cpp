#include <algorithm>
#include <cmath>
#include <vector>

#include "contrast.h"
#include "threads.h"

namespace colorsal {
namespace {

// In units of sqrt(sigma_dist). Both keep the relative error of a spatial weight near 1e-8.
constexpr double KNOT_STEP = 0.36, KNOT_MARGIN = 2.1;
constexpr double SQRT_PI = 1.7724538509055160;

double sum_over_region(ColorCounts counts, size_t region, const double* color_values) {
    double sum = 0;
    for (int32_t index = counts.starts[region]; index < counts.starts[region + 1]; ++index)
        sum += counts.pixels[index] * color_values[counts.colors[index]];
    return sum;
}

void sum_pairwise(ColorCounts counts, ColorDistances distances, const double* centers,
                  double sigma_dist, double* sums) {
    const ContrastKernels& kernels = get_contrast_kernels();
    // Indexed by color and then by region, so that the inner loop over regions is contiguous.
    const size_t regions = counts.region_count;
    std::vector<double> distances_to_regions(distances.count * regions), contrasts(regions);
    alignas(64) double distances_to_region[MAX_COLORS];
    std::fill_n(sums, regions, 0);
    for (size_t region = 0; region < regions; ++region) {
        std::fill_n(contrasts.begin(), region, 0);
        for (int32_t index = counts.starts[region]; index < counts.starts[region + 1]; ++index)
            kernels.add_scaled(&distances_to_regions[counts.colors[index] * regions],
                               counts.pixels[index], region, contrasts.data());
        for (size_t other_index = 0; other_index < region; ++other_index) {
            const double dx = centers[2 * region] - centers[2 * other_index];
            const double dy = centers[2 * region + 1] - centers[2 * other_index + 1];
            const double contrast =
                contrasts[other_index] * std::exp(-(dx * dx + dy * dy) / sigma_dist);
            sums[region] += contrast;
            sums[other_index] += contrast;
        }
        kernels.compute_region_distances(counts, region, distances, distances_to_region);
        for (size_t color = 0; color < distances.count; ++color)
            distances_to_regions[color * regions + region] = distances_to_region[color];
    }
}

// A Gaussian of the distance between two points is the integral of the product of two narrower
// Gaussians centered on them. Quadrature on a grid of knots makes the cost linear in the region
// count.
class QuadratureGrid {
  public:
    explicit QuadratureGrid(double sigma_dist)
        : sigma_(std::sqrt(sigma_dist)),
          side_length_(size_t((1 / sigma_ + 2 * KNOT_MARGIN) / KNOT_STEP) + 2) {}

    size_t size() const { return side_length_ * side_length_; }

    // Evaluates the narrow Gaussian centered on `point` at every knot. The result is valid until
    // the next call.
    const double* compute_weights(const double* point) {
        axis_weights_.resize(2 * side_length_);
        knot_weights_.resize(size());
        for (size_t i = 0; i < 2 * side_length_; ++i) {
            const double offset = point[i / side_length_] / sigma_ -
                                  (double(i % side_length_) * KNOT_STEP - KNOT_MARGIN);
            axis_weights_[i] = std::exp(-2 * offset * offset) * std::sqrt(2 * KNOT_STEP / SQRT_PI);
        }
        for (size_t row = 0; row < side_length_; ++row)
            for (size_t column = 0; column < side_length_; ++column)
                knot_weights_[row * side_length_ + column] =
                    axis_weights_[row] * axis_weights_[side_length_ + column];
        return knot_weights_.data();
    }

  private:
    const double sigma_;
    const size_t side_length_;
    std::vector<double> axis_weights_, knot_weights_;
};

void sum_by_quadrature(ColorCounts counts, ColorDistances distances, const double* centers,
                       QuadratureGrid grid, size_t thread_count, double* sums) {
    const ContrastKernels& kernels = get_contrast_kernels();
    // Indexed by color and knot: the weighted pixel count, and the summed distance to all pixels.
    const size_t colors = distances.count, count = grid.size();
    std::vector<double> pixel_weights(colors * count), distance_sums(colors * count);
    for (size_t region = 0; region < counts.region_count; ++region) {
        const double* const knot_weights = grid.compute_weights(centers + 2 * region);
        for (int32_t index = counts.starts[region]; index < counts.starts[region + 1]; ++index)
            kernels.add_scaled(knot_weights, counts.pixels[index], count,
                               &pixel_weights[counts.colors[index] * count]);
    }
    parallel_for(colors, thread_count, [&](size_t color, size_t) {
        for (size_t other_index = 0; other_index < colors; ++other_index)
            kernels.add_scaled(&pixel_weights[other_index * count],
                               distances.values[color * colors + other_index], count,
                               &distance_sums[color * count]);
    });
    parallel_for_range(
        counts.region_count, 64, thread_count, [&](size_t first, size_t end, size_t) {
            QuadratureGrid local_grid = grid;
            alignas(64) double distances_to_region[MAX_COLORS];
            for (size_t region = first; region < end; ++region) {
                const double* const knot_weights = local_grid.compute_weights(centers + 2 * region);
                kernels.compute_region_distances(counts, region, distances, distances_to_region);
                // Subtract the region's contrast with itself.
                double sum = -kernels.compute_dot_product(knot_weights, knot_weights, count) *
                             sum_over_region(counts, region, distances_to_region);
                for (int32_t index = counts.starts[region]; index < counts.starts[region + 1];
                     ++index)
                    sum += counts.pixels[index] *
                           kernels.compute_dot_product(
                               knot_weights, &distance_sums[counts.colors[index] * count], count);
                sums[region] = sum;
            }
        });
}

}  // namespace

void compute_contrast_sums(ColorCounts counts, ColorDistances distances, const double* centers,
                           double sigma_dist, size_t thread_count, double* sums) {
    const QuadratureGrid grid(sigma_dist);
    if (counts.region_count <= grid.size())
        sum_pairwise(counts, distances, centers, sigma_dist, sums);
    else sum_by_quadrature(counts, distances, centers, grid, thread_count, sums);
}

}  // namespace colorsal
