#include "binding.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "arena.h"
#include "matting.h"

namespace colorsal {
namespace {

// Source positions in [0, length) of output pixels [first, first + count) of `new_length`.
class Sampling {
  public:
    Sampling(size_t length, size_t new_length, size_t first, size_t count)
        : lower_indices_(count), upper_indices_(count), fractions_(count) {
        const double step = double(length) / double(new_length);
        for (size_t i = 0; i < count; ++i) {
            const double position = std::max((double(first + i) + 0.5) * step - 0.5, 0.0);
            lower_indices_[i] = uint32_t(position);
            upper_indices_[i] = std::min(lower_indices_[i] + 1, uint32_t(length - 1));
            fractions_[i] = float(position - lower_indices_[i]);
        }
    }
    Sampling(size_t length, size_t new_length) : Sampling(length, new_length, 0, new_length) {}

    operator LinearSamples() const {
        return {lower_indices_.data(), upper_indices_.data(), fractions_.data()};
    }

  private:
    std::vector<uint32_t> lower_indices_, upper_indices_;
    std::vector<float> fractions_;
};

// A triangle filter, widened when downsampling so that every source pixel contributes.
class TriangleFilter {
  public:
    TriangleFilter(size_t length, size_t new_length) {
        const double step = double(length) / double(new_length), support = std::max(step, 1.0);
        count_ = std::min(size_t(std::ceil(2 * support)), length);
        for (size_t i = 0; i < new_length; ++i) {
            const double center = (double(i) + 0.5) * step - 0.5;
            const double first =
                std::clamp(std::floor(center - support) + 1, 0.0, double(length - count_));
            const auto compute_weight = [&](size_t tap) {
                return std::max(support - std::abs(first + double(tap) - center), 0.0);
            };
            double total = 0;
            for (size_t tap = 0; tap < count_; ++tap) total += compute_weight(tap);
            for (size_t tap = 0; tap < count_; ++tap)
                weights_.push_back(float(compute_weight(tap) / total));
            first_.push_back(uint32_t(first));
        }
    }

    operator Taps() const { return {first_.data(), weights_.data(), count_}; }

