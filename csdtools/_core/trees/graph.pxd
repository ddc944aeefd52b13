from libc.stdint cimport int32_t

cdef enum:
    FIRST, LATEST


cdef struct Edge:
    int32_t left
    int32_t right
    int32_t parent
    int32_t following  # This is the child's next edge, or -1.


cdef class GrowingGraph:
    cdef double[::1] times
    cdef int32_t[:, ::1] entries  # [node, 2] is the node's first edge, and the one that was looked up last.
    cdef int32_t[:, ::1] edge_table
    cdef Edge* edges
    cdef int32_t top, sites, node_count, edge_count

    cdef int make_room(self) except -1
    cdef int32_t add_node(self, double time) noexcept nogil
    cdef void add_edge(self, int32_t child, int32_t left, int32_t right, int32_t parent) noexcept nogil
    cdef void redirect(self, int32_t child, int32_t left, int32_t right, int32_t parent) noexcept nogil


cdef inline Edge* edge_at(GrowingGraph graph, int32_t node, int32_t site) noexcept nogil:
    """Find the edge above a node, which must be in the tree of the site."""
    cdef int32_t index = graph.entries[node, LATEST]
    if graph.edges[index].left > site:
        index = graph.entries[node, FIRST]
    while graph.edges[index].right <= site:
        index = graph.edges[index].following
    graph.entries[node, LATEST] = index
    return graph.edges + index
