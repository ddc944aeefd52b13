"""Encode imputed records as VCF text or BCF.

Most samples at most sites are certainly REF, so runs of them are copied from a template and only the others are
formatted. The site columns are always written as text; for BCF, htslib turns that text into its binary form.
"""

from cpython.buffer cimport PyBUF_READ
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcpy, memset, strlen
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.simd.machine cimport CERTAIN
from csdtools._core.vcf.bcf_bytes cimport parse_header, put_fixed_part
from csdtools._core.vcf.putting cimport *
from csdtools._core.vcf.record cimport *

cdef enum:
    GT, DS, HDS, GP, FIELDS

cdef enum:
    TEMPLATES = 4  # This many are kept at once, for different numbers of ALTs.
    FLOAT_MISSING = 0x7F800001
    FLOAT_END = 0x7F800002

FIELD_NAMES = "GT", "DS", "HDS", "GP"

cdef struct Template:  # This is the samples' part of a record at which all are certainly REF.
    kstring_t text
    const uint8_t* ploidy
    Py_ssize_t alts, haplotypes

cdef char HUNDREDTHS[2 * CERTAIN + 1][8]  # Each number is kept as text, with its length in the last byte.
cdef int value
for value in range(2 * CERTAIN + 1):
    HUNDREDTHS[value][7] = put_decimal(HUNDREDTHS[value], value, 2) - <char*>HUNDREDTHS[value]


cdef inline char* put_hundredths(char* at, int value) noexcept nogil:
    memcpy(at, HUNDREDTHS[value], 4)
    return put_char(at + HUNDREDTHS[value][7], b",")


