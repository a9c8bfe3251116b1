// The steps that merge one window of edges in parallel, with the result of Felzenszwalb and
// Huttenlocher's serial algorithm. docs/architecture.md has the proof.
//
// Each step processes one edge, and all edges must finish a step before any starts the next.
// Within a step, no thread reads what another writes, with three exceptions: atomics, the volatile
// links of the two forests, and resets in which all threads store the same value.

struct __align__(8) Component {
    int size;
    unsigned max_weight;  // the bits of the greatest weight that has joined it
};

// An undecided edge. Its ends are roots, or were roots in the previous round.
struct __align__(16) PendingEdge {
    int a, b;
    unsigned weight;
    int id;
};

constexpr Edge UNCLAIMED = ~Edge(0);
// Values of `PendingEdge::b`: the edge has linked `a` below another root, or has no work left.
constexpr int JOINED = -1, FINISHED = -2;

// Per-node arrays in global or shared memory, and the merge parameters.
struct Forest {
    int* parents;
    Component* components;
    int* clusters;  // a second forest, of the roots that the window's edges could connect
    int* cluster_sizes;
    Edge* claims;  // two for each root: its earliest pending edge in even and in odd rounds
    float k;
    int min_size;

    __device__ float compute_threshold(Component component) const {
        return __uint_as_float(component.max_weight) + k / float(component.size);
    }

    __device__ bool is_small(int root) const { return components[root].size < min_size; }
};

// Splits the path. Whichever of two concurrent stores comes last, it stores an ancestor.
static __device__ int find_root(volatile int* parents, int node) {
    for (int parent = parents[node]; parent != node;) {
        const int grandparent = parents[parent];
        if (grandparent != parent) parents[node] = grandparent;
        node = parent, parent = grandparent;
    }
    return node;
}

// ---- Before the first round ----

static __device__ void reset_root(const Forest& forest, int root) {
    forest.clusters[root] = root;
    forest.cluster_sizes[root] = forest.components[root].size;
    forest.claims[2 * root] = UNCLAIMED;
}

// Returns the cluster root that was linked below the other, or FINISHED if none was.
static __device__ int link_clusters(const Forest& forest, PendingEdge edge, bool is_first_pass) {
    int a = edge.a, b = edge.b;
    if (!is_first_pass && !(forest.is_small(a) && forest.is_small(b))) return FINISHED;
    while ((a = find_root(forest.clusters, a)) != (b = find_root(forest.clusters, b))) {
        const int child = max(a, b);
        if (atomicCAS(forest.clusters + child, child, min(a, b)) == child) return child;
    }
    return FINISHED;
}

// `member` is the result of `link_clusters`.
static __device__ void add_cluster_size(const Forest& forest, int member) {
    if (member == FINISHED) return;
    const int cluster = find_root(forest.clusters, member);
    atomicAdd(forest.cluster_sizes + cluster, forest.components[member].size);
}

// ---- A round ----

// Completes the edge's join of the previous round, or claims its two roots. No root changes.
static __device__ void claim_roots(const Forest& forest, PendingEdge& edge, int parity) {
    const int a = find_root(forest.parents, edge.a);
    const int b = edge.b == JOINED ? a : find_root(forest.parents, edge.b);
    if (edge.b == JOINED) {
        const Component joined = forest.components[edge.a];
        atomicAdd(&forest.components[a].size, joined.size);
        atomicMax(&forest.components[a].max_weight, max(joined.max_weight, edge.weight));
    } else if (a != b) {
        atomicMin(forest.claims + 2 * a + parity, pack_edge(edge.weight, edge.id));
        atomicMin(forest.claims + 2 * b + parity, pack_edge(edge.weight, edge.id));
    }
    edge.a = a, edge.b = a == b ? FINISHED : b;
}

// One end of a pending edge.
struct Endpoint {
    int root;
    Component component;
    float threshold;
    unsigned earliest_weight;
    bool has_claim;  // the edge is this root's earliest

    __device__ bool is_closed() const { return __uint_as_float(earliest_weight) > threshold; }
};

// Also resets the root's claim for the next round.
static __device__ Endpoint load_endpoint(const Forest& forest, int root, int edge_id, int parity) {
    const Component component = forest.components[root];
    const Edge earliest = forest.claims[2 * root + parity];
    forest.claims[2 * root + 1 - parity] = UNCLAIMED;
    return {root, component, forest.compute_threshold(component), unsigned(earliest >> 32),
            int(unsigned(earliest)) == edge_id};
}

// Whether an edge may join `target` before the earlier edges of `target`. It may if their outcome
// is the same with and without the join, however the cluster grows.
static __device__ bool can_join_early(const Forest& forest, const Endpoint& target, float weight,
                                      bool is_first_pass) {
    auto get_max_size = [&] {
        return forest.cluster_sizes[find_root(forest.clusters, target.root)];
    };
    if (!is_first_pass)
        return target.component.size >= forest.min_size || get_max_size() < forest.min_size;
    const unsigned min_next_weight = max(target.component.max_weight, target.earliest_weight);
    return weight <= target.threshold &&
           weight <= forest.compute_threshold({get_max_size(), min_next_weight});
}

enum Outcome { DROPPED, REJECTED, PENDING };

// An edge that joins stays pending for one more round. Only a root's earliest edge links it below
// another root, so no cycle can form.
static __device__ Outcome decide_edge(const Forest& forest, PendingEdge& edge, int parity,
                                      bool is_first_pass) {
    if (edge.b == FINISHED) return DROPPED;
    const Endpoint a = load_endpoint(forest, edge.a, edge.id, parity);
    const Endpoint b = load_endpoint(forest, edge.b, edge.id, parity);
    if (is_first_pass && (a.is_closed() || b.is_closed())) return REJECTED;
    const bool a_is_open = is_first_pass || a.component.size < forest.min_size;
    const bool b_is_open = is_first_pass || b.component.size < forest.min_size;
    if (!a_is_open && !b_is_open) return DROPPED;

    const bool can_link_a = a.has_claim && a_is_open, can_link_b = b.has_claim && b_is_open;
    const bool is_a_child = can_link_a && (!can_link_b || a.component.size <= b.component.size);
    const Endpoint child = is_a_child ? a : b, target = is_a_child ? b : a;
    if ((can_link_a || can_link_b) &&
        (target.has_claim ||
         can_join_early(forest, target, __uint_as_float(edge.weight), is_first_pass))) {
        forest.parents[child.root] = target.root;
        edge.a = child.root, edge.b = JOINED;
    }
    return PENDING;
}
