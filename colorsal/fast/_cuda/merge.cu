// Runs the two passes of the merge, one window of consecutive buckets at a time.
//
// A window whose pending edges fit one to a thread is merged in shared memory. Any other is merged
// from lists in global memory: by the image's block, or for a large image by the whole grid, with a
// launch for each step.

constexpr int FIRST_PASS = 0, SECOND_PASS = 1;

// The edges of a pass. Those of the second pass are the edges that the first rejected, and its
// buckets are the windows of the first.
struct EdgeQueue {
    int* ids;
    int* bucket_starts;
};

// The merge state of one image.
struct Graph {
    // segmenter.py reads these three.
    int pending_counts[2];  // of the two lists
    int pass;               // after the second pass, it is 2

    int first_bucket, end_bucket, bucket_count;  // the window's range, and the total of this pass
    int window_count, rejected_count;            // of the first pass
    int width;
    const unsigned* weights;  // by edge ID
    EdgeQueue queues[2];
    PendingEdge* lists[2];  // for even and for odd rounds
    Forest forest;

    __device__ bool is_first_pass() const { return pass == FIRST_PASS; }
    __device__ bool is_finished() const { return pass > SECOND_PASS; }
    __device__ int get_bucket_start(int bucket) const { return queues[pass].bucket_starts[bucket]; }
    __device__ void reject_edge(int id) {
        queues[SECOND_PASS].ids[atomicAdd(&rejected_count, 1)] = id;
    }
};
static_assert(sizeof(Graph) == GRAPH_BYTES, "segmenter.py allocates GRAPH_BYTES for each image");

// The threads that share one image's loops: a block, or a row of the grid.
struct ThreadGroup {
    int rank, size;
};

static __device__ ThreadGroup get_thread_group() {
    return {int(blockIdx.x * blockDim.x + threadIdx.x), int(gridDim.x * blockDim.x)};
}

// ---- Selecting a window ----

// Advances to as many buckets as have at most `max_edges` edges, and at least one. The whole block
// calls it. Returns false after the last window.
static __device__ bool advance_window(Graph& graph, int max_edges) {
    if (threadIdx.x == 0 && !graph.is_finished()) {
        if (graph.is_first_pass())
            graph.queues[SECOND_PASS].bucket_starts[graph.window_count] = graph.rejected_count;
        if (graph.end_bucket == graph.bucket_count)
            ++graph.pass, graph.end_bucket = 0, graph.bucket_count = graph.window_count;
        graph.window_count += graph.is_first_pass();
        graph.first_bucket = graph.end_bucket;
        graph.pending_counts[0] = 0;
    }
    __syncthreads();
    if (graph.is_finished()) return false;
    const int end_bucket = graph.first_bucket + 1 + threadIdx.x;
    const int bucket_count = __syncthreads_count(
        end_bucket <= graph.bucket_count &&
        graph.get_bucket_start(end_bucket) - graph.get_bucket_start(graph.first_bucket) <=
            max_edges);
    if (threadIdx.x == 0) graph.end_bucket = graph.first_bucket + max(bucket_count, 1);
    __syncthreads();
    return true;
}

// Appends the window's edges that may still join two components to the first list.
static __device__ void gather_edges(Graph& graph, ThreadGroup threads) {
    const Forest& forest = graph.forest;
    const int* ids = graph.queues[graph.pass].ids;
    const int end = graph.get_bucket_start(graph.end_bucket);
    const float min_weight = compute_min_weight(graph.first_bucket);
    int* parents = forest.parents;
    for (int i = graph.get_bucket_start(graph.first_bucket) + threads.rank; i < end;
         i += threads.size) {
        const int id = ids[i];
        // No root changes in this step, so cached links are valid. The two searches are interleaved
        // to overlap their latency, split their paths, and stop at a common ancestor.
        int child_a = id >> 2, child_b = child_a + get_neighbor_offset(id & 3, graph.width);
        int a = parents[child_a], b = parents[child_b];
        while (a != b) {
            const int parent_a = parents[a], parent_b = parents[b];
            if (parent_a == a && parent_b == b) break;
            if (parent_a != a) parents[child_a] = parent_a, child_a = a, a = parent_a;
            if (parent_b != b) parents[child_b] = parent_b, child_b = b, b = parent_b;
        }
        if (a == b) continue;

        const Component component_a = forest.components[a], component_b = forest.components[b];
        const unsigned weight = graph.weights[id];
        if (!graph.is_first_pass()) {
            if (min(component_a.size, component_b.size) >= forest.min_size) continue;
        } else if (min_weight > fminf(forest.compute_threshold(component_a),
                                      forest.compute_threshold(component_b))) {
            graph.reject_edge(id);
            continue;
        }
        graph.lists[0][atomicAdd(graph.pending_counts, 1)] = {a, b, weight, id};
    }
}

