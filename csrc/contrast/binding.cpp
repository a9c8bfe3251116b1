#include "binding.h"

#include <algorithm>

#include "contrast.h"
#include "threads.h"

namespace colorsal {
namespace {

ColorDistances view_distances(const Array<float>& distances) {
    const Plane<const float> table = view_plane(distances);
    check_argument(
        distances.ndim() == 2 && table.width == table.height && table.width <= MAX_COLORS,
        "distances must be square, with at most MAX_COLORS rows");
    return {table.values, table.width};
}

py::tuple compute_palette(const py::array& rgb, int64_t max_rare_pixel_count, size_t thread_count) {
    const Image image = view_image(rgb);
    Array<uint16_t> bins({image.height, image.width});
    const Palette palette = run_without_gil([&] {
        return find_palette(image, max_rare_pixel_count, std::max<size_t>(thread_count, 1),
                            bins.mutable_data());
    });
    const py::ssize_t count = palette.areas.size();
    return py::make_tuple(bins, Array<uint8_t>(BINS, palette.color_of_bin),
                          Array<double>(count, palette.areas.data()),
                          Array<float>({count, py::ssize_t(3)}, palette.rgb.data()));
}

Array<float> compute_color_distances(const Array<float>& lab) {
    check_argument(lab.ndim() == 2 && lab.shape(0) <= MAX_COLORS && lab.shape(1) == 3,
                   "lab must have shape (n, 3), with n at most MAX_COLORS");
    Array<float> distances({lab.shape(0), lab.shape(0)});
    get_contrast_kernels().compute_color_distances(lab.data(), lab.shape(0),
                                                   distances.mutable_data());
    return distances;
}

py::tuple describe_regions(const Array<int32_t>& labels, size_t count, const Array<uint16_t>& bins,
                           const Array<uint8_t>& color_of_bin, uint32_t side, uint32_t top,
                           size_t thread_count) {
    const Plane<const int32_t> image = view_plane(labels);
    check_argument(
        labels.ndim() == 2 && bins.size() == labels.size() && color_of_bin.size() == BINS,
        "labels must be 2-D, bins must have its size, and color_of_bin must have BINS values");
    check_argument(2 * side <= image.width && 2 * top <= image.height,
                   "side and top must be at most half of the width and height of labels");
    const size_t color_count =
        *std::max_element(color_of_bin.data(), color_of_bin.data() + BINS) + 1;
    Array<double> areas(count), centers({count, size_t(2)}), center_priors(count);
    Array<bool> unmasked(count);
    const RegionShapes shapes = {areas.mutable_data(), centers.mutable_data(),
                                 center_priors.mutable_data(), unmasked.mutable_data()};
    std::optional<Regions> regions;
    const size_t entry_count = run_without_gil([&] {
        regions.emplace(image, count, BorderMask{side, top});
        return regions->compute_statistics({bins.data(), color_of_bin.data(), color_count}, shapes,
                                           std::max<size_t>(thread_count, 1));
    });
    Array<int32_t> starts(count + 1), colors(entry_count), pixels(entry_count),
        inner_pixels(entry_count);
    regions->export_counts(starts.mutable_data(), colors.mutable_data(), pixels.mutable_data(),
                           inner_pixels.mutable_data());
    return py::make_tuple(py::make_tuple(starts, colors, pixels, inner_pixels), areas, centers,
                          center_priors, unmasked);
}

Array<double> compute_region_contrast(const Array<int32_t>& starts, const Array<int32_t>& colors,
                                      const Array<int32_t>& pixels, const Array<float>& distances,
                                      const Array<double>& centers, double sigma_dist,
                                      size_t thread_count) {
    const size_t count = centers.size() / 2;
    check_argument(size_t(starts.size()) == count + 1 && starts.at(count) == colors.size() &&
                       pixels.size() == colors.size(),
                   "the sizes of starts, colors and pixels do not match centers");
    const ColorDistances table = view_distances(distances);
    Array<double> sums(count);
    run_without_gil([&] {
        compute_contrast_sums({count, starts.data(), colors.data(), pixels.data()}, table,
                              centers.data(), sigma_dist, thread_count, sums.mutable_data());
    });
    return sums;
}

Array<double> compute_neighborhood_means(const Array<float>& distances, size_t size,
                                         const Array<double>& scores,
                                         const Array<double>& weights) {
    const ColorDistances table = view_distances(distances);
    check_argument(size_t(scores.size()) == table.count && weights.size() == scores.size(),
                   "scores and weights must have one value per row of distances");
    Array<double> means(table.count);
    get_contrast_kernels().compute_neighborhood_means(
        table, std::min(size, table.count), scores.data(), weights.data(), means.mutable_data());
    return means;
}

template <class Index>
Array<float> render_map(const Array<Index>& indices, const Array<float>& scores, size_t side,
                        size_t top, size_t thread_count) {
    const RenderInput<Index> render_input = {view_plane(indices), scores.data(), side, top};
    const size_t width = render_input.indices.width, height = render_input.indices.height;
    check_argument(2 * side <= width, "side must be at most half of the width of indices");
    Array<float> map({height, width});
    float* const output = map.mutable_data();
    const ContrastKernels& kernels = get_contrast_kernels();
    run_without_gil([&] {
        const size_t strip_height = (size_t(1) << 19) / width + 16;
        parallel_for_range(
            height, strip_height, thread_count, [&](size_t first, size_t end, size_t) {
                std::vector<float> row_buffers(4 * width + 2);
                if constexpr (sizeof(Index) == 2)
                    kernels.render_bins(render_input, first, end, row_buffers.data(), output);
                else kernels.render_labels(render_input, first, end, row_buffers.data(), output);
            });
    });
    return map;
}

template <class Value>
Array<Value> normalize_range(Array<Value> values) {
    check_argument(values.size() > 0, "values must not be empty");
    Value* const data = values.mutable_data();
    if constexpr (sizeof(Value) == 8) get_contrast_kernels().normalize_doubles(data, values.size());
    else run_without_gil([&] { get_contrast_kernels().normalize_floats(data, values.size()); });
    return values;
}

}  // namespace

void bind_contrast(py::module_& module) {
    module.attr("BINS") = BINS;
    module.attr("MAX_COLORS") = MAX_COLORS;
    module.def("compute_palette", compute_palette);
    module.def("compute_color_distances", compute_color_distances);
    module.def("describe_regions", describe_regions);
    module.def("compute_contrast_sums", compute_region_contrast);
    module.def("compute_neighborhood_means", compute_neighborhood_means);
    module.def("render_map", render_map<int32_t>);
    module.def("render_map", render_map<uint16_t>);
    module.def("normalize_range", normalize_range<double>, "values"_a.noconvert());
    module.def("normalize_range", normalize_range<float>, "values"_a.noconvert());
}

}  // namespace colorsal
