"""Exchange the two haplotypes of some samples in records that were read, and fit the records to another header."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy, strlen
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.bcf_bytes cimport load_record, parse_header, put_fixed_part
from csdtools._core.vcf.putting cimport put, put_char, until
from csdtools._core.vcf.translating cimport *

cdef enum:
    GT, HDS, AP1, AP2, FILLED, KEYS

cdef const char* NAMES[KEYS]
NAMES[:] = [b"GT", b"HDS", b"AP1", b"AP2", b"FILLED"]


cdef class Swapper:
    """It exchanges phased GT with its FILLED, and HDS, and Beagle's AP1 and AP2. Each thread needs its own."""

    cdef bcf_hdr_t* source
    cdef bcf_hdr_t* target
    cdef bcf1_t* record
    cdef kstring_t out, line
    cdef bint from_binary, to_binary, has_any
    cdef const uint8_t[::1] swapped

    def __init__(self, bytes source, bytes target, bint from_binary, bint to_binary, swapped):
        self.source = parse_header(source)
        self.target = parse_header(target)
        self.record = bcf_init()
        self.from_binary = from_binary
        self.to_binary = to_binary
        self.swapped = swapped.view(np.uint8)
        self.has_any = swapped.any()
        if not len(swapped) == bcf_hdr_nsamples(self.source) == bcf_hdr_nsamples(self.target):
            raise ValueError("the samples differ")

    def __dealloc__(self):
        if self.record:
            bcf_destroy(self.record)
            bcf_hdr_destroy(self.source)
            bcf_hdr_destroy(self.target)
        ks_free(&self.out)
        ks_free(&self.line)

    def encode(self, list originals):
        """Raise ValueError with the number of a record that does not fit the target's header."""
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
        cdef Py_ssize_t sample, key
        if not load_record(data, self.record):
            return False
        if self.has_any:
            for key in range(KEYS):
                fields[key] = bcf_get_fmt(self.source, self.record, NAMES[key])
            for sample in range(self.swapped.shape[0]):
                if self.swapped[sample]:
                    swap_values(fields, sample, self.record.n_allele - 1)
        return self.append_translated() if self.to_binary else vcf_format(self.source, self.record, &self.out) == 0

    cdef bint append_translated(self) noexcept nogil:
        cdef bcf1_t* record = self.record
        cdef bcf_fmt_t* field
        cdef size_t start = self.out.l
        cdef int i, key
        record.rid = bcf_hdr_name2id(self.target, bcf_hdr_id2name(self.source, record.rid))
        if record.rid < 0 or bcf_unpack(record, BCF_UN_ALL) or not start_record(&self.out, record):
            return False
        for i in range(record.d.n_flt):
            record.d.flt[i] = translated(self.source, self.target, BCF_HL_FLT, record.d.flt[i])
            if record.d.flt[i] < 0:
                return False
        if bcf_enc_vint(&self.out, record.d.n_flt, <int32_t*>record.d.flt, -1):
            return False
        for i in range(<int>record.n_info):
            key = translated(self.source, self.target, BCF_HL_INFO, record.d.info[i].key)
            if not append_info(&self.out, key, &record.d.info[i]):
                return False
        cdef size_t samples_start = self.out.l
        for i in range(<int>record.n_fmt):
            field = &record.d.fmt[i]
            key = translated(self.source, self.target, BCF_HL_FMT, field.id)
            if not append_field(&self.out, key, field.n, field.type, field.p, field.p_len):
                return False
        put_fixed_part(self.out.s + start, record, samples_start - start - 32, self.out.l - samples_start)
        return True

    cdef bint edit_text(self, const char* start, const char* end) noexcept nogil:
        cdef kstring_t* line = &self.line if self.to_binary else &self.out
        cdef const char* keys = start
        cdef const char* cell
        cdef const char* cell_end
        cdef Py_ssize_t places[KEYS]
        cdef Py_ssize_t key, sample, column
        cdef Py_ssize_t field = 0
        cdef Py_ssize_t alts = 0
        for column in range(8):
            cell_end = until(keys, end, b"\t")
            if column == 4:
                alts = count_values(keys, cell_end)
            keys = cell_end + 1
        cell = until(keys, end, b"\t")
        places[:] = [-1, -1, -1, -1, -1]
        while keys < cell:
            cell_end = until(keys, cell, b":")
            for key in range(KEYS):
                if <size_t>(cell_end - keys) == strlen(NAMES[key]) and not memcmp(keys, NAMES[key], cell_end - keys):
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
                swap_cell(at + (cell + 1 - start), cell + 1, cell_end, places, alts)
            cell = cell_end
        at[end - start] = 0 if self.to_binary else b"\n"
        line.l += end - start + (not self.to_binary)
        if not self.to_binary:
            return True
        if loses_integers(self.source, at, at + line.l):
            return False
        return parse_leniently(line, self.source, self.record) and self.append_translated()