// ---- Merging a window in global memory ----

enum Step { GATHER, RESET, LINK_CLUSTERS, SIZE_CLUSTERS, CLAIM, DECIDE };

// Runs one step on the list of `parity`. A barrier must follow.
static __device__ void run_list_step(Graph& graph, ThreadGroup threads, int step, int parity) {
    const Forest& forest = graph.forest;
    int* const next_count = graph.pending_counts + 1 - parity;
    PendingEdge* const next_list = graph.lists[1 - parity];  // scratch space until the first round
    if (step == CLAIM && threads.rank == 0) *next_count = 0;
    for (int i = threads.rank, count = graph.pending_counts[parity]; i < count; i += threads.size) {
        PendingEdge edge = graph.lists[parity][i];
        if (step == RESET) {
            reset_root(forest, edge.a), reset_root(forest, edge.b);
        } else if (step == LINK_CLUSTERS) {
            next_list[i].a = link_clusters(forest, edge, graph.is_first_pass());
        } else if (step == SIZE_CLUSTERS) {
            add_cluster_size(forest, next_list[i].a);
        } else if (step == CLAIM) {
            claim_roots(forest, edge, parity);
            graph.lists[parity][i] = edge;
        } else {
            const Outcome outcome = decide_edge(forest, edge, parity, graph.is_first_pass());
            if (outcome == REJECTED) graph.reject_edge(edge.id);
            if (outcome == PENDING) next_list[atomicAdd(next_count, 1)] = edge;
        }
    }
}

// Rounds run in pairs, so that a window starts and ends with the first list.
static __device__ void run_rounds_in_block(Graph& graph) {
    while (__syncthreads_or(graph.pending_counts[0]))
        for (int i = 0; i < 4; ++i) {
            run_list_step(graph, get_thread_group(), CLAIM + i % 2, i / 2);
            __syncthreads();
        }
}

// ---- Merging a window in shared memory ----

constexpr int SLOT_BITS = 12, SLOT_MASK = (1 << SLOT_BITS) - 1;

// A hash table of the roots that the window's edges touch. A root's slot is its node index in a
// small copy of the forest.
struct RootTable {
    static constexpr int SLOTS = MERGE_THREADS * 9 / 4, EMPTY = -1;

    int roots[SLOTS], parents[SLOTS], clusters[SLOTS], cluster_sizes[SLOTS];
    Component components[SLOTS];
    Edge claims[2 * SLOTS];
};

// Returns a key that orders the window's roots by size and exceeds any cluster size. Its low
// SLOT_BITS bits are the root's slot.
static __device__ int insert_root(RootTable& table, const Forest& local, int root,
                                  Component component) {
    int slot = int(Sum(unsigned(root) * 2654435769u) * RootTable::SLOTS >> 32);
    for (;; slot = slot + 1 == RootTable::SLOTS ? 0 : slot + 1) {
        const int previous = atomicCAS(table.roots + slot, RootTable::EMPTY, root);
        if (previous == RootTable::EMPTY) {
            local.parents[slot] = slot;
            local.components[slot] = component;
            reset_root(local, slot);
        }
        if (previous == RootTable::EMPTY || previous == root)
            return 1 << 30 | min(component.size, (1 << (30 - SLOT_BITS)) - 1) << SLOT_BITS | slot;
    }
}

// Each thread holds at most one edge. All slots of `table` must be empty.
static __device__ void merge_in_shared_memory(Graph& graph, RootTable& table, int edge_count) {
    const Forest& global = graph.forest;
    const Forest local = {table.parents, table.components, table.clusters, table.cluster_sizes,
                          table.claims,  global.k,         global.min_size};
    const bool is_first_pass = graph.is_first_pass();
    const bool has_edge = int(threadIdx.x) < edge_count;
    bool is_pending = has_edge;
    PendingEdge edge = {};
    int root_keys[2] = {};
    if (is_pending) {
        edge = graph.lists[0][threadIdx.x];
        const Component a = global.components[edge.a], b = global.components[edge.b];
        root_keys[0] = insert_root(table, local, edge.a, a);
        root_keys[1] = insert_root(table, local, edge.b, b);
        edge.a = root_keys[0] & SLOT_MASK, edge.b = root_keys[1] & SLOT_MASK;
    }
    __syncthreads();
    const int member = is_pending ? link_clusters(local, edge, is_first_pass) : FINISHED;
    __syncthreads();
    add_cluster_size(local, member);  // first read in `decide_edge`, after the next barrier

    int parity = 0;
    do {
        if (is_pending) claim_roots(local, edge, parity);
        __syncthreads();
        if (is_pending) {
            const Outcome outcome = decide_edge(local, edge, parity, is_first_pass);
            if (outcome == REJECTED) graph.reject_edge(edge.id);
            is_pending = outcome == PENDING;
        }
        parity = 1 - parity;
    } while (__syncthreads_or(is_pending));

    // The largest member of each merged component becomes its global root, which keeps trees flat.
    int* const max_keys = table.cluster_sizes;
    int merged_slots[2] = {};
    for (int end = 0; end < 2 && has_edge; ++end) {
        merged_slots[end] = find_root(local.parents, root_keys[end] & SLOT_MASK);
        atomicMax(max_keys + merged_slots[end], root_keys[end]);
    }
    __syncthreads();
    for (int end = 0; end < 2 && has_edge; ++end) {
        const int node = table.roots[root_keys[end] & SLOT_MASK];
        const int root = table.roots[max_keys[merged_slots[end]] & SLOT_MASK];
        if (node == root) global.components[root] = local.components[merged_slots[end]];
        else global.parents[node] = root;
    }
}

