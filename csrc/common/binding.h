// Helpers shared by the bindings. Arguments are validated in Python; only the conditions for memory
// safety are checked here.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "image.h"
#include "instruction_sets.h"

namespace colorsal {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void check_argument(bool condition, const char* message) {
    if (!condition) throw py::value_error(message);
}

template <class Function>
auto run_without_gil(Function function) {
    py::gil_scoped_release release;
    return function();
}

template <class T>
Plane<const T> view_plane(const Array<T>& array) {
    check_argument(array.ndim() >= 2 && array.size() > 0,
                   "the array must be non-empty and at least 2-D");
    return {array.data(), size_t(array.shape(1)), size_t(array.shape(0))};
}

inline Image view_image(const py::array& rgb) {
    const bool is_float = py::isinstance<Array<float>>(rgb);
    check_argument(is_float || py::isinstance<Array<uint8_t>>(rgb),
                   "the image must be contiguous uint8 or float32");
    check_argument(rgb.ndim() == 3 && rgb.shape(2) == 3, "the image must have shape (H, W, 3)");
    check_argument(rgb.size() > 0 && size_t(rgb.size()) <= 3 * MAX_PIXELS,
                   "the image must have 1 to 2**28 pixels");
    return {rgb.data(), is_float, size_t(rgb.shape(1)), size_t(rgb.shape(0))};
}

void bind_segmenter(py::module_& module);
void bind_contrast(py::module_& module);
void bind_image(py::module_& module);
void bind_scorer(py::module_& module);

}  // namespace colorsal
