"""Put new genotypes into records that were read, and keep all else.

Text is edited as text, since htslib would round its numbers to six digits. BCF is edited through htslib. Either is
converted afterwards if the output is of the other kind.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcmp, memcpy
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.bcf_bytes cimport append_edited, load_record, parse_header
from csdtools._core.simd.machine cimport ABSENT, UNCALLED
from csdtools._core.vcf.putting cimport *

cdef uint32_t FLOAT_MISSING = 0x7F800001
cdef const char* GT = b"GT"
cdef const char* PP = b"PP"


cdef class Editor:
    """Working memory for editing records. Each thread needs its own."""

    cdef bcf_hdr_t* header
    cdef bcf1_t* record
    cdef bcf1_t* packed
    cdef kstring_t out, line
    cdef bint from_binary, to_binary, first_is_marked, choosing
    cdef int[::1] chosen
    cdef int64_t[::1] cell_starts
    cdef int32_t[::1] genotypes
    cdef uint32_t[::1] floats
    cdef int32_t* old
    cdef int old_room

    def __init__(self, bytes header, bint from_binary, bint to_binary, chosen, Py_ssize_t columns):
        """`header` is the output's. Its samples are the `chosen` among the input's `columns`."""
        self.from_binary = from_binary
        self.to_binary = to_binary
        self.chosen = np.array(chosen, np.intc)
        self.choosing = list(chosen) != list(range(columns))
        self.cell_starts = np.empty(columns + 1, np.int64)
        self.genotypes = np.empty(2 * len(chosen), np.int32)
        self.floats = np.empty(len(chosen), np.uint32)
        self.header = parse_header(header)
        self.record = bcf_init()
        self.packed = bcf_init()
        # From VCF 4.4 on, the first allele says for itself whether it is phased.
        self.first_is_marked = <bytes>bcf_hdr_get_version(self.header) >= b"VCFv4.4"

    def __dealloc__(self):
        if self.header:
            bcf_destroy(self.record)
            bcf_destroy(self.packed)
            bcf_hdr_destroy(self.header)
        ks_free(&self.out)
        ks_free(&self.line)
        free(self.old)

    def with_counts(self, bytes original, names, recount):
        """Set these INFO fields of a BCF record to `recount(name, values)`. A field stays if that returns None."""
        cdef float* floats = NULL
        cdef int count, kind
        cdef int room = 0
        cdef int status = 0
        cdef float[::1] new_floats
        cdef int32_t[::1] new_integers
        if not load_record(original, self.record):
            raise MemoryError
        for name in names:
            key = name.encode()
            if not bcf_get_info(self.header, self.record, key):
                continue
            kind = bcf_hdr_id2type(self.header, BCF_HL_INFO, bcf_hdr_id2int(self.header, BCF_DT_ID, key))
            if kind not in (BCF_HT_INT, BCF_HT_REAL):
                continue
            count = max(bcf_get_info_values(self.header, self.record, key, <void**>&floats, &room, kind), 0)
            values = recount(name, [floats[i] if kind == BCF_HT_REAL else (<int32_t*>floats)[i] for i in range(count)])
            if values and kind == BCF_HT_REAL:
                new_floats = np.array(values, np.float32)
                status |= bcf_update_info(self.header, self.record, key, &new_floats[0], len(values), kind)
            elif values:
                new_integers = np.array(values, np.int32)
                status |= bcf_update_info(self.header, self.record, key, &new_integers[0], len(values), kind)
        free(floats)
        self.out.l = 0
        if status or not append_edited(&self.out, self.record, self.packed):
            raise MemoryError
        return self.out.s[:self.out.l]

    def encode(self, list originals, const int16_t[:, ::1] calls, const uint8_t[:, ::1] confidence):
        """Write these calls into the records as phased genotypes. One with a missing allele stays as it was.

        The `confidence`, in hundredths, becomes the field PP. A ValueError holds the index of a record that failed.
        """
        cdef const int64_t[::1] starts = np.cumsum([0, *map(len, originals)])
        cdef bytes joined = b"".join(originals)
        cdef const char* data = joined
        cdef const uint8_t* confidences = NULL
        cdef Py_ssize_t i = 0
        cdef bint succeeded = True
        cdef bint has_confidence = confidence is not None
        self.out.l = 0
        with nogil:
            while succeeded and i + 1 < starts.shape[0]:
                confidences = &confidence[i, 0] if has_confidence else NULL
                if self.from_binary:
                    succeeded = self.edit_binary(data + starts[i], &calls[i, 0], confidences)
                else:
                    succeeded = self.edit_text(data + starts[i], data + starts[i + 1], &calls[i, 0], confidences)
                i += 1
        if not succeeded:
            raise ValueError(i - 1)
        return self.out.s[:self.out.l]

    cdef bint edit_binary(self, const char* data, const int16_t* calls, const uint8_t* confidences) noexcept nogil:
        cdef Py_ssize_t samples = self.chosen.shape[0]
        cdef Py_ssize_t width = 1
        cdef Py_ssize_t old_width = 0
        cdef Py_ssize_t sample, side
        cdef int32_t* genotypes = &self.genotypes[0]
        cdef bint incomplete = False
        cdef float chance
        if not load_record(data, self.record):
            return False
        if self.choosing and bcf_subset(self.header, self.record, samples, &self.chosen[0]):
            return False
        for sample in range(samples):
            width = max(width, 1 + (calls[2 * sample + 1] != ABSENT))
            incomplete |= is_incomplete(calls + 2 * sample)
        if incomplete:
            old_width = bcf_get_genotypes(self.header, self.record, &self.old, &self.old_room) // samples
        for sample in range(samples):
            for side in range(width):
                if is_incomplete(calls + 2 * sample) and side < old_width:
                    genotypes[width * sample + side] = self.old[old_width * sample + side]
                elif calls[2 * sample + side] == ABSENT:
                    genotypes[width * sample + side] = bcf_int32_vector_end
                else:
                    genotypes[width * sample + side] = 2 * calls[2 * sample + side] + 2 + (side | self.first_is_marked)
        if bcf_update_genotypes(self.header, self.record, genotypes, width * samples):
            return False
        if confidences:
            for sample in range(samples):
                chance = confidences[sample] / 100.0
                self.floats[sample] = FLOAT_MISSING
                if confidences[sample] != UNCALLED:
                    memcpy(&self.floats[sample], &chance, 4)
            if bcf_update_format(self.header, self.record, PP, &self.floats[0], samples, BCF_HT_REAL):
                return False
        if not self.to_binary:
            return vcf_format(self.header, self.record, &self.out) == 0
        return append_edited(&self.out, self.record, self.packed)

    cdef bint edit_text(
        self, const char* start, const char* end, const int16_t* calls, const uint8_t* confidences
    ) noexcept nogil:
        cdef kstring_t* line = &self.line if self.to_binary else &self.out
        cdef const char* keys = start
        cdef const char* cells
        cdef const char* cell
        cdef const char* cell_end
        cdef Py_ssize_t fields = 0
        cdef Py_ssize_t genotype_field = 0
        cdef Py_ssize_t confidence_field = -1
        cdef Py_ssize_t samples = self.chosen.shape[0]
        cdef Py_ssize_t i, column
        cdef char* at
        for i in range(8):
            keys = until(keys, end, b"\t") + 1
        cells = until(keys, end, b"\t")
        while keys < cells:
            cell_end = until(keys, cells, b":")
            if cell_end - keys == 2 and not memcmp(keys, GT, 2):
                genotype_field = fields
            elif confidences and cell_end - keys == 2 and not memcmp(keys, PP, 2):
                confidence_field = fields
            keys = cell_end + 1
            fields = fields + 1
        self.line.l = 0
        if ks_expand(line, end - start + 16 + samples * (16 + 2 * fields)):
            return False
        at = put(line.s + line.l, start, cells - start)
        if confidences and confidence_field < 0:
            at = put(at, b":PP", 3)
            confidence_field = fields
        cell = cells + 1
        if self.choosing:
            for column in range(self.cell_starts.shape[0]):
                self.cell_starts[column] = cell - start
                cell = until(cell, end, b"\t") + 1
        cell_end = cells
        for i in range(samples):
            cell = start + self.cell_starts[self.chosen[i]] if self.choosing else cell_end + 1
            cell_end = until(cell, end, b"\t")
            at = put_cell(
                put_char(at, b"\t"), cell, cell_end, genotype_field, calls + 2 * i, confidence_field,
                confidences[i] if confidences else UNCALLED,
            )
        line.l = at - line.s
        if not self.to_binary:
            return kputc(b"\n", line) >= 0
        at[0] = 0
        return vcf_parse(line, self.header, self.record) == 0 and append_edited(&self.out, self.record, self.packed)


cdef inline bint is_incomplete(const int16_t* genotype) noexcept nogil:
    return genotype[0] < 0 or genotype[1] == -1


cdef inline char* put_cell(
    char* at, const char* cell, const char* end, Py_ssize_t genotype_field, const int16_t* genotype,
    Py_ssize_t confidence_field, int confidence,
) noexcept nogil:
    """Fields that were dropped from the end of the cell come back as dots if a later one is needed."""
    cdef Py_ssize_t field
    cdef const char* field_end
    for field in range(max(genotype_field, confidence_field) + 1):
        field_end = until(cell, end, b":")
        at = put_char(at, b":") if field else at
        if field == genotype_field and not is_incomplete(genotype):
            at = put_allele(at, genotype[0])
            at = at if genotype[1] == ABSENT else put_allele(put_char(at, b"|"), genotype[1])
        elif field == confidence_field and confidence != UNCALLED:
            at = put_decimal(at, confidence, 2)
        elif field == confidence_field or cell >= field_end:
            at = put_char(at, b".")
        else:
            at = put(at, cell, field_end - cell)
        cell = field_end + 1
    return put(at, cell - 1, end - cell + 1) if cell <= end else at