// ---- Kernels ----

// One thread for each pixel. `lists` has two lists of `list_capacity` edges for each image, and the
// other arrays have a fixed size for each pixel or image.
KERNEL initialize_merge(const Image* images, const PixelWeights* weights, int* edge_ids,
                        int* bucket_starts, int* rejected_ids, int* rejected_starts,
                        PendingEdge* lists, Int list_capacity, int* parents, Component* components,
                        int* clusters, int* cluster_sizes, Edge* claims, double k, Int min_size,
                        Graph* graphs) {
    const Image image = images[blockIdx.y];
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= image.count_pixels()) return;
    const Int offset = image.offset, starts_offset = blockIdx.y * (BUCKETS + 1);
    parents[offset + index] = index;
    components[offset + index] = {1, 0};
    if (index) return;
    lists += 2 * list_capacity * blockIdx.y;
    Graph graph = {};
    graph.bucket_count = BUCKETS;
    graph.width = int(image.width);
    graph.weights = weights[offset].values;
    graph.queues[FIRST_PASS] = {edge_ids + 4 * offset, bucket_starts + starts_offset};
    graph.queues[SECOND_PASS] = {rejected_ids + 4 * offset, rejected_starts + starts_offset};
    graph.lists[0] = lists, graph.lists[1] = lists + list_capacity;
    graph.forest = {parents + offset,       components + offset, clusters + offset,
                    cluster_sizes + offset, claims + 2 * offset, float(k),
                    int(min_size)};
    graphs[blockIdx.y] = graph;
}

// One block for each image. It sizes each window so that its pending edges are likely to fit in
// shared memory, from their fraction in the previous window.
MERGE_KERNEL merge_image(const Graph* graphs) {
    __shared__ Graph graph;
    __shared__ RootTable table;
    if (threadIdx.x == 0) graph = graphs[blockIdx.y];
    const int capacity = blockDim.x;
    for (int max_edges = capacity; advance_window(graph, max_edges);) {
        for (int slot = threadIdx.x; slot < RootTable::SLOTS; slot += capacity)
            table.roots[slot] = RootTable::EMPTY;
        gather_edges(graph, get_thread_group());
        __syncthreads();

        const int pending_count = graph.pending_counts[0];
        const int edge_count =
            graph.get_bucket_start(graph.end_bucket) - graph.get_bucket_start(graph.first_bucket);
        const float ideal_count = float(edge_count + 1) / float(pending_count + 1) * capacity;
        max_edges =
            max(int(fminf(ideal_count * TARGET_LOAD, min(2 * max_edges, MAX_WINDOW))), capacity);
        if (pending_count > capacity) {
            for (int step = RESET; step <= SIZE_CLUSTERS; ++step) {
                run_list_step(graph, get_thread_group(), step, 0);
                __syncthreads();
            }
            run_rounds_in_block(graph);
        } else if (pending_count) {
            merge_in_shared_memory(graph, table, pending_count);
        }
        __syncthreads();
    }
}

// For large images, a row of the grid runs one step for each image.
KERNEL run_grid_step(Graph* graphs, Int step, Int parity) {
    Graph& graph = graphs[blockIdx.y];
    if (graph.is_finished()) return;
    if (step == GATHER) gather_edges(graph, get_thread_group());
    else run_list_step(graph, get_thread_group(), int(step), int(parity));
}

// One block for each large image. Finishes the last edges of a window, and selects the next window.
MERGE_KERNEL finish_window(Graph* graphs, Int max_edges) {
    __shared__ Graph graph;
    if (threadIdx.x == 0) graph = graphs[blockIdx.y];
    __syncthreads();
    run_rounds_in_block(graph);
    advance_window(graph, int(max_edges));
    if (threadIdx.x == 0) graphs[blockIdx.y] = graph;
}
