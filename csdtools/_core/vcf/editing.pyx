"""Put new genotypes into records that were read, and keep all else that still holds.

Text is edited as text, since htslib would round its numbers to six digits. BCF is edited through htslib. Either is
converted afterwards if the output is of the other kind.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, strchr, strcmp, strlen, strncmp
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.bcf_bytes cimport append_edited, load_record, parse_header
from csdtools._core.simd.machine cimport ABSENT, UNCALLED
from csdtools._core.vcf.putting cimport *

cdef enum Role:  # This is what becomes of a FORMAT field in a record that is phased.
    COPIED, GENOTYPE, CONFIDENCE, FILLED, PHASE_TAG, BY_HAPLOTYPE, DROPPED

cdef enum:
    MOST_FIELDS = 255  # htslib reads no more than this.

cdef uint32_t FLOAT_MISSING = 0x7F800001

cdef struct Edits:  # These are the new values of one record.
    const int16_t* calls
    const uint8_t* changes
    const uint8_t* confidences  # It is NULL if none are written.
    bint has_incomplete, has_filled, has_exchanged

cdef struct Layout:  # This describes the cells of one line of text.
    Role roles[MOST_FIELDS + 2]
    Py_ssize_t fields
    Py_ssize_t written  # Every cell gets at least this many fields.
    Py_ssize_t edited  # The fields after this many are copied as they are.
    bint loosening  # A call that stays as it was loses its claim to be phased.

cdef enum:  # These are the bits of a call's changes.
    FILLED_ALLELES = 3
    EXCHANGED = 4

ORDER_EXCHANGED = EXCHANGED


cdef class Editor:
    """Working memory for editing records. Each thread needs its own."""

    cdef bcf_hdr_t* header
    cdef bcf1_t* record
    cdef bcf1_t* packed
    cdef kstring_t out, line
    cdef bint from_binary, to_binary, first_is_marked, choosing, marks_fills, anew
    cdef bytes confidence_name
    cdef const char* confidence_key
    cdef int[::1] chosen
    cdef int64_t[::1] cell_starts
    cdef int32_t[::1] genotypes, marks
    cdef uint32_t[::1] floats
    cdef int32_t* old
    cdef int old_room

    def __init__(
        self, bytes header, bint from_binary, bint to_binary, chosen, Py_ssize_t columns, bytes confidence_name,
        bint marks_fills, bint anew,
    ):
        """`header` is the output's. Its samples are the `chosen` among the input's `columns`.

        `marks_fills` says that the header's FILLED is ours. If the records are phased `anew`, no old phase holds.
        """
        self.confidence_name = confidence_name
        self.confidence_key = confidence_name
        self.marks_fills = marks_fills
        self.anew = anew
        self.from_binary = from_binary
        self.to_binary = to_binary
        self.chosen = np.array(chosen, np.intc)
        self.choosing = list(chosen) != list(range(columns))
        self.cell_starts = np.empty(columns + 1, np.int64)
        self.genotypes = np.empty(2 * len(chosen), np.int32)
        self.marks = np.empty(len(chosen), np.int32)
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

    def encode(
        self, list originals, const int16_t[:, ::1] calls, const uint8_t[:, ::1] changes,
        const uint8_t[:, ::1] confidence,
    ):
        """Write these calls into the records as phased genotypes. One with a missing allele stays as it was.

        `changes` has each call's value of FILLED, plus ORDER_EXCHANGED if its alleles changed places. It is None if
        the records were not phased. `confidence` is in hundredths. A ValueError holds the index of a record that
        failed.
        """
        cdef const int64_t[::1] starts = np.cumsum([0, *map(len, originals)])
        cdef bytes joined = b"".join(originals)
        cdef const char* data = joined
        cdef Edits edits
        cdef Py_ssize_t i = 0
        cdef bint succeeded = True
        cdef bint is_phased = changes is not None
        cdef bint has_confidence = confidence is not None
        self.out.l = 0
        with nogil:
            while succeeded and i + 1 < starts.shape[0]:
                edits.calls = &calls[i, 0]
                edits.changes = &changes[i, 0] if is_phased else NULL
                edits.confidences = &confidence[i, 0] if has_confidence else NULL
                survey(&edits, self.chosen.shape[0])
                if self.from_binary:
                    succeeded = self.edit_binary(data + starts[i], &edits)
                else:
                    succeeded = self.edit_text(data + starts[i], data + starts[i + 1], &edits)
                i += 1
        if not succeeded:
            raise ValueError(i - 1)
        return self.out.s[:self.out.l]

    cdef Role role_of(self, const char* key, const Edits* edits) noexcept nogil:
        if not strcmp(key, b"GT"):
            return GENOTYPE
        if not edits.changes:
            return COPIED
        if edits.confidences and not strcmp(key, self.confidence_key):
            return CONFIDENCE
        if self.marks_fills and not strcmp(key, b"FILLED"):
            return FILLED if edits.has_filled or edits.has_incomplete else DROPPED
        if is_among(key, b"PS PSL PSO PSQ PQ HP PGT PID "):
            return PHASE_TAG
        if is_among(key, b"HDS HQ "):
            return BY_HAPLOTYPE
        if edits.has_exchanged and is_among(key, b"AP1 AP2 AN1 AN2 "):
            return DROPPED
        return COPIED

    cdef bint edit_binary(self, const char* data, const Edits* edits) noexcept nogil:
        cdef Py_ssize_t samples = self.chosen.shape[0]
        cdef Py_ssize_t i
        cdef bcf_fmt_t* field
        cdef const char* key
        cdef Role role
        cdef bint loosening = self.anew and edits.changes != NULL
        if not load_record(data, self.record):
            return False
        if self.choosing and bcf_subset(self.header, self.record, samples, &self.chosen[0]):
            return False
        if bcf_unpack(self.record, BCF_UN_FMT):
            return False
        for i in range(self.record.n_fmt):
            field = &self.record.d.fmt[i]
            key = bcf_hdr_int2id(self.header, BCF_DT_ID, field.id)
            role = self.role_of(key, edits)
            loosening |= role == PHASE_TAG
            if role == BY_HAPLOTYPE and edits.has_exchanged:
                exchange_halves(field, edits.changes, samples)
            elif role in (PHASE_TAG, DROPPED) and bcf_update_format(self.header, self.record, key, NULL, 0, 0):
                return False
        if not self.set_genotypes(edits, loosening):
            return False
        if edits.confidences and not self.set_confidences(edits.confidences):
            return False
        if edits.has_filled and not self.set_marks(edits):
            return False
        if not self.to_binary:
            return vcf_format(self.header, self.record, &self.out) == 0
        return append_edited(&self.out, self.record, self.packed)

    cdef bint set_genotypes(self, const Edits* edits, bint loosening) noexcept nogil:
        """If we are `loosening`, a call that stays as it was loses its claim to be phased."""
        cdef Py_ssize_t samples = self.chosen.shape[0]
        cdef Py_ssize_t width = 1
        cdef Py_ssize_t old_width = 0
        cdef Py_ssize_t sample, side
        cdef const int16_t* calls = edits.calls
        cdef int32_t* genotypes = &self.genotypes[0]
        cdef int32_t old
        for sample in range(samples):
            width = max(width, 1 + (calls[2 * sample + 1] != ABSENT))
        if edits.has_incomplete:
            old_width = bcf_get_genotypes(self.header, self.record, &self.old, &self.old_room) // samples
        for sample in range(samples):
            for side in range(width):
                if is_incomplete(calls + 2 * sample) and side < old_width:
                    old = self.old[old_width * sample + side]
                    genotypes[width * sample + side] = old & ~1 if loosening and old > 0 else old
                elif calls[2 * sample + side] == ABSENT:
                    genotypes[width * sample + side] = bcf_int32_vector_end
                else:
                    genotypes[width * sample + side] = 2 * calls[2 * sample + side] + 2 + (side | self.first_is_marked)
        return bcf_update_genotypes(self.header, self.record, genotypes, width * samples) == 0

    cdef bint set_confidences(self, const uint8_t* confidences) noexcept nogil:
        cdef Py_ssize_t samples = self.chosen.shape[0]
        cdef Py_ssize_t sample
        cdef float chance
        for sample in range(samples):
            chance = confidences[sample] / 100.0
            self.floats[sample] = FLOAT_MISSING
            if confidences[sample] != UNCALLED:
                memcpy(&self.floats[sample], &chance, 4)
        return not bcf_update_format(
            self.header, self.record, self.confidence_key, &self.floats[0], samples, BCF_HT_REAL
        )

    cdef bint set_marks(self, const Edits* edits) noexcept nogil:
        """A call that stays as it was keeps its mark."""
        cdef int samples = self.chosen.shape[0]
        cdef Py_ssize_t sample
        cdef bint had_marks = samples == bcf_get_format_values(
            self.header, self.record, b"FILLED", <void**>&self.old, &self.old_room, BCF_HT_INT
        )
        for sample in range(samples):
            self.marks[sample] = edits.changes[sample] & FILLED_ALLELES
            if had_marks and is_incomplete(edits.calls + 2 * sample):
                self.marks[sample] = max(self.old[sample], 0)
        return bcf_update_format(self.header, self.record, b"FILLED", &self.marks[0], samples, BCF_HT_INT) == 0

    cdef bint edit_text(self, const char* start, const char* end, const Edits* edits) noexcept nogil:
        cdef kstring_t* line = &self.line if self.to_binary else &self.out
        cdef const char* keys = start
        cdef const char* cells
        cdef const char* cell
        cdef const char* cell_end
        cdef Py_ssize_t samples = self.chosen.shape[0]
        cdef Py_ssize_t i, column
        cdef Layout layout
        cdef char* at
        for i in range(8):
            keys = until(keys, end, b"\t") + 1
        cells = until(keys, end, b"\t")
        self.line.l = 0
        if ks_expand(line, end - start + 32 + samples * (20 + cells - keys)):
            return False
        at = self.put_keys(put(line.s + line.l, start, keys - start), keys, cells, edits, &layout)
        cell = cells + 1
        if self.choosing:
            for column in range(self.cell_starts.shape[0]):
                self.cell_starts[column] = cell - start
                cell = until(cell, end, b"\t") + 1
        cell_end = cells
        for i in range(samples):
            cell = start + self.cell_starts[self.chosen[i]] if self.choosing else cell_end + 1
            cell_end = until(cell, end, b"\t")
            at = put_cell(at, cell, cell_end, &layout, edits, i)
        line.l = at - line.s
        if not self.to_binary:
            return kputc(b"\n", line) >= 0
        at[0] = 0
        return vcf_parse(line, self.header, self.record) == 0 and append_edited(&self.out, self.record, self.packed)

    cdef char* put_keys(
        self, char* at, const char* keys, const char* end, const Edits* edits, Layout* layout
    ) noexcept nogil:
        """Write the FORMAT column, and set the layout that the cells must follow."""
        cdef const char* key_end
        cdef Role role
        cdef bint adding_confidence = edits.confidences != NULL
        cdef bint adding_marks = edits.has_filled
        layout.fields = 0
        layout.written = 0
        layout.edited = 0
        layout.loosening = self.anew and edits.changes != NULL
        while keys < end and layout.fields < MOST_FIELDS:
            key_end = until(keys, end, b":")
            put_char(put(at, keys, key_end - keys), 0)
            role = self.role_of(at, edits)
            adding_confidence &= role != CONFIDENCE
            adding_marks &= role != FILLED
            layout.loosening |= role == PHASE_TAG
            if role not in (PHASE_TAG, DROPPED):
                at = put_char(at + (key_end - keys), b":")
            add_field(layout, role)
            keys = key_end + 1
        if adding_confidence:
            at = put_char(put(at, self.confidence_key, strlen(self.confidence_key)), b":")
            add_field(layout, CONFIDENCE)
        if adding_marks:
            at = put(at, b"FILLED:", 7)
            add_field(layout, FILLED)
        return at - 1


def has_long_number(bytes line):
    """Say whether a line has ten digits in a row, as any integer that is too large for BCF does."""
    cdef const char* text = line
    cdef Py_ssize_t i = 9
    cdef Py_ssize_t digits
    while i < len(line):
        digits = 0
        while digits < 10 and b"0" <= text[i - digits] <= b"9":
            digits += 1
        if digits == 10:
            return True
        i += 10 - digits
    return False


cdef inline bint is_incomplete(const int16_t* genotype) noexcept nogil:
    return genotype[0] < 0 or genotype[1] == -1


cdef bint is_among(const char* key, const char* names) noexcept nogil:
    """Each of the names is followed by a space."""
    cdef size_t length = strlen(key)
    while names[0]:
        if not strncmp(names, key, length) and names[length] == b" ":
            return True
        names = strchr(names, b" ") + 1
    return False


cdef void survey(Edits* edits, Py_ssize_t samples) noexcept nogil:
    cdef Py_ssize_t sample
    cdef uint8_t changes = 0
    edits.has_incomplete = False
    for sample in range(samples):
        edits.has_incomplete |= is_incomplete(edits.calls + 2 * sample)
    for sample in range(samples if edits.changes else 0):
        changes |= edits.changes[sample]
    edits.has_filled = changes & FILLED_ALLELES != 0
    edits.has_exchanged = changes & EXCHANGED != 0


cdef void exchange_halves(bcf_fmt_t* field, const uint8_t* changes, Py_ssize_t samples) noexcept nogil:
    """Exchange the two haplotypes' values in each call whose alleles changed places."""
    cdef Py_ssize_t half = field.size // 2
    cdef Py_ssize_t sample, i
    cdef uint8_t* values
    if field.type == BCF_BT_CHAR or field.n % 2:
        return
    for sample in range(samples):
        values = field.p + sample * field.size
        if changes[sample] & EXCHANGED and not ends_vector(values + half, field.type):
            for i in range(half):
                values[i], values[half + i] = values[half + i], values[i]