cdef inline void swap_values(bcf_fmt_t** fields, Py_ssize_t sample, Py_ssize_t alts) noexcept nogil:
    cdef bcf_fmt_t* field = fields[GT]
    cdef uint8_t* value
    cdef Py_ssize_t width, count
    cdef bint is_phased = False
    if field and field.n:
        value = field.p + sample * field.size
        width = field.size // field.n
        # The lowest bit is the mark of phase, and stays. The end of a vector is odd too, but it is negative.
        if field.n == 1 or value[2 * width - 1] >= 128:
            if value[0] > 1:  # The call is haploid. A lone dot says nothing of ploidy.
                return
        elif value[width] & 1:
            is_phased = True
            exchange(value, value + width, width)
            value[0] = value[0] & 254 | value[width] & 1
            value[width] |= 1
    field = fields[FILLED]
    if is_phased and field != NULL and field.n > 0 and field.type != BCF_BT_FLOAT:
        value = field.p + sample * field.size
        if field.type == BCF_BT_CHAR:
            value[0] = other_allele(value[0])
        elif value[0] in (1, 2) and value[field.size // field.n - 1] < 128:
            value[0] ^= 3
    field = fields[HDS]
    if field and field.type == BCF_BT_FLOAT:
        value = field.p + sample * field.size
        count = field.n
        while count and is_vector_end(value + 4 * (count - 1)):
            count -= 1
        if has_two_halves(count, alts):
            exchange(value, value + 2 * count, 2 * count)
    if fields[AP1] and fields[AP2] and fields[AP1].size == fields[AP2].size:
        width = fields[AP1].size
        exchange(fields[AP1].p + sample * width, fields[AP2].p + sample * width, width)


cdef inline bint is_vector_end(const uint8_t* value) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, value, 4)
    return bits == bcf_float_vector_end


cdef inline bint has_two_halves(Py_ssize_t count, Py_ssize_t alts) noexcept nogil:
    """HDS has a value for each ALT if the sample is haploid, and a single one if it is missing."""
    return count % 2 == 0 and count != alts


cdef inline char other_allele(char filled) noexcept nogil:
    return filled ^ 3 if filled in b"12" else filled


cdef inline Py_ssize_t count_values(const char* text, const char* end) noexcept nogil:
    cdef Py_ssize_t i
    cdef Py_ssize_t count = 1
    for i in range(end - text):
        count += text[i] == b","
    return count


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


cdef void swap_cell(
    char* at, const char* cell, const char* end, const Py_ssize_t* places, Py_ssize_t alts
) noexcept nogil:
    """Write the swapped cell over its copy, `at`. Its length does not change."""
    cdef const char* value = field_of(cell, end, places[GT])
    cdef const char* value_end = until(value, end, b":")
    cdef const char* middle
    cdef Py_ssize_t count, _
    cdef Py_ssize_t field = 0
    cdef bint has_both = max(field_of(cell, end, places[AP1]), field_of(cell, end, places[AP2])) <= end
    cdef const char* following = cell
    cdef bint is_phased = until(value + 1, value_end, b"|") < value_end
    if value < value_end and not is_phased and until(value + 1, value_end, b"/") >= value_end:
        if (value_end - 1)[0] != b".":  # The call is haploid.
            return
    while following <= end:
        value = following
        following = until(value, end, b":") + 1
        if has_both and field in (places[AP1], places[AP2]):
            value = field_of(cell, end, places[AP1] + places[AP2] - field)
        value_end = until(value, end, b":")
        middle = value_end
        if is_phased and field == places[GT]:
            if value[0] in b"|/":  # From VCF 4.4 on, the first allele may have a mark of phase too.
                at = put_char(at, value[0])
                value = value + 1
            middle = until(value, value_end, b"|")
        elif is_phased and field == places[FILLED] and value_end - value == 1:
            at = put_char(at, other_allele(value[0]))
            value = value_end
        elif field == places[HDS]:
            count = count_values(value, value_end)
            if has_two_halves(count, alts):
                middle = value - 1
                for _ in range(count // 2):
                    middle = until(middle + 1, value_end, b",")
        if middle < value_end:
            at = put_char(put(at, middle + 1, value_end - middle - 1), middle[0])
        at = put(at, value, middle - value)
        field = field + 1
        if following <= end:
            at = put_char(at, b":")
