// The steps of RC and HC other than segmentation: palette, region statistics and contrast.
#pragma once

#include <vector>

#include "arena.h"
#include "contrast_kernels.h"

namespace colorsal {

struct Palette {
    uint8_t color_of_bin[BINS] = {};
    std::vector<double> areas;
    std::vector<float> rgb;  // each color's mean
};

// Fills `bins` with each pixel's cell of the RGB cube. The rarest bins, with fewer than
// `max_rare_pixel_count` pixels in total, are merged into the nearest remaining bin.
Palette find_palette(const Image& image, int64_t max_rare_pixel_count, size_t thread_count,
                     uint16_t* bins);

// Widths of the masked strips at the sides, and at the top and bottom.
struct BorderMask {
    uint32_t side, top;
};

struct PixelColors {
    const uint16_t* bins;
    const uint8_t* color_of_bin;
    size_t color_count;
};

// Arrays with one value per region; `centers` has two.
struct RegionShapes {
    double *areas, *centers, *center_priors;
    bool* unmasked;
};

// Per-region statistics for RC. After this step, only rendering reads pixels.
class Regions {
  public:
    // Throws std::invalid_argument unless the labels are exactly 0 to `count` - 1.
    Regions(Plane<const int32_t> labels, size_t count, BorderMask border);

    // Returns the number of nonzero entries in the region-color histogram.
    size_t compute_statistics(PixelColors colors, RegionShapes shapes, size_t thread_count);

    // Writes the histogram in the layout of ColorCounts. `inner_pixels` excludes border pixels.
    void export_counts(int32_t* starts, int32_t* colors, int32_t* pixels,
                       int32_t* inner_pixels) const;

  private:
    // Consecutive pixels of one row with the same label, all inside or all outside the border.
    struct Run {
        uint32_t y, start, end;
    };
    struct ColorCount {
        int32_t color, pixels, inner_pixels;
    };
    struct Region {
        uint32_t first_run, area, first_count, color_count;
    };
    class ColorCounter;

    bool is_in_side_border(Run run) const {
        return run.start < border_.side || run.end > width_ - border_.side;
    }
    bool is_in_top_or_bottom_border(Run run) const {
        return run.y < border_.top || run.y >= height_ - border_.top;
    }
    void compute_shape(size_t region, RegionShapes shapes) const;
    void count_colors(size_t region, PixelColors colors, ColorCounter& counter);

    const size_t width_, height_, region_count_;
    const BorderMask border_;
    Arena arena_;
    Region* const regions_;  // with a sentinel element at the end
    Run* runs_;              // by region
    ColorCount* counts_ = nullptr;
};

// For each region, the color distance over all pairs of its pixels and other regions', weighted by
// a Gaussian of the distance between the regions' centers.
void compute_contrast_sums(ColorCounts counts, ColorDistances distances, const double* centers,
                           double sigma_dist, size_t thread_count, double* sums);

}  // namespace colorsal
