"""Encode records with GT, AN1, AN2, ANP1 and ANP2, as VCF text or BCF."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int16_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy
from pysam.libchtslib cimport *

from csdtools._core.simd.machine cimport ABSENT, CERTAIN
from csdtools._core.vcf.bcf_bytes cimport parse_header, put_fixed_part
from csdtools._core.vcf.putting cimport *

FIELD_NAMES = "GT", "AN1", "AN2", "ANP1", "ANP2"

cdef enum:
    FIELDS = 5
    BYTE_MISSING = 0x80
    SHORT_END = 0x8001
    FLOAT_MISSING = 0x7F800001
    FLOAT_END = 0x7F800002
    MOST_ALLELES_IN_BYTE = 62

cdef char HUNDREDTHS[CERTAIN + 1][8]  # Each number is kept as text with a comma, and its length is in the last byte.
cdef int value
for value in range(CERTAIN + 1):
    HUNDREDTHS[value][7] = put_char(put_decimal(HUNDREDTHS[value], value, 2), b",") - <char*>HUNDREDTHS[value]


cdef struct Cell:
    int16_t alleles[2]
    int sources[2]  # A haplotype with no ancestry has -1.
    const uint16_t* thousandths[2]


cdef inline void read_cell(
    Cell* cell, const int16_t* calls, const uint16_t* thousandths, Py_ssize_t sources, bint is_exchanged
) noexcept nogil:
    """A haploid call is never exchanged, and has no second ancestry."""
    cdef bint is_haploid = calls[0] >= 0 and calls[1] == ABSENT
    cdef Py_ssize_t haplotype, source, given
    cdef uint16_t best
    for haplotype in range(2):
        given = haplotype ^ (is_exchanged and not is_haploid)
        cell.alleles[haplotype] = calls[haplotype if calls[1] == ABSENT else given]
        cell.thousandths[haplotype] = thousandths + given * sources
        cell.sources[haplotype] = -1
        best = 0
        for source in range(0 if haplotype and is_haploid else sources):
            if cell.thousandths[haplotype][source] > best:
                best = cell.thousandths[haplotype][source]
                cell.sources[haplotype] = source


cdef inline bint is_phased(const Cell* cell, bint is_unphased) noexcept nogil:
    return not is_unphased and (cell.alleles[0] >= 0 or cell.alleles[1] >= 0)


cdef inline int in_hundredths(uint16_t thousandths) noexcept nogil:
    return (thousandths + 5) // 10


cdef class AncestryEncoder:
    """Working memory for encoding records. Each thread needs its own."""

    cdef bcf_hdr_t* header
    cdef bcf1_t* parsed
    cdef kstring_t out, site
    cdef int keys[FIELDS]

    def __init__(self, bytes site_header, bint binary):
        """`site_header` is the output's header without FORMAT and the samples in its last line."""
        if binary:
            self.header = parse_header(site_header)
            self.parsed = bcf_init()
            self.keys = [bcf_hdr_id2int(self.header, BCF_DT_ID, name.encode()) for name in FIELD_NAMES]

    def __dealloc__(self):
        if self.header:
            bcf_destroy(self.parsed)
            bcf_hdr_destroy(self.header)
        ks_free(&self.out)
        ks_free(&self.site)

    def encode(
        self,
        list sites,
        const int16_t[:, ::1] calls,
        const uint8_t[:, ::1] unphased,
        const int64_t[::1] bins,
        const uint16_t[:, :, ::1] thousandths,
        const uint8_t[:, ::1] is_exchanged,
    ):
        """Each of the `sites` is the text up to INFO, and takes its ancestry from one of the `bins`."""
        cdef Py_ssize_t samples = unphased.shape[1]
        cdef Py_ssize_t sources = thousandths.shape[2]
        cdef Py_ssize_t i, length
        cdef const char* text
        cdef const uint16_t* in_bin
        cdef bint is_encoded
        self.out.l = 0
        for i in range(len(sites)):
            text = sites[i]
            length = len(sites[i])
            in_bin = &thousandths[bins[i], 0, 0]
            with nogil:
                self.site.l = 0
                is_encoded = not ks_expand(&self.out, 256 + 4 * length + samples * (32 + 10 * sources))
                is_encoded = is_encoded and kputsn(text, length, &self.site) >= 0
                if is_encoded and self.header:
                    is_encoded = self.add_binary(
                        &calls[i, 0], &unphased[i, 0], in_bin, &is_exchanged[bins[i], 0], samples, sources
                    )
                elif is_encoded:
                    self.add_text(&calls[i, 0], &unphased[i, 0], in_bin, &is_exchanged[bins[i], 0], samples, sources)
            if not is_encoded:
                raise MemoryError("a record cannot be encoded")
        return PyBytes_FromStringAndSize(self.out.s, self.out.l)

    cdef void add_text(
        self, const int16_t* calls, const uint8_t* unphased, const uint16_t* thousandths, const uint8_t* is_exchanged,
        Py_ssize_t samples, Py_ssize_t sources,
    ) noexcept nogil:
        cdef char* at = put(put(self.out.s + self.out.l, self.site.s, self.site.l), b"\tGT:AN1:AN2:ANP1:ANP2", 21)
        cdef Py_ssize_t sample, haplotype, source
        cdef const char* number
        cdef Cell cell
        for sample in range(samples):
            read_cell(&cell, calls + 2 * sample, thousandths + 2 * sample * sources, sources, is_exchanged[sample])
            at = put_allele(put_char(at, b"\t"), cell.alleles[0])
            if cell.alleles[1] != ABSENT:
                at = put_allele(put_char(at, b"|" if is_phased(&cell, unphased[sample]) else b"/"), cell.alleles[1])
            for haplotype in range(2):
                at = put_allele(put_char(at, b":"), cell.sources[haplotype])
            for haplotype in range(2):
                at = put_char(at, b":")
                for source in range(sources if cell.sources[haplotype] >= 0 else 0):
                    number = HUNDREDTHS[in_hundredths(cell.thousandths[haplotype][source])]
                    memcpy(at, number, 8)
                    at += number[7]
                at = close_list(at)
        self.out.l = put_char(at, b"\n") - self.out.s

    cdef bint add_binary(
        self, const int16_t* calls, const uint8_t* unphased, const uint16_t* thousandths, const uint8_t* is_exchanged,
        Py_ssize_t samples, Py_ssize_t sources,
    ) noexcept nogil:
        cdef size_t start = self.out.l
        cdef size_t places[FIELDS]
        cdef size_t samples_start
        cdef Py_ssize_t field, sample, haplotype, source
        cdef char* at
        cdef int code
        cdef Cell cell
        if vcf_parse(&self.site, self.header, self.parsed):
            return False
        cdef int width = 2 if self.parsed.n_allele > MOST_ALLELES_IN_BYTE else 1
        self.out.l += 32
        kputsn_(self.parsed.shared.s, self.parsed.shared.l, &self.out)
        samples_start = self.out.l
        places[0] = self.add_field(0, 2, BCF_BT_INT16 if width == 2 else BCF_BT_INT8, 2 * width * samples)
        for field in range(1, 3):
            places[field] = self.add_field(field, 1, BCF_BT_INT8, samples)
        for field in range(3, FIELDS):
            places[field] = self.add_field(field, sources, BCF_BT_FLOAT, 4 * sources * samples)
        for sample in range(samples):
            read_cell(&cell, calls + 2 * sample, thousandths + 2 * sample * sources, sources, is_exchanged[sample])
            for haplotype in range(2):
                code = (max(cell.alleles[haplotype], -1) + 1) << 1 | haplotype * is_phased(&cell, unphased[sample])
                if cell.alleles[haplotype] == ABSENT:
                    code = SHORT_END if width == 2 else BYTE_MISSING + 1
                memcpy(self.out.s + places[0] + (2 * sample + haplotype) * width, &code, width)
                code = cell.sources[haplotype]
                self.out.s[places[1 + haplotype] + sample] = code if code >= 0 else BYTE_MISSING
                at = self.out.s + places[3 + haplotype] + 4 * sources * sample
                for source in range(sources):
                    if code >= 0:
                        at = put_float(at, in_hundredths(cell.thousandths[haplotype][source]) / <float>CERTAIN)
                    else:
                        at = put_word(at, FLOAT_END if source else FLOAT_MISSING)
        self.parsed.n_fmt = FIELDS
        self.parsed.n_sample = samples
        put_fixed_part(self.out.s + start, self.parsed, self.parsed.shared.l, self.out.l - samples_start)
        return True

    cdef size_t add_field(self, int field, int values, int kind, size_t size) noexcept nogil:
        """Begin a field, leave room for its values, and return where they start."""
        bcf_enc_int1(&self.out, self.keys[field])
        bcf_enc_size(&self.out, values, kind)
        self.out.l += size
        return self.out.l - size
