# A record as the bytes that it has in a BCF file (specification, 6.3.1), without a file.

from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from pysam.libchtslib cimport *


cdef inline void put_fixed_part(char* at, const bcf1_t* record, size_t shared, size_t individual) noexcept nogil:
    """Write the 32 bytes that come before a record's shared and individual parts, which have these lengths."""
    cdef uint32_t[8] fixed = [
        shared + 24, individual, record.rid, record.pos, record.rlen, 0,
        record.n_allele << 16 | record.n_info, record.n_fmt << 24 | record.n_sample,
    ]
    memcpy(&fixed[5], &record.qual, 4)
    memcpy(at, fixed, sizeof(fixed))


cdef inline bint append_record(kstring_t* out, const bcf1_t* record) noexcept nogil:
    """The record must be as it was read, parsed or copied. Returns whether there was memory."""
    if ks_expand(out, 32):
        return False
    put_fixed_part(out.s + out.l, record, record.shared.l, record.indiv.l)
    out.l += 32
    return kputsn_(record.shared.s, record.shared.l, out) >= 0 and kputsn_(record.indiv.s, record.indiv.l, out) >= 0


cdef inline bint append_edited(kstring_t* out, bcf1_t* record, bcf1_t* spare) noexcept nogil:
    return bcf_copy(spare, record) != NULL and append_record(out, spare)  # Copying packs the edits.


cdef inline bcf_hdr_t* parse_header(bytes text) except NULL:
    cdef bcf_hdr_t* header = bcf_hdr_init(b"r")
    if not header:
        raise MemoryError
    copy = bytearray(text)  # htslib writes to the text as it parses.
    if bcf_hdr_parse(header, copy):
        bcf_hdr_destroy(header)
        raise ValueError("the header is not valid")
    return header


cdef inline bint load_record(const char* data, bcf1_t* record) noexcept nogil:
    cdef uint32_t fixed[8]
    memcpy(fixed, data, sizeof(fixed))
    bcf_clear(record)
    record.rid = fixed[2]
    record.pos = <int>fixed[3]
    record.rlen = <int>fixed[4]
    memcpy(&record.qual, &fixed[5], 4)
    record.n_allele = fixed[6] >> 16
    record.n_info = fixed[6] & 0xFFFF
    record.n_fmt = fixed[7] >> 24
    record.n_sample = fixed[7] & 0xFFFFFF
    return (
        kputsn_(data + 32, fixed[0] - 24, &record.shared) >= 0
        and kputsn_(data + 8 + fixed[0], fixed[1], &record.indiv) >= 0
    )