cdef class Encoder:
    """Working memory for encoding records. Each thread needs its own."""

    cdef bcf_hdr_t* header
    cdef bcf1_t* parsed
    cdef kstring_t out, site
    cdef Template templates[TEMPLATES]
    cdef int64_t[:, ::1] cell_starts
    cdef int32_t[::1] not_reference
    cdef Totals[::1] totals
    cdef const uint8_t[::1] zeros, format_column
    cdef bint binary
    cdef bint wanted[FIELDS]
    cdef int keys[FIELDS]
    cdef Py_ssize_t samples, not_reference_count

    def __init__(self, bytes site_header, fields, bint binary, Py_ssize_t samples, Py_ssize_t max_alleles):
        """`site_header` is the output's header without FORMAT and the samples in its last line."""
        self.binary = binary
        self.samples = samples
        self.wanted = [name in fields for name in FIELD_NAMES]
        self.format_column = b"\t" + ":".join([name for name in FIELD_NAMES if name in fields]).encode()
        self.cell_starts = np.empty((TEMPLATES, samples + 1), np.int64)
        self.not_reference = np.empty(samples + 1, np.int32)
        self.totals = np.empty(max_alleles, "i8,i8,i8,i8")
        self.zeros = np.zeros(2 * max_alleles, np.uint8)
        if binary:
            self.header = parse_header(site_header)
            self.parsed = bcf_init()
            self.keys = [bcf_hdr_id2int(self.header, BCF_DT_ID, name.encode()) for name in FIELD_NAMES]

    def contig_number(self, bytes contig):
        """Return the number by which BCF records refer to a contig, or -1 if the output is text."""
        return bcf_hdr_name2id(self.header, contig) if self.binary else -1

    def __dealloc__(self):
        if self.header:
            bcf_destroy(self.parsed)
            bcf_hdr_destroy(self.header)
        ks_free(&self.out)
        ks_free(&self.site)
        for i in range(TEMPLATES):
            ks_free(&self.templates[i].text)

    def encode(self, bytes contig, records, const uint8_t[:, ::1] table, size_t piece_size, finish):
        """Encode the records in pieces of about `piece_size`, and list what `finish` makes of each.

        It is given a view of the piece, the slice of the records that are in it, and where each of them ends.
        """
        cdef const int64_t[::1] positions = records.positions
        cdef const int64_t[::1] spans = records.spans
        cdef const int64_t[::1] sources = records.sources
        cdef const int64_t[::1] first_rows = records.first_rows
        cdef const int64_t[::1] alts = records.alts
        cdef const int64_t[::1] patterns = records.patterns
        cdef const uint8_t[:, ::1] ploidies = records.ploidies
        cdef const uint8_t[:, ::1] unphased = records.unphased.view(np.uint8)
        cdef bytes joined = b"\n".join(records.labels) + b"\n"
        cdef const char* label = joined
        cdef const char* last = label + len(joined)
        cdef bytes joined_info = b"\0".join(records.info) if records.info else bytes(positions.shape[0])
        cdef const char* info = joined_info
        cdef const char* name = contig
        cdef Py_ssize_t name_length = len(contig)
        cdef int64_t[::1] ends = np.empty(positions.shape[0], np.int64)
        cdef Py_ssize_t i, first, length
        cdef Record record
        cdef Template* template
        cdef bint is_encoded = True
        for i in range(TEMPLATES):
            self.templates[i].ploidy = NULL
        pieces = []
        i = 0
        record.size = 2 * self.samples
        while i < positions.shape[0]:
            self.out.l = 0
            first = i
            with nogil:
                while is_encoded and i < positions.shape[0] and self.out.l < piece_size:
                    length = <const char*>memchr(label, b"\n", last - label) - label
                    record.table = &table[first_rows[i], 0]
                    record.alts = alts[i]
                    record.ploidy = &ploidies[patterns[i], 0]
                    record.unphased = &unphased[sources[i], 0] if sources[i] >= 0 else NULL
                    template = self.prepare(&record, name_length + length + strlen(info))
                    is_encoded = template != NULL
                    if is_encoded:
                        self.describe_site(
                            &record, template, name, name_length, positions[i], spans[i], label, length, info
                        )
                        if self.binary:
                            is_encoded = self.add_binary(&record, template)
                        else:
                            self.add_text(&record, template)
                    ends[i] = self.out.l
                    i += 1
                    label += length + 1
                    info += strlen(info) + 1
            if not is_encoded:
                raise MemoryError(f"the record at position {positions[i - 1]} cannot be encoded")
            piece = PyMemoryView_FromMemory(self.out.s, self.out.l, PyBUF_READ)
            pieces.append(finish(piece, slice(first, i), np.asarray(ends[first:i])))
        return pieces

    cdef Template* prepare(self, const Record* record, size_t text_length) noexcept nogil:
        """Make room for the record, list its samples that are not plain REF, and return its template."""
        cdef size_t site = 256 + text_length + 64 * record.alts
        cdef size_t values = 3 * record.alts + 3 + self.wanted[<int>GP] * (record.alts + 1) * (record.alts + 2) // 2
        cdef size_t cells = self.samples * (16 + 8 * values)
        cdef Template* template = &self.templates[record.alts % TEMPLATES]
        cdef Record plain = Record(&self.zeros[0], record.ploidy, NULL, 2, record.alts)
        cdef int64_t* starts = &self.cell_starts[record.alts % TEMPLATES, 0]
        cdef Py_ssize_t sample
        if ks_resize(&self.site, site) or ks_expand(&self.out, 2 * site + cells) or ks_resize(&template.text, cells):
            return NULL
        self.not_reference_count = list_not_reference(record, &self.not_reference[0])
        if template.ploidy != record.ploidy or template.alts != record.alts:
            template.ploidy = record.ploidy
            template.alts = record.alts
            template.haplotypes = 0
            starts[0] = 0
            for sample in range(self.samples):
                plain.ploidy = record.ploidy + sample
                template.haplotypes += record.ploidy[sample]
                if self.binary:
                    put_binary_genotype(template.text.s + (2 * sample << is_wide(record)), &plain, 0)
                else:
                    starts[sample + 1] = self.put_cell(template.text.s + starts[sample], &plain, 0) - template.text.s
        return template

    cdef void describe_site(
        self, const Record* record, const Template* template, const char* contig, size_t contig_length,
        int64_t position, int64_t span, const char* label, size_t length, const char* info,
    ) noexcept nogil:
        """Write the columns up to INFO. The label runs from ID to FILTER."""
        cdef const char* ref = <const char*>memchr(label, b"\t", length) + 1
        cdef const char* ref_end = <const char*>memchr(ref, b"\t", label + length - ref)
        cdef Py_ssize_t alt
        cdef char* at = put_char(put(self.site.s, contig, contig_length), b"\t")
        at = put_char(put(put_char(put_integer(at, position), b"\t"), label, length), b"\t")
        for alt in range(max(record.alts, 1)):
            self.totals[alt] = add_up(record, alt, &self.not_reference[0], self.not_reference_count)
        at = put_statistics(at, &self.totals[0], record.alts, template.haplotypes - self.totals[0].uncalled)
        at = put(at, b";TYPED", 6) if record.unphased else put(at, b";IMPUTED", 8)
        if span != ref_end - ref or (info[0] and ref_end[1] == b"<"):
            at = put_integer(put(at, b";END=", 5), position + span - 1)
        if info[0]:
            at = put(put_char(at, b";"), info, strlen(info))
        at[0] = 0
        self.site.l = at - self.site.s

    cdef void add_text(self, const Record* record, const Template* template) noexcept nogil:
        cdef const int64_t* starts = &self.cell_starts[record.alts % TEMPLATES, 0]
        cdef char* at = put(self.out.s + self.out.l, self.site.s, self.site.l)
        cdef Py_ssize_t done = 0
        cdef Py_ssize_t i, sample
        at = put(at, <const char*>&self.format_column[0], self.format_column.shape[0])
        for i in range(self.not_reference_count):
            sample = self.not_reference[i]
            if sample > done:
                at = put(at, template.text.s + starts[done], starts[sample] - starts[done])
            at = self.put_cell(at, record, sample)
            done = sample + 1
        at = put(at, template.text.s + starts[done], starts[self.samples] - starts[done])
        self.out.l = put_char(at, b"\n") - self.out.s

    cdef inline char* put_cell(self, char* at, const Record* record, Py_ssize_t sample) noexcept nogil:
        cdef Py_ssize_t first = 2 * sample
        cdef Py_ssize_t ploidy = record.ploidy[sample]
        cdef Py_ssize_t alt, haplotype, lower
        cdef bint known = is_known(record, sample)
        at = put_allele(put_char(at, b"\t"), likeliest(record, first))
        if ploidy == 2:
            at = put_allele(put_char(at, b"|" if is_phased(record, sample) else b"/"), likeliest(record, first + 1))
        if self.wanted[<int>DS]:
            at = put_char(at, b":")
            for alt in range(record.alts * known):
                at = put_hundredths(at, dosage(record, sample, alt))
            at = close_list(at)
        if self.wanted[<int>HDS]:
            at = put_char(at, b":")
            for haplotype in range(first, first + ploidy * known):
                for alt in range(record.alts):
                    at = put_hundredths(at, probability(record, haplotype, alt + 1))
            at = close_list(at)
        if self.wanted[<int>GP]:
            at = put_char(at, b":")
            for alt in range((record.alts + 1) * known):
                for lower in range(alt + 1 if ploidy == 2 else 1):
                    at = put_char(put_decimal(at, genotype_probability(record, sample, lower, alt), 4), b",")
            at = close_list(at)
        return at

    cdef bint add_binary(self, const Record* record, const Template* template) noexcept nogil:
        cdef size_t start = self.out.l
        cdef size_t samples_start
        cdef int fields = 1
        cdef int wide = is_wide(record)
        cdef int field
        cdef Py_ssize_t i, sample
        if vcf_parse(&self.site, self.header, self.parsed):
            return False
        self.out.l += 32
        kputsn_(self.parsed.shared.s, self.parsed.shared.l, &self.out)
        samples_start = self.out.l
        bcf_enc_int1(&self.out, self.keys[<int>GT])
        bcf_enc_size(&self.out, 2, BCF_BT_INT16 if wide else BCF_BT_INT8)
        memcpy(self.out.s + self.out.l, template.text.s, record.size << wide)
        for i in range(self.not_reference_count):
            sample = self.not_reference[i]
            put_binary_genotype(self.out.s + self.out.l + (2 * sample << wide), record, sample)
        self.out.l += record.size << wide
        for field in range(DS, FIELDS):
            if self.wanted[field]:
                fields += 1
                self.add_binary_floats(record, field)
        self.parsed.n_fmt = fields
        self.parsed.n_sample = self.samples
        put_fixed_part(self.out.s + start, self.parsed, self.parsed.shared.l, self.out.l - samples_start)
        return True

    cdef void add_binary_floats(self, const Record* record, int field) noexcept nogil:
        cdef Py_ssize_t alts = record.alts
        cdef Py_ssize_t i
        cdef Py_ssize_t width = alts if field == DS else 2 * alts if field == HDS else (alts + 1) * (alts + 2) // 2
        width = max(width, 1)
        bcf_enc_int1(&self.out, self.keys[field])
        bcf_enc_size(&self.out, width, BCF_BT_FLOAT)
        cdef char* values = self.out.s + self.out.l
        self.out.l += 4 * width * self.samples
        if field == DS and alts:
            memset(values, 0, 4 * width * self.samples)
            for i in range(self.not_reference_count):
                put_binary_floats(values, width, record, self.not_reference[i], DS)
        else:
            for i in range(self.samples):
                put_binary_floats(values, width, record, i, field)


