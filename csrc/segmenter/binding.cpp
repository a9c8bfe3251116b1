#include "binding.h"

#include "segment.h"

namespace colorsal {
namespace {

void validate_lab_arguments(const Array<int16_t>& table, const Array<float>& scales) {
    check_argument(table.size() == LAB_NODES * LAB_RED_STEP,
                   "table must have LAB_NODES * LAB_RED_STEP values");
    check_argument(scales.size() == 3, "scales must have 3 values");
}

Array<float> compute_lab(const Array<float>& rgb, const Array<int16_t>& table,
                         const Array<float>& scales) {
    check_argument(rgb.ndim() == 2 && rgb.shape(1) == 3, "rgb must have shape (n, 3)");
    validate_lab_arguments(table, scales);
    Array<float> result({rgb.shape(0), rgb.shape(1)});
    {
        std::optional<py::gil_scoped_release> release;
        if (rgb.shape(0) > 4096) release.emplace();  // a palette is too small to amortize it
        convert_to_lab(rgb.data(), rgb.shape(0), table.data(), scales.data(),
                       result.mutable_data());
    }
    return result;
}

py::tuple compute_labels(const py::array& rgb, const std::optional<Array<int16_t>>& table,
                         const Array<float>& scales, const Array<float>& taps, float k,
                         int32_t min_size, size_t threads, size_t tile_side) {
    const Image image = view_image(rgb);
    check_argument(threads > 0 && tile_side > 0, "threads and tile_side must be positive");
    check_argument(taps.size() >= 3, "taps must have at least 3 values");
    if (table) validate_lab_arguments(*table, scales);
    else check_argument(image.is_float, "rgb must be float32 when table is None");
    const ColorSettings color_settings = {table ? table->data() : nullptr, scales.data(),
                                          taps.data(), int(taps.size() - 1)};
    Array<int32_t> labels({rgb.shape(0), rgb.shape(1)});
    const int32_t count = run_without_gil([&] {
        return segment_image(image, color_settings, {k, min_size}, {tile_side, threads},
                             labels.mutable_data());
    });
    return py::make_tuple(labels, count);
}

}  // namespace

void bind_segmenter(py::module_& module) {
    module.attr("LARGE_IMAGE") = MIN_TILE_COUNT * TILE_SIDE * TILE_SIDE;
    module.def("convert_to_lab", compute_lab, "rgb"_a, "table"_a, "scales"_a);
    module.def("segment_image", compute_labels, "rgb"_a, "table"_a, "scales"_a, "taps"_a, "k"_a,
               "min_size"_a, "threads"_a = 1, "tile_side"_a = TILE_SIDE);
}

}  // namespace colorsal
