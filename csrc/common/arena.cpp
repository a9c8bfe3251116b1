#include "arena.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace colorsal {
namespace {

// Under AddressSanitizer every array comes from the heap, where its bounds are checked.
#ifdef COLORSAL_SANITIZE
constexpr bool USE_HEAP = true;
#else
constexpr bool USE_HEAP = false;
#endif

constexpr size_t BLOCK_SIZE = USE_HEAP ? 0 : size_t(64) << 20;
constexpr size_t CACHE_LINE = 64;

#ifdef _WIN32
void* allocate_pages(size_t size) {
    return VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void free_pages(void* start, size_t) { VirtualFree(start, 0, MEM_RELEASE); }
#else
void* allocate_pages(size_t size) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);  // the forest is accessed randomly, which misses the TLB
#endif
    return start;
}

void free_pages(void* start, size_t size) { munmap(start, size); }
#endif

}  // namespace

struct Arena::BlockCache : std::vector<Block> {
    ~BlockCache() {
        for (Block block : *this) unmap_block(block);
    }
};

thread_local Arena::BlockCache Arena::cached_blocks_;

Arena::Arena() {
    if (!cached_blocks_.empty()) {
        retained_block_ = cached_blocks_.back();
        cached_blocks_.pop_back();
    } else if (BLOCK_SIZE) {
        retained_block_ = map_block(BLOCK_SIZE);
    }
    free_range_ = retained_block_;
}

Arena::~Arena() {
    clear();
    cached_blocks_.push_back(retained_block_);
}

void Arena::clear() {
    for (Block block : extra_blocks_) unmap_block(block);
    extra_blocks_.clear();
    free_range_ = retained_block_;
}

Arena::Block Arena::map_block(size_t size) {
    void* start = USE_HEAP ? std::malloc(size) : allocate_pages(size);
    if (!start) throw std::bad_alloc();
    return {static_cast<char*>(start), size};
}

void Arena::unmap_block(Block block) {
    if (USE_HEAP) std::free(block.start);
    else if (block.start) free_pages(block.start, block.size);
}

void* Arena::allocate_bytes(size_t size) {
    const std::lock_guard lock(mutex_);
    const size_t aligned_size = size / CACHE_LINE * CACHE_LINE + CACHE_LINE;
    if (aligned_size > free_range_.size) {
        extra_blocks_.emplace_back();
        if (aligned_size > BLOCK_SIZE / 4)
            return (extra_blocks_.back() = map_block(std::max<size_t>(size, 1))).start;
        free_range_ = extra_blocks_.back() = map_block(BLOCK_SIZE);
    }
    free_range_.size -= aligned_size;
    return std::exchange(free_range_.start, free_range_.start + aligned_size);
}

}  // namespace colorsal