cdef char* put_statistics(char* at, const Totals* totals, Py_ssize_t alts, int64_t called) noexcept nogil:
    cdef Py_ssize_t alt
    cdef double scaled
    cdef int places
    if alts:
        at = put(at, b"AF=", 3)
        for alt in range(alts * (called > 0)):
            scaled = 1e4 * totals[alt].probabilities / (CERTAIN * called)
            places = 4
            while 0 < scaled < 100 and places < 12:  # Show at least three significant figures.
                scaled = 10 * scaled
                places = places + 1
            at = put_char(put_decimal(at, <int64_t>(scaled + 0.5), places), b",")
        at = put(close_list(at), b";R2=", 4)
        for alt in range(alts):
            at = put_char(put_decimal(at, estimated_r2(&totals[alt], called), 3), b",")
        at = put(close_list(at), b";AC=", 4)
        for alt in range(alts):
            at = put_char(put_integer(at, totals[alt].calls), b",")
        at = put_char(close_list(at), b";")
    return put_integer(put(at, b"AN=", 3), called)


cdef inline bint is_wide(const Record* record) noexcept nogil:
    """Tell whether the record's genotypes overflow BCF's 8-bit integers."""
    return record.alts > 62


cdef inline void put_binary_genotype(char* at, const Record* record, Py_ssize_t sample) noexcept nogil:
    cdef int first = 2 * (likeliest(record, 2 * sample) + 1)
    cdef int second = 2 * (likeliest(record, 2 * sample + 1) + 1) + is_phased(record, sample)
    if record.ploidy[sample] == 1:
        second = bcf_int16_vector_end if is_wide(record) else bcf_int8_vector_end
    if is_wide(record):
        put_word(at, first | <uint32_t>second << 16)
    else:
        at[0] = first
        at[1] = second


cdef inline void put_binary_floats(
    char* values, Py_ssize_t width, const Record* record, Py_ssize_t sample, int field
) noexcept nogil:
    cdef char* at = values + 4 * width * sample
    cdef Py_ssize_t ploidy = record.ploidy[sample]
    cdef Py_ssize_t alt, haplotype, lower
    if not is_known(record, sample) or (record.alts == 0 and field != GP):
        at = put_word(at, FLOAT_MISSING)
    elif field == DS:
        for alt in range(record.alts):
            at = put_float(at, dosage(record, sample, alt) / 100.0)
    elif field == HDS:
        for haplotype in range(2 * sample, 2 * sample + ploidy):
            for alt in range(record.alts):
                at = put_float(at, probability(record, haplotype, alt + 1) / 100.0)
    else:
        for alt in range(record.alts + 1):
            for lower in range(alt + 1 if ploidy == 2 else 1):
                at = put_float(at, genotype_probability(record, sample, lower, alt) / 10000.0)
    while at < values + 4 * width * (sample + 1):
        at = put_word(at, FLOAT_END)
