"""Exchange the two haplotypes of some samples in records that were read, and fit the records to another header."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.bcf_bytes cimport append_edited, load_record, parse_header
from csdtools._core.vcf.putting cimport put, put_char, until

cdef enum:
    GT, HDS, AP1, AP2, KEYS

cdef const char* NAMES[KEYS]
NAMES[:] = [b"GT", b"HDS", b"AP1", b"AP2"]


cdef class Swapper:
    """Only phased genotypes change, with their HDS, and Beagle's AP1 and AP2. Each thread needs its own."""

    cdef bcf_hdr_t* source
    cdef bcf_hdr_t* target
    cdef bcf1_t* record
    cdef bcf1_t* packed
    cdef kstring_t out, line
    cdef bint from_binary, to_binary, has_any
    cdef const uint8_t[::1] swapped

    def __init__(self, bytes source, bytes target, bint from_binary, bint to_binary, swapped):
        self.source = parse_header(source)
        self.target = parse_header(target)
        self.record = bcf_init()
        self.packed = bcf_init()
        self.from_binary = from_binary
        self.to_binary = to_binary
        self.swapped = swapped.view(np.uint8)
        self.has_any = swapped.any()
        if not len(swapped) == bcf_hdr_nsamples(self.source) == bcf_hdr_nsamples(self.target):
            raise ValueError("the samples differ")

    def __dealloc__(self):
        if self.record:
            bcf_destroy(self.record)
            bcf_destroy(self.packed)
            bcf_hdr_destroy(self.source)
            bcf_hdr_destroy(self.target)
        ks_free(&self.out)
        ks_free(&self.line)

    def encode(self, list originals):
        cdef const int64_t[::1] starts = np.cumsum([0, *map(len, originals)])
        cdef bytes joined = b"".join(originals)
        cdef const char* data = joined
        cdef Py_ssize_t i = 0
        cdef bint succeeded = True
        self.out.l = 0
        with nogil:
            while succeeded and i + 1 < starts.shape[0]:
                if self.from_binary:
                    succeeded = self.edit_binary(data + starts[i])
                else:
                    succeeded = self.edit_text(data + starts[i], data + starts[i + 1])
                i += 1
        if not succeeded:
            raise ValueError(i - 1)
        return self.out.s[:self.out.l]

    cdef bint edit_binary(self, const char* data) noexcept nogil:
        cdef bcf_fmt_t* fields[KEYS]
        cdef Py_ssize_t sample, key, width
        cdef uint8_t* value
        if not load_record(data, self.record):
            return False
        for key in range(KEYS):
            fields[key] = bcf_get_fmt(self.source, self.record, NAMES[key]) if self.has_any else NULL
        for sample in range(self.swapped.shape[0] if fields[GT] and fields[GT].n > 1 else 0):
            value = fields[GT].p + sample * fields[GT].size
            width = fields[GT].size // fields[GT].n
            # The lowest bit is the mark of phase, and stays. The end of a vector is odd too, but it is negative.
            if self.swapped[sample] and value[width] & 1 and value[2 * width - 1] < 128:
                exchange(value, value + width, width)
                value[0] = value[0] & 254 | value[width] & 1
                value[width] |= 1
                if fields[HDS] and fields[HDS].type == BCF_BT_FLOAT and fields[HDS].n % 2 == 0:
                    value = fields[HDS].p + sample * fields[HDS].size
                    exchange(value, value + fields[HDS].size // 2, fields[HDS].size // 2)
                if fields[AP1] and fields[AP2] and fields[AP1].size == fields[AP2].size:
                    width = fields[AP1].size
                    exchange(fields[AP1].p + sample * width, fields[AP2].p + sample * width, width)
        if not self.to_binary:
            return vcf_format(self.source, self.record, &self.out) == 0
        if bcf_translate(self.target, self.source, self.record):
            return False
        return append_edited(&self.out, self.record, self.packed)

    cdef bint edit_text(self, const char* start, const char* end) noexcept nogil:
        cdef kstring_t* line = &self.line if self.to_binary else &self.out
        cdef const char* keys = start
        cdef const char* cell
        cdef const char* cell_end
        cdef Py_ssize_t places[KEYS]
        cdef Py_ssize_t key, sample, _
        cdef Py_ssize_t field = 0
        for _ in range(8):
            keys = until(keys, end, b"\t") + 1
        cell = until(keys, end, b"\t")
        places[:] = [-1, -1, -1, -1]
        while keys < cell:
            cell_end = until(keys, cell, b":")
            for key in range(KEYS):
                if cell_end - keys == 2 + (key > GT) and not memcmp(keys, NAMES[key], cell_end - keys):
                    places[key] = field
            keys = cell_end + 1
            field = field + 1
        self.line.l = 0
        if ks_expand(line, end - start + 2):
            return False
        cdef char* at = line.s + line.l
        put(at, start, end - start)
        for sample in range(self.swapped.shape[0] if self.has_any else 0):
            cell_end = until(cell + 1, end, b"\t")
            if self.swapped[sample]:
                swap_cell(at + (cell + 1 - start), cell + 1, cell_end, places)
            cell = cell_end
        at[end - start] = 0 if self.to_binary else b"\n"
        line.l += end - start + (not self.to_binary)
        if not self.to_binary:
            return True
        if vcf_parse(line, self.target, self.record) or self.record.errcode:
            return False
        return append_edited(&self.out, self.record, self.packed)


cdef inline void exchange(uint8_t* first, uint8_t* second, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(length):
        first[i], second[i] = second[i], first[i]


cdef inline const char* field_of(const char* cell, const char* end, Py_ssize_t place) noexcept nogil:
    """Find the start of a cell's field. It lies past the end if the cell lacks the field."""
    cdef Py_ssize_t _
    for _ in range(place):
        cell = until(cell, end, b":") + 1
    return cell if place >= 0 else end + 1


cdef void swap_cell(char* at, const char* cell, const char* end, const Py_ssize_t* places) noexcept nogil:
    """Write the swapped cell over its copy, `at`. Its length does not change."""
    cdef const char* value = field_of(cell, end, places[GT])
    cdef const char* value_end = until(value, end, b":")
    cdef const char* middle
    cdef Py_ssize_t commas, i, _
    cdef Py_ssize_t field = 0
    cdef bint has_both = max(field_of(cell, end, places[AP1]), field_of(cell, end, places[AP2])) <= end
    cdef const char* following = cell
    if until(value + 1, value_end, b"|") >= value_end:
        return
    while following <= end:
        value = following
        following = until(value, end, b":") + 1
        if has_both and field in (places[AP1], places[AP2]):
            value = field_of(cell, end, places[AP1] + places[AP2] - field)
        value_end = until(value, end, b":")
        middle = value_end
        if field == places[GT]:
            if value[0] in b"|/":  # From VCF 4.4 on, the first allele may have a mark of phase too.
                at = put_char(at, value[0])
                value = value + 1
            middle = until(value, value_end, b"|")
        elif field == places[HDS]:
            commas = 0
            middle = value - 1
            for i in range(value_end - value):
                commas += value[i] == b","
            for _ in range((commas + 1) // 2):
                middle = until(middle + 1, value_end, b",")
            middle = middle if commas % 2 else value_end
        if middle < value_end:
            at = put_char(put(at, middle + 1, value_end - middle - 1), middle[0])
        at = put(at, value, middle - value)
        field = field + 1
        if following <= end:
            at = put_char(at, b":")
