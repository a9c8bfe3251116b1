// Scratch memory for one call.
#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

namespace colorsal {

// A bump allocator for uninitialized arrays that live as long as the arena. Page faults would cost
// a third of the time for a small image, so each thread caches the first block for its next arena.
// Further blocks are mapped on demand, and only accessed pages are resident.
class Arena {
  public:
    Arena();
    ~Arena();

    // Allocation is thread-safe.
    template <class T>
    T* allocate_array(size_t count) {
        return static_cast<T*>(allocate_bytes(count * sizeof(T)));
    }

    template <class T>
    T* allocate_filled(size_t count, T value) {
        T* values = allocate_array<T>(count);
        for (size_t i = 0; i < count; ++i) values[i] = value;
        return values;
    }

    // Invalidates all allocated arrays.
    void clear();

  private:
    struct Block {
        char* start = nullptr;
        size_t size = 0;
    };
    struct BlockCache;

    static Block map_block(size_t size);
    static void unmap_block(Block block);
    void* allocate_bytes(size_t size);

    std::mutex mutex_;
    Block retained_block_, free_range_;
    std::vector<Block> extra_blocks_;
    static thread_local BlockCache cached_blocks_;
};

}  // namespace colorsal
