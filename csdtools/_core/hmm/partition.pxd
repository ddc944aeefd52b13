from libc.stdint cimport int64_t

cdef struct Block:  # a row of Partition.blocks
    int64_t first, end  # its sites
    int64_t size  # its classes
    int64_t classes  # where, in Partition.classes, it lists the class of each of its parent's classes
    int64_t inner, inner_end  # its children, or if it has none where its alleles are in Partition.cells
