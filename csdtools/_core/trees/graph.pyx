"""A genealogy to which lineages can be added. Each node has a list of the edges to its parents, in order.

Coordinates are the numbers of sites. The first nodes are the haplotypes. The next is `top`, which is infinitely old and
is the parent of every root, so that a lineage can join above a root as it joins any other branch.
"""

from libc.math cimport INFINITY

import numpy as np

cdef enum:
    EDGES_PER_SITE = 4  # A new lineage adds no more than this.


cdef class GrowingGraph:
    def __init__(self, int32_t haplotypes, int32_t sites):
        self.sites = sites
        self.times = np.zeros(haplotypes + sites + 2)
        self.entries = np.full((self.times.shape[0], 2), -1, np.int32)
        self.edge_table = np.empty((EDGES_PER_SITE * (sites + 2), 4), np.int32)
        self.edges = <Edge*>&self.edge_table[0, 0]
        self.node_count = haplotypes
        self.top = self.add_node(INFINITY)
        self.add_edge(0, 0, sites, self.top)

    def tables(self):
        """Return the nodes' times, and the edges as the rows left, right, parent and child. `top` has its edges too."""
        cdef int32_t[:, ::1] rows = np.empty((4, self.edge_count), np.int32)
        cdef Py_ssize_t count = 0
        cdef int32_t node, index
        cdef Edge* edge
        for node in range(self.node_count):
            index = self.entries[node, FIRST]
            while index >= 0:
                edge = self.edges + index
                index = edge.following
                if not (count and rows[3, count - 1] == node and rows[2, count - 1] == edge.parent):
                    rows[0, count] = edge.left
                    rows[2, count] = edge.parent
                    rows[3, count] = node
                    count += 1
                rows[1, count - 1] = edge.right
        return np.array(self.times[:self.node_count]), np.array(rows[:, :count])

    cdef int make_room(self) except -1:
        """Make sure that one more lineage will fit."""
        cdef Py_ssize_t nodes = self.node_count + self.sites + 1
        cdef Py_ssize_t edges = self.edge_count + EDGES_PER_SITE * (self.sites + 1)
        if nodes > self.times.shape[0]:
            self.times = np.resize(self.times, 2 * nodes)
            self.entries = np.resize(self.entries, (2 * nodes, 2))
        if edges > self.edge_table.shape[0]:
            self.edge_table = np.resize(self.edge_table, (2 * edges, 4))
            self.edges = <Edge*>&self.edge_table[0, 0]
        return 0

    cdef int32_t add_node(self, double time) noexcept nogil:
        self.times[self.node_count] = time
        self.entries[self.node_count, FIRST] = -1
        self.node_count += 1
        return self.node_count - 1

    cdef void add_edge(self, int32_t child, int32_t left, int32_t right, int32_t parent) noexcept nogil:
        """The edge must begin where the child's last one ends."""
        self.edges[self.edge_count] = Edge(left, right, parent, -1)
        if self.entries[child, FIRST] < 0:
            self.entries[child, FIRST] = self.edge_count
        else:
            edge_at(self, child, left - 1).following = self.edge_count
        self.entries[child, LATEST] = self.edge_count
        self.edge_count += 1

    cdef void redirect(self, int32_t child, int32_t left, int32_t right, int32_t parent) noexcept nogil:
        """Give another parent to a part of one edge."""
        cdef Edge* edge = edge_at(self, child, left)
        if edge.left < left:
            edge = split(self, edge, left)
        if right < edge.right:
            split(self, edge, right)
        edge.parent = parent


cdef Edge* split(GrowingGraph graph, Edge* edge, int32_t site) noexcept nogil:
    """Cut an edge before a site, and return its second part."""
    cdef Edge* second = graph.edges + graph.edge_count
    second[0] = Edge(site, edge.right, edge.parent, edge.following)
    edge.right = site
    edge.following = graph.edge_count
    graph.edge_count += 1
    return second
