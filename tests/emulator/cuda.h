// Enough of CUDA to run the real kernels on the CPU.
//
// A block's threads are fibers that switch at __syncthreads. Blocks and threads run forwards,
// backwards, or switching before every atomic too, which exposes order-dependent results.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#define __CUDACC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ static

static struct {
    unsigned x, y;
} threadIdx, blockIdx, blockDim, gridDim;

template <class T>
static T min(T a, T b) {
    return std::min(a, b);
}
template <class T>
static T max(T a, T b) {
    return std::max(a, b);
}
static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

namespace emulator {

enum Order { FORWARDS, BACKWARDS, INTERLEAVED };
constexpr int FINISHED = -1, INTERRUPTED = -2;

// AddressSanitizer unpoisons the stack in each longjmp, which takes system calls. The stack is not
// instrumented here, so use GCC's builtins, which it does not intercept.
#if defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
#define SAVE_CONTEXT(context) __builtin_setjmp(context)
[[gnu::noipa, gnu::no_sanitize_address]] static void restore_context(jmp_buf context) {
    __builtin_longjmp(context, 1);
}
#else
#define SAVE_CONTEXT(context) _setjmp(context)
static void restore_context(jmp_buf context) { _longjmp(context, 1); }
#endif

static struct Fiber {
    jmp_buf context;
    int barrier;  // the source line of the barrier
    char stack[1 << 15];
} fibers[MERGE_THREADS];
static jmp_buf scheduler;
static std::function<void()> kernel;
static Order order;
static bool on_fiber;
static int vote_count, vote_result;
static long long barriers;

static void suspend_fiber(int barrier) {
    if (!on_fiber) restore_context(scheduler);
    fibers[threadIdx.x].barrier = barrier;
    if (!SAVE_CONTEXT(fibers[threadIdx.x].context)) restore_context(scheduler);
}

static int count_votes(int barrier, bool value) {
    vote_count += value;
    suspend_fiber(barrier);
    return vote_result;
}

template <class T, class Update>
static T update_atomically(T* address, Update update) {
    if (order == INTERLEAVED) suspend_fiber(INTERRUPTED);
    return std::exchange(*address, update(*address));
}

static void resume_fiber(unsigned thread) {
    threadIdx.x = thread;
    if (!SAVE_CONTEXT(scheduler)) restore_context(fibers[thread].context);
}

static void start_fiber(unsigned thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibers[thread].stack, 0, sizeof fibers[thread].stack};
    makecontext(
        &context,
        [] {
            for (;; kernel()) suspend_fiber(FINISHED);
        },
        0);
    threadIdx.x = thread;
    if (!SAVE_CONTEXT(scheduler)) setcontext(&context);
}

static unsigned apply_order(unsigned i, unsigned count) {
    return order == BACKWARDS ? count - 1 - i : i;
}

// If the first thread reached no barrier, no other thread may, so the slow fibers are not needed.
static bool run_without_fibers(unsigned threads) {
    on_fiber = false;
    if (SAVE_CONTEXT(scheduler)) return false;
    for (unsigned i = 1; i < threads; ++i) {
        threadIdx.x = apply_order(i, threads);
        kernel();
    }
    return true;
}

// False if its threads do not all reach the same barriers.
static bool run_block(unsigned threads) {
    on_fiber = true;
    for (bool is_first = true;; is_first = false, ++barriers) {
        resume_fiber(apply_order(0, threads));
        if (is_first && order != INTERLEAVED && fibers[threadIdx.x].barrier == FINISHED)
            return run_without_fibers(threads);
        for (unsigned i = 1; i < threads; ++i) resume_fiber(apply_order(i, threads));
        for (bool has_interrupted = order == INTERLEAVED; std::exchange(has_interrupted, false);)
            for (unsigned i = 0; i < threads; ++i)  // an odd step visits each once
                if (const unsigned thread = i * 77 % threads; fibers[thread].barrier == INTERRUPTED)
                    resume_fiber(thread), has_interrupted = true;
        for (unsigned thread = 1; thread < threads; ++thread)
            if (fibers[thread].barrier != fibers[0].barrier) return false;
        if (fibers[0].barrier == FINISHED) return true;
        vote_result = std::exchange(vote_count, 0);
    }
}

// The number of barriers that blocks passed, or -1 if threads diverged.
static long long run_grid(unsigned columns, unsigned rows, unsigned threads) {
    static bool started = false;
    on_fiber = true;
    if (!std::exchange(started, true))
        for (unsigned thread = 0; thread < MERGE_THREADS; ++thread) start_fiber(thread);
    gridDim = {columns, rows}, blockDim = {threads, 1};
    barriers = 0;
    for (unsigned i = 0; i < columns * rows; ++i) {
        const unsigned block = apply_order(i, columns * rows);
        blockIdx = {block % columns, block / columns};
        if (!run_block(threads)) return started = false, -1;
    }
    return barriers;
}

// The type that CuPy passes: an array of some item size, a long long or a double.
template <class T>
static std::string get_type_code() {
    using Item = std::remove_pointer_t<T>;
    if constexpr (std::is_class_v<Item>) return "*";
    else if constexpr (std::is_pointer_v<T>)
        return (std::is_floating_point_v<Item> ? "f"
                : std::is_signed_v<Item>       ? "i"
                                               : "u") +
               std::to_string(sizeof(Item));
    else return std::is_same_v<T, long long> ? "int" : std::is_same_v<T, double> ? "float" : "?";
}

template <class... Parameters>
static const char* format_signature(void (*)(Parameters...)) {
    static const std::string codes = ((get_type_code<Parameters>() + " ") + ...);
    return codes.c_str();
}

// `shape` has the grid's columns and rows, a block's threads, and their order.
template <class... Parameters>
static long long launch_kernel(void (*function)(Parameters...), const unsigned* shape,
                               const long long* words) {
    std::tuple<Parameters...> arguments{__builtin_bit_cast(Parameters, *words++)...};
    kernel = [&] { std::apply(function, arguments); };
    order = Order(shape[3]);
    return run_grid(shape[0], shape[1], shape[2]);
}

}  // namespace emulator

template <class T>
static T atomicAdd(T* address, T value) {
    return emulator::update_atomically(address, [&](T old) { return old + value; });
}
template <class T>
static T atomicMin(T* address, T value) {
    return emulator::update_atomically(address, [&](T old) { return min(old, value); });
}
template <class T>
static T atomicMax(T* address, T value) {
    return emulator::update_atomically(address, [&](T old) { return max(old, value); });
}
template <class T>
static T atomicCAS(T* address, T expected, T value) {
    return emulator::update_atomically(address,
                                       [&](T old) { return old == expected ? value : old; });
}

#define __syncthreads() emulator::suspend_fiber(__LINE__)
#define __syncthreads_count(value) emulator::count_votes(__LINE__, value)
#define __syncthreads_or(value) (__syncthreads_count(value) > 0)

#define EXPORT(name)                                                                       \
    extern "C" const char* signature_##name() { return emulator::format_signature(name); } \
    extern "C" long long launch_##name(unsigned* shape, long long* words) {                \
        return emulator::launch_kernel(name, shape, words);                                \
    }