cdef inline bint ends_vector(const uint8_t* value, int kind) noexcept nogil:
    """Say whether this is the padding after a short list. Such a list is one dot, and has no halves."""
    cdef int size = 4 if kind == BCF_BT_FLOAT else 1 << kind - 1
    cdef uint32_t bits = 0
    memcpy(&bits, value, size)
    return bits == (FLOAT_MISSING if kind == BCF_BT_FLOAT else <uint32_t>1 << 8 * size - 1) + 1


cdef inline void add_field(Layout* layout, Role role) noexcept nogil:
    layout.roles[layout.fields] = role
    layout.fields += 1
    if role != COPIED:
        layout.edited = layout.fields
    if role in (GENOTYPE, CONFIDENCE, FILLED):
        layout.written = layout.fields


cdef inline char* put_cell(
    char* at, const char* cell, const char* end, const Layout* layout, const Edits* edits, Py_ssize_t sample
) noexcept nogil:
    """Fields that were dropped from the end of the cell come back as dots if a later one is needed."""
    cdef const int16_t* genotype = edits.calls + 2 * sample
    cdef Py_ssize_t field
    cdef const char* field_end
    cdef char separator = b"\t"
    cdef Role role
    for field in range(layout.edited):
        if cell > end and field >= layout.written:
            break
        role = layout.roles[field]
        field_end = until(cell, end, b":")
        if role not in (PHASE_TAG, DROPPED):
            at = put_char(at, separator)
            separator = b":"
            if role == GENOTYPE and not is_incomplete(genotype):
                at = put_allele(at, genotype[0])
                at = at if genotype[1] == ABSENT else put_allele(put_char(at, b"|"), genotype[1])
            elif role == CONFIDENCE and edits.confidences[sample] != UNCALLED:
                at = put_decimal(at, edits.confidences[sample], 2)
            elif role == FILLED and (cell >= field_end or not is_incomplete(genotype)):
                at = put_integer(at, edits.changes[sample] & FILLED_ALLELES)
            elif role == CONFIDENCE or cell >= field_end:
                at = put_char(at, b".")
            elif role == GENOTYPE and layout.loosening:
                at = put_unphased(at, cell, field_end)
            elif role == BY_HAPLOTYPE and edits.changes[sample] & EXCHANGED:
                at = put_halves_exchanged(at, cell, field_end)
            else:
                at = put(at, cell, field_end - cell)
        cell = field_end + 1
    return put(at, cell - 1, end - cell + 1) if cell <= end else at


cdef char* put_unphased(char* at, const char* genotype, const char* end) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(end - genotype):
        at = put_char(at, <char>b"/" if genotype[i] == b"|" else genotype[i])
    return at


cdef char* put_halves_exchanged(char* at, const char* values, const char* end) noexcept nogil:
    cdef const char* second = values
    cdef Py_ssize_t count = 1
    cdef Py_ssize_t i
    for i in range(end - values):
        count += values[i] == b","
    if count % 2:
        return put(at, values, end - values)
    for i in range(count // 2):
        second = until(second, end, b",") + 1
    return put(put_char(put(at, second, end - second), b","), values, second - 1 - values)