  private:
    size_t count_;
    std::vector<uint32_t> first_;
    std::vector<float> weights_;
};

template <class T>
Plane<T> view_writable_plane(Array<T>& array) {
    const Plane<const T> plane = view_plane(array);
    return {array.mutable_data(), plane.width, plane.height};
}

Array<uint8_t> compute_block_means(const Array<uint8_t>& values, size_t block_size) {
    const size_t channels = values.ndim() == 3 ? values.shape(2) : 0;
    check_argument(channels == 1 || channels == 3 || channels == 4,
                   "image must have shape (H, W, C) with C of 1, 3 or 4");
    check_argument(1 <= block_size && block_size <= 64, "block must be in the range [1, 64]");
    const Plane<const uint8_t> image = view_plane(values);
    Array<uint8_t> means(
        {divide_ceil(image.height, block_size), divide_ceil(image.width, block_size), channels});
    {
        py::gil_scoped_release release;
        std::vector<uint16_t> sums(image.width * channels);
        get_image_kernels().compute_block_means(image, channels, block_size, sums.data(),
                                                means.mutable_data());
    }
    return means;
}

template <class T>
void upsample_map(const Array<float>& values, Array<T>& result) {
    const Plane<const float> map = view_plane(values);
    const Plane<T> output = view_writable_plane(result);
    check_argument(values.ndim() == 2 && result.ndim() == 2, "map and out must have shape (H, W)");
    const ImageKernels& kernels = get_image_kernels();
    py::gil_scoped_release release;
    const Sampling rows(map.height, output.height), columns(map.width, output.width);
    std::vector<float> row_buffers(2 * output.width);
    if constexpr (sizeof(T) == 1)
        kernels.upsample_to_bytes(map, rows, columns, row_buffers.data(), output);
    else kernels.upsample_to_floats(map, rows, columns, row_buffers.data(), output);
}

void resize_image(const Array<uint8_t>& values, Array<uint8_t>& result) {
    const Plane<const uint8_t> image = view_plane(values);
    const Plane<uint8_t> output = view_writable_plane(result);
    const size_t channels = values.size() / (image.width * image.height);
    check_argument((channels == 1 || channels == 3) &&
                       size_t(result.size()) == channels * output.width * output.height,
                   "image and out must both have 1 or 3 channels");
    py::gil_scoped_release release;
    std::vector<float> row_buffer(image.width * channels + 4);
    get_image_kernels().resize_image(image, channels, TriangleFilter(image.height, output.height),
                                     TriangleFilter(image.width, output.width), row_buffer.data(),
                                     output);
}

// Filters the rows of each plane. If `transposed`, each output plane is transposed.
template <class Value, class Weight>
Array<Weight> filter_rows(const Array<Value>& planes, const Array<uint32_t>& rows,
                          const Array<Weight>& weights, bool transposed) {
    check_argument(
        planes.ndim() == 3 && rows.ndim() == 2 && rows.size() == weights.size() && rows.size() > 0,
        "planes must be 3-D, and rows 2-D, non-empty and of the size of weights");
    const size_t count = planes.shape(0), height = planes.shape(1), width = planes.shape(2);
    const RowFilter<Weight> filter = {rows.data(), weights.data(), size_t(rows.shape(0)),
                                      size_t(rows.shape(1))};
    check_argument(filter.taps == 4 || filter.taps % 6 == 0,
                   "rows.shape[1] must be 4 or a multiple of 6");
    check_argument(*std::max_element(filter.rows, filter.rows + rows.size()) < height,
                   "an index in rows is out of range");
    Array<Weight> filtered(
        {count, transposed ? width : filter.length, transposed ? filter.length : width});
    const ImageKernels& kernels = get_image_kernels();
    run_without_gil([&] {
        Arena arena;
        Weight* const untransposed =
            transposed ? arena.allocate_array<Weight>(filter.length * width) : nullptr;
        for (size_t i = 0; i < count; ++i) {
            const Plane<const Value> plane = {planes.data() + i * height * width, width, height};
            Weight* const result = filtered.mutable_data() + i * filter.length * width;
            Weight* const target = transposed ? untransposed : result;
            if constexpr (sizeof(Value) == 1) kernels.filter_bytes(plane, filter, target);
            else if constexpr (sizeof(Value) == 4) kernels.filter_floats(plane, filter, target);
            else kernels.filter_doubles(plane, filter, target);
            if (!transposed) continue;
            if constexpr (sizeof(Weight) == 4)
                kernels.transpose_floats({untransposed, width, filter.length}, result);
            else kernels.transpose_doubles({untransposed, width, filter.length}, result);
        }
    });
    return filtered;
}

Array<uint8_t> convert_colors(const Array<uint8_t>& pixels, const Array<int32_t>& contributions,
                              const Array<uint8_t>& encoding_table) {
    check_argument(pixels.ndim() == 3 && pixels.shape(2) == 4, "pixels must have shape (H, W, 4)");
    check_argument(
        contributions.size() == 3 * 256 * 4 && encoding_table.size() == (1 << LIGHT_BITS) + 1,
        "contributions must have 3072 values, and encoding_table 2**LIGHT_BITS + 1");
    Array<uint8_t> converted({pixels.shape(0), pixels.shape(1), pixels.shape(2)});
    run_without_gil([&] {
        get_image_kernels().convert_colors(pixels.data(), pixels.size() / 4,
                                           {contributions.data(), encoding_table.data()},
                                           converted.mutable_data());
    });
    return converted;
}

Array<double> compute_color_moments(const Array<uint8_t>& image, const Array<uint8_t>& purities,
                                    size_t cell_size) {
    const Plane<const uint8_t> rgb = view_plane(image);
    check_argument(
        size_t(purities.size()) == rgb.width * rgb.height && image.size() == 3 * purities.size(),
        "rgb must have 3 channels, and purities one value per pixel");
    check_argument(1 <= cell_size && cell_size <= 64, "cell must be in the range [1, 64]");
    Array<double> moments(
        {divide_ceil(rgb.height, cell_size), divide_ceil(rgb.width, cell_size), MOMENT_COUNT});
    double* const output = moments.mutable_data();
    std::fill_n(output, moments.size(), 0);
    run_without_gil([&] { accumulate_moments(rgb, purities.data(), cell_size, output); });
    return moments;
}

void apply_matting_to_strip(Array<uint8_t>& strip, size_t top, size_t height,
                            const Array<uint8_t>& priors, const Array<uint8_t>& uncertainties,
                            const Array<float>& model_values) {
    const Plane<uint8_t> rgba = view_writable_plane(strip);
    const Plane<const uint8_t> prior = view_plane(priors), uncertainty = view_plane(uncertainties);
    const Plane<const float> values = view_plane(model_values);
    check_argument(strip.ndim() == 3 && strip.shape(2) == 4, "rgba must have shape (H, W, 4)");
    check_argument(top < height && rgba.height <= height - top,
                   "top + rgba.shape[0] must not exceed height");
    check_argument(prior.width == uncertainty.width && prior.height == uncertainty.height,
                   "prior and uncertainty must have the same shape");
    check_argument(
        size_t(model_values.nbytes()) == values.width * values.height * sizeof(ColorModel),
        "models must have shape (H, W, 11)");
    py::gil_scoped_release release;
    const Sampling rows(prior.height, height, top, rgba.height), columns(prior.width, rgba.width);
    apply_matting(rgba, {prior, rows, columns}, {uncertainty, rows, columns},
                  {reinterpret_cast<const ColorModel*>(values.values), values.width, values.height},
                  Sampling(values.height, height, top, rgba.height),
                  Sampling(values.width, rgba.width));
}

bool compute_spectral_residual(Array<float>& gray, float white_level) {
    check_argument(size_t(gray.size()) == SPECTRUM_SIDE * SPECTRUM_SIDE,
                   "gray must have 64 x 64 values");
    return get_spectrum_kernels().compute_residual(gray.mutable_data(), white_level);
}

}  // namespace

void bind_image(py::module_& module) {
    module.attr("SPECTRUM") = SPECTRUM_SIDE;
    module.def("compute_spectral_residual", compute_spectral_residual, "gray"_a.noconvert(),
               "white"_a);
    module.attr("LIGHT_BITS") = LIGHT_BITS;
    module.def("convert_colors", convert_colors);
    module.def("filter_rows", filter_rows<float, float>);
    module.def("filter_rows", filter_rows<uint8_t, float>);
    module.def("filter_rows", filter_rows<double, double>);
    module.def("compute_color_moments", compute_color_moments, "rgb"_a, "purities"_a, "cell"_a);
    module.def("apply_matting", apply_matting_to_strip, "rgba"_a.noconvert(), "top"_a, "height"_a,
               "prior"_a, "uncertainty"_a, "models"_a);
    module.def("resize_image", resize_image, "image"_a, "out"_a.noconvert());
    module.def("compute_block_means", compute_block_means, "image"_a, "block"_a);
    module.def("upsample_map", upsample_map<float>, "map"_a, "out"_a.noconvert());
    module.def("upsample_map", upsample_map<uint8_t>, "map"_a, "out"_a.noconvert());
}

}  // namespace colorsal
