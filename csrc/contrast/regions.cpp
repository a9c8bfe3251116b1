#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "contrast.h"
#include "threads.h"

namespace colorsal {
namespace {

// The sum of |x - point| for x from `start` up to `end`.
double sum_distances(int64_t start, int64_t end, double point) {
    const int64_t split = std::min(std::max(int64_t(point) + 1, start), end);
    return double(split - start) * (point - double(start + split - 1) / 2) +
           double(end - split) * (double(split + end - 1) / 2 - point);
}

}  // namespace

// Pixel counts by color, outside and inside the border. Neighbors mostly share a color, so they
// are interleaved over several counters.
class Regions::ColorCounter {
  public:
    void increment_count(uint32_t color, bool in_border, size_t x) {
        ++counts_[color][in_border][x % STREAM_COUNT];
    }

    ColorCount pop_count(int32_t color) {
        int32_t sums[2] = {};
        for (int in_border = 0; in_border < 2; ++in_border)
            for (int32_t& count : counts_[color][in_border]) sums[in_border] += count, count = 0;
        return {color, sums[0] + sums[1], sums[0]};
    }

  private:
    static constexpr size_t STREAM_COUNT = 4;
    int32_t counts_[MAX_COLORS][2][STREAM_COUNT] = {};
};

Regions::Regions(Plane<const int32_t> labels, size_t count, BorderMask border)
    : width_(labels.width),
      height_(labels.height),
      region_count_(count),
      border_(border),
      regions_(arena_.allocate_filled<Region>(count + 1, {})) {
    uint32_t* const ends = arena_.allocate_array<uint32_t>(width_ * height_ + 16);
    size_t run_count = 0;
    for (size_t y = 0; y < height_; ++y) {
        const size_t column_bounds[] = {0, border.side, width_ - border.side, width_};
        for (int section = 0; section < 3; ++section) {
            const size_t left = column_bounds[section], length = column_bounds[section + 1] - left,
                         first = run_count;
            if (!length) continue;
            const int32_t* const row = labels.values + y * width_ + left;
            run_count += get_contrast_kernels().find_label_changes(row, length, ends + run_count);
            ends[run_count++] = uint32_t(length);
            for (size_t run = first, start = 0; run < run_count; ++run) {
                if (uint32_t(row[start]) >= count)
                    throw std::invalid_argument("labels must be in the range [0, count)");
                Region& region = regions_[row[start]];
                ++region.first_run;
                region.area += uint32_t(ends[run] - start);
                start = ends[run];
                ends[run] += uint32_t(left);
            }
        }
    }
    for (size_t region = 0; region < count; ++region) {
        if (!regions_[region].area)
            throw std::invalid_argument("labels must contain every value in [0, count)");
        regions_[region + 1].first_run += regions_[region].first_run;
    }

    runs_ = arena_.allocate_array<Run>(run_count);
    for (size_t run = run_count, y = height_; run--;) {  // counting sort by region, in reverse
        y -= ends[run] == width_;
        const uint32_t previous_end = run ? ends[run - 1] : 0,
                       start = previous_end == width_ ? 0 : previous_end;
        runs_[--regions_[labels.values[y * width_ + start]].first_run] = {uint32_t(y), start,
                                                                          ends[run]};
    }
}

size_t Regions::compute_statistics(PixelColors colors, RegionShapes shapes, size_t thread_count) {
    for (size_t region = 0; region < region_count_; ++region)
        regions_[region + 1].first_count =
            regions_[region].first_count +
            std::min<uint32_t>(regions_[region].area, colors.color_count);
    counts_ = arena_.allocate_array<ColorCount>(regions_[region_count_].first_count);
    const size_t chunk_size = region_count_ / (16 * thread_count) + 1;
    parallel_for_range(region_count_, chunk_size, thread_count,
                       [&](size_t first, size_t end, size_t) {
                           ColorCounter counter;
                           for (size_t region = first; region < end; ++region) {
                               compute_shape(region, shapes);
                               count_colors(region, colors, counter);
                           }
                       });
    size_t total = 0;
    for (size_t region = 0; region < region_count_; ++region) total += regions_[region].color_count;
    return total;
}

void Regions::compute_shape(size_t region, RegionShapes shapes) const {
    const Run* const first = runs_ + regions_[region].first_run;
    const Run* const last = runs_ + regions_[region + 1].first_run;
    const double area = regions_[region].area, width = double(width_), height = double(height_);
    double x = 0, y = 0, mean_dx = 0, mean_dy = 0, side_border_area = 0, top_border_area = 0;
    for (const Run* run = first; run != last; ++run) {
        const double length = run->end - run->start;
        x += length * (run->start + run->end - 1) / 2;
        y += length * run->y;
        mean_dx += sum_distances(run->start, run->end, width / 2);
        mean_dy += length * std::abs(run->y - height / 2);
        side_border_area += is_in_side_border(*run) ? length : 0;
        top_border_area += is_in_top_or_bottom_border(*run) ? length : 0;
    }
    shapes.areas[region] = area;
    shapes.centers[2 * region] = x / (area * width);
    shapes.centers[2 * region + 1] = y / (area * height);
    mean_dx /= area * width;
    mean_dy /= area * height;
    shapes.center_priors[region] =
        std::exp(-CENTER_FALLOFF * (mean_dx * mean_dx + mean_dy * mean_dy));

    double x_deviation_sum = 0, y_deviation_sum = 0;
    if (side_border_area + top_border_area > 0)
        for (const Run* run = first; run != last; ++run) {
            x_deviation_sum += sum_distances(run->start, run->end, x / area);
            y_deviation_sum += (run->end - run->start) * std::abs(run->y - y / area);
        }
    // The original RC divides each pixel count by the width of the other strip, which can be 0.
    auto compute_border_ratio = [&](double pixels, uint32_t strip_width, double deviation_sum) {
        return pixels / (4 * std::max(strip_width, 1u) * (deviation_sum / area + 1e-200));
    };
    shapes.unmasked[region] =
        compute_border_ratio(side_border_area, border_.top, y_deviation_sum) +
            compute_border_ratio(top_border_area, border_.side, x_deviation_sum) <=
        BORDER_LIMIT;
}

void Regions::count_colors(size_t region_index, PixelColors colors, ColorCounter& counter) {
    Region& region = regions_[region_index];
    auto for_each_pixel = [&](auto visit) {
        const Run* const last = runs_ + regions_[region_index + 1].first_run;
        for (const Run* cursor = runs_ + region.first_run; cursor != last; ++cursor) {
            const Run run = *cursor;
            const uint16_t* const bins = colors.bins + run.y * width_;
            const bool in_border = is_in_side_border(run) || is_in_top_or_bottom_border(run);
            for (size_t x = run.start; x < run.end; ++x)
                visit(colors.color_of_bin[bins[x]], in_border, x);
        }
    };
    for_each_pixel([&](uint32_t color, bool in_border, size_t x) {
        counter.increment_count(color, in_border, x);
    });

    ColorCount* const counts = counts_ + region.first_count;
    uint32_t entry_count = 0;
    auto pop_count = [&](uint32_t color, auto...) {
        counts[entry_count] = counter.pop_count(color);
        entry_count += counts[entry_count].pixels > 0;
    };
    if (region.area < colors.color_count) for_each_pixel(pop_count);
    else
        for (uint32_t color = 0; color < colors.color_count; ++color) pop_count(color);
    region.color_count = entry_count;
}

void Regions::export_counts(int32_t* starts, int32_t* colors, int32_t* pixels,
                            int32_t* inner_pixels) const {
    int32_t index = 0;
    for (size_t region = 0; region < region_count_; ++region) {
        starts[region] = index;
        const ColorCount* count = counts_ + regions_[region].first_count;
        for (uint32_t i = 0; i < regions_[region].color_count; ++i, ++index, ++count)
            colors[index] = count->color, pixels[index] = count->pixels,
            inner_pixels[index] = count->inner_pixels;
    }
    starts[region_count_] = index;
}

}  // namespace colorsal
