# Write the parts of a record for another header. BCF refers to contigs, filters and fields by their numbers in the
# header, so each is looked up again by name. htslib's bcf_translate corrupts records once those numbers pass 127.

from libc.stdint cimport int64_t
from libc.stdlib cimport strtoll
from libc.string cimport memcpy
from pysam.libchtslib cimport *

from csdtools._core.vcf.putting cimport until


cdef inline int key_in(const bcf_hdr_t* target, int kind, const char* name) noexcept nogil:
    """Return the number of a filter or a field, or -1 if the header lacks it."""
    cdef int key = bcf_hdr_id2int(target, BCF_DT_ID, name)
    return key if bcf_hdr_idinfo_exists(target, kind, key) else -1


cdef inline int translated(const bcf_hdr_t* source, const bcf_hdr_t* target, int kind, int key) noexcept nogil:
    return key_in(target, kind, bcf_hdr_int2id(source, BCF_DT_ID, key))


cdef inline bint append_field(
    kstring_t* out, int key, int length, int type, const void* values, size_t size
) noexcept nogil:
    if key < 0 or bcf_enc_int1(out, key) or bcf_enc_size(out, length, type):
        return False
    return not size or kputsn_(<char*>values, size, out) >= 0


cdef inline bint append_info(kstring_t* out, int key, const bcf_info_t* field) noexcept nogil:
    return append_field(out, key, field.len, field.type, field.vptr, field.vptr_len)


cdef inline bint start_record(kstring_t* out, const bcf1_t* record) noexcept nogil:
    """Leave room for the fixed part, and copy the ID and alleles of a record that has been unpacked."""
    if ks_expand(out, 32):
        return False
    out.l += 32
    return kputsn_(record.shared.s, record.unpack_size[0] + record.unpack_size[1], out) >= 0


cdef inline bint has_oversized_integer(
    const bcf_hdr_t* header, int kind, const char* key, const char* key_end, const char* value, const char* end
) noexcept nogil:
    """Say whether a field has an Integer that BCF cannot hold. The character at `end` must not be a digit."""
    cdef char name[256]
    cdef int64_t number
    if end - value < 10 or key_end - key > 255:
        return False
    memcpy(name, key, key_end - key)
    name[key_end - key] = 0
    cdef int place = key_in(header, kind, name)
    while place >= 0 and bcf_hdr_id2type(header, kind, place) == BCF_HT_INT and value < end:
        number = strtoll(value, NULL, 10)
        if not -2147483640 <= number <= 2147483647:
            return True
        value = until(value, end, b",") + 1
    return False


cdef inline bint loses_integers(const bcf_hdr_t* header, const char* line, const char* end) noexcept nogil:
    """Say whether htslib would turn an integer in a line of text into a missing value, as it does silently."""
    cdef const char* item = line
    cdef const char* item_end
    cdef const char* key
    cdef const char* key_end
    cdef int _
    for _ in range(7):
        item = until(item, end, b"\t") + 1
    cdef const char* column_end = until(item, end, b"\t")
    while item < column_end:
        item_end = until(item, column_end, b";")
        key_end = until(item, item_end, b"=")
        if has_oversized_integer(header, BCF_HL_INFO, item, key_end, key_end + 1, item_end):
            return True
        item = item_end + 1
    cdef const char* keys = column_end + 1
    cdef const char* keys_end = until(keys, end, b"\t")
    item = keys_end + 1
    while item < end:
        column_end = until(item, end, b"\t")
        key = keys
        while column_end - item >= 10 and key < keys_end:
            item_end = until(item, column_end, b":")
            key_end = until(key, keys_end, b":")
            if has_oversized_integer(header, BCF_HL_FMT, key, key_end, item, item_end):
                return True
            item = item_end + 1
            key = key_end + 1
        item = column_end + 1
    return False


cdef inline bint parse_leniently(kstring_t* line, bcf_hdr_t* header, bcf1_t* record) noexcept nogil:
    """What the header lacks is added to it. It is missed only if it is then looked up in the target's header."""
    return vcf_parse(line, header, record) == 0 and not record.errcode & ~(BCF_ERR_CTG_UNDEF | BCF_ERR_TAG_UNDEF)
