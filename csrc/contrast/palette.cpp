#include <algorithm>
#include <array>
#include <functional>

#include "contrast.h"
#include "threads.h"

namespace colorsal {

Palette find_palette(const Image& image, int64_t max_rare_pixel_count, size_t thread_count,
                     uint16_t* bins) {
    const size_t pixel_count = image.width * image.height;
    struct Histogram {
        BinTotals totals;
    };
    std::vector<Histogram> histograms(thread_count);
    parallel_for_range(pixel_count, HISTOGRAM_CHUNK_SIZE, thread_count,
                       [&](size_t first, size_t end, size_t thread) {
                           const ContrastKernels& kernels = get_contrast_kernels();
                           const auto accumulate_histogram =
                               image.is_float ? kernels.accumulate_float_histogram
                                              : kernels.accumulate_byte_histogram;
                           accumulate_histogram(image.get_pixel_address(first, 0), end - first,
                                                bins + first, histograms[thread].totals);
                       });
    BinTotals& totals = histograms[0].totals;
    for (size_t thread = 1; thread < histograms.size(); ++thread)
        for (int bin = 0; bin < BINS; ++bin)
            for (int i = 0; i < 4; ++i) totals[bin][i] += histograms[thread].totals[bin][i];

    int64_t keys[BINS];
    size_t occupied_bin_count = 0;
    for (int bin = 0; bin < BINS; ++bin) {
        keys[occupied_bin_count] = totals[bin][0] * BINS + bin;
        occupied_bin_count += totals[bin][0] > 0;
    }
    std::sort(keys, keys + occupied_bin_count, std::greater<>());
    size_t color_count = occupied_bin_count;
    while (color_count > 1 && keys[color_count - 1] / BINS < max_rare_pixel_count)
        max_rare_pixel_count -= keys[--color_count] / BINS;
    color_count = std::max(std::min<size_t>(color_count, MAX_COLORS),
                           std::min<size_t>(MIN_COLORS, occupied_bin_count));

    int32_t ranked_bins[BINS], colors[BINS];
    for (size_t rank = 0; rank < occupied_bin_count; ++rank)
        ranked_bins[rank] = int32_t(keys[rank] % BINS);
    get_contrast_kernels().find_nearest_bins(ranked_bins, occupied_bin_count, color_count, colors);
    Palette palette;
    std::vector<std::array<int64_t, 4>> sums(color_count);
    for (size_t rank = 0; rank < occupied_bin_count; ++rank) {
        palette.color_of_bin[ranked_bins[rank]] = uint8_t(colors[rank]);
        for (int i = 0; i < 4; ++i) sums[colors[rank]][i] += totals[ranked_bins[rank]][i];
    }
    for (const auto& sum : sums) {
        palette.areas.push_back(double(sum[0]));
        for (int i = 1; i < 4; ++i)
            palette.rgb.push_back(float(double(sum[i]) / double(sum[0] * SUM_SCALE)));
    }
    return palette;
}

}  // namespace colorsal
