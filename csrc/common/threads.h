// Parallel loops over std::async threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>
#include <vector>

#include "image.h"

namespace colorsal {

// Calls `function(task, thread)` once for each task index. The calling thread has index 0.
template <class Function>
void parallel_for(size_t task_count, size_t thread_count, Function function) {
    std::atomic<size_t> next_task{0};
    auto run_tasks = [&](size_t thread) {
        for (size_t task; (task = next_task++) < task_count;) function(task, thread);
    };
    std::vector<std::future<void>> workers;
    try {
        for (size_t thread = 1; thread < thread_count && thread < task_count; ++thread)
            workers.push_back(std::async(std::launch::async, run_tasks, thread));
    } catch (const std::system_error&) {
        // Thread creation failed: the running threads take the remaining tasks.
    }
    run_tasks(0);
    for (std::future<void>& worker : workers) worker.get();
}

// Calls `function(first, end, thread)` for each chunk of the range [0, length).
template <class Function>
void parallel_for_range(size_t length, size_t chunk_size, size_t thread_count, Function function) {
    parallel_for(divide_ceil(length, chunk_size), thread_count, [&](size_t task, size_t thread) {
        function(task * chunk_size, std::min(length, (task + 1) * chunk_size), thread);
    });
}

}  // namespace colorsal
