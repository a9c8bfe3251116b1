// Non-owning views of images.
#pragma once

#include <cstddef>
#include <cstdint>

namespace colorsal {

// Edge ids and node indices must fit in an int32.
constexpr size_t MAX_PIXELS = size_t(1) << 28;

static constexpr size_t divide_ceil(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

template <class T>
struct Plane {
    T* values;
    size_t width, height;
};

struct Box {
    size_t left, top, right, bottom;

    size_t get_width() const { return right - left; }
    size_t get_height() const { return bottom - top; }
    bool has_row(size_t y) const { return top <= y && y < bottom; }

    Box translate_into(const Box& outer) const {
        return {left - outer.left, top - outer.top, right - outer.left, bottom - outer.top};
    }
};

struct Image {
    const void* rgb;  // rows of uint8 or float32 triples
    bool is_float;
    size_t width, height;
    size_t stride = width;  // in pixels

    size_t get_pixel_size() const { return is_float ? 3 * sizeof(float) : 3; }

    const char* get_pixel_address(size_t x, size_t y) const {
        return static_cast<const char*>(rgb) + (y * stride + x) * get_pixel_size();
    }

    Image crop_view(const Box& box) const {
        return {get_pixel_address(box.left, box.top), is_float, box.get_width(), box.get_height(),
                stride};
    }
};

}  // namespace colorsal
