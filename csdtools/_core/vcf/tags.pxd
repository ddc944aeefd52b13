# These functions read what the FORMAT fields beside GT say of each call. A field without a header line is text.

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, memcpy
from pysam.libchtslib cimport *

cdef extern from "<string.h>" nogil:
    size_t strnlen(const char* text, size_t longest)

cdef enum:  # These are the bits of `Mark`, in data/sites.py.
    FILLED_BITS = 3
    NO_DEPTH = 4
    NO_QUALITY = 8
    IN_ORDER = 16
    REVERSED = 32
    FAILS_FILTER = 64

cdef enum Amount:
    UNSTATED, ZERO, POSITIVE

cdef struct Text:
    const char* start
    Py_ssize_t length

cdef struct Tags:  # A field that the record lacks is NULL.
    const bcf_fmt_t* ps
    const bcf_fmt_t* psl
    const bcf_fmt_t* hp
    const bcf_fmt_t* pgt
    const bcf_fmt_t* pid
    const bcf_fmt_t* filled
    const bcf_fmt_t* ft
    const bcf_fmt_t* dp
    const bcf_fmt_t* min_dp
    const bcf_fmt_t* ad
    const bcf_fmt_t* gq
    const bcf_fmt_t* rgq
    const bcf_fmt_t* pl
    const bcf_fmt_t* gl


cdef inline Tags find_tags(bcf_hdr_t* header, bcf1_t* record) noexcept nogil:
    cdef Tags tags
    tags.ps = bcf_get_fmt(header, record, b"PS")
    tags.psl = bcf_get_fmt(header, record, b"PSL")
    tags.hp = bcf_get_fmt(header, record, b"HP")
    tags.pgt = bcf_get_fmt(header, record, b"PGT")
    tags.pid = bcf_get_fmt(header, record, b"PID")
    tags.filled = bcf_get_fmt(header, record, b"FILLED")
    tags.ft = bcf_get_fmt(header, record, b"FT")
    tags.dp = bcf_get_fmt(header, record, b"DP")
    tags.min_dp = bcf_get_fmt(header, record, b"MIN_DP")
    tags.ad = bcf_get_fmt(header, record, b"AD")
    tags.gq = bcf_get_fmt(header, record, b"GQ")
    tags.rgq = bcf_get_fmt(header, record, b"RGQ")
    tags.pl = bcf_get_fmt(header, record, b"PL")
    tags.gl = bcf_get_fmt(header, record, b"GL")
    return tags


cdef inline bint tells_of_phase(const Tags* tags) noexcept nogil:
    return tags.ps or tags.psl or tags.hp or tags.pid


cdef inline bint tells_of_evidence(const Tags* tags) noexcept nogil:
    return tags.filled or tags.ft or tags.dp or tags.min_dp or tags.ad or tags.gq or tags.rgq or tags.pl or tags.gl


cdef inline uint8_t evidence_marks(const Tags* tags, Py_ssize_t sample) noexcept nogil:
    """Depth and quality are each taken from the first of their fields that has a value."""
    cdef Amount depth = (
        amount_in(tags.dp, sample) or amount_in(tags.min_dp, sample) or amount_in(tags.ad, sample)
    )
    cdef Amount quality = (
        amount_in(tags.gq, sample) or amount_in(tags.rgq, sample)
        or spread_in(tags.pl, sample) or spread_in(tags.gl, sample)
    )
    cdef Text status = text_in(tags.ft, sample)
    cdef uint8_t marks = FAILS_FILTER * (is_stated(status) and compare(status, Text(b"PASS", 4)) != 0)
    return marks | filled_bits(tags.filled, sample) | NO_DEPTH * (depth == ZERO) | NO_QUALITY * (quality == ZERO)


cdef inline uint8_t filled_bits(const bcf_fmt_t* field, Py_ssize_t sample) noexcept nogil:
    cdef Text text = text_in(field, sample)
    cdef double value = 0
    if text.length == 1:
        value = text.start[0] - ord("0")
    elif not number_in(field, sample, 0, &value):
        return 0
    return <uint8_t>value if 0 < value <= FILLED_BITS else 0


cdef inline Amount amount_in(const bcf_fmt_t* field, Py_ssize_t sample) noexcept nogil:
    cdef Amount amount = UNSTATED
    cdef Text text = text_in(field, sample)
    cdef double value
    cdef Py_ssize_t i
    if not field:
        return UNSTATED
    for i in range(text.length):
        if text.start[i] in b"123456789":
            return POSITIVE
        if text.start[i] == b"0":
            amount = ZERO
    for i in range(field.n):
        if number_in(field, sample, i, &value):
            if value != 0:
                return POSITIVE
            amount = ZERO
    return amount


cdef inline Amount spread_in(const bcf_fmt_t* field, Py_ssize_t sample) noexcept nogil:
    """Tell how far a list of likelihoods is from flat. A single value says nothing."""
    cdef Text text = text_in(field, sample)
    cdef Text first = before(text, b",")
    cdef double first_value, value
    cdef Py_ssize_t i
    if first.length < text.length and is_stated(first):
        while text.length:
            if compare(before(text, b","), first):
                return POSITIVE
            text = after(text, b",")
        return ZERO
    if not number_in(field, sample, 0, &first_value) or not number_in(field, sample, 1, &value):
        return UNSTATED
    for i in range(1, field.n):
        if number_in(field, sample, i, &value) and value != first_value:
            return POSITIVE
    return ZERO


cdef inline uint8_t read_phase(
    const Tags* tags, Py_ssize_t sample, const int16_t* call, bint has_bar, uint32_t* label
) noexcept nogil:
    """Set the label of a call's phase set. Return IN_ORDER or REVERSED if a tag gives an order that GT does not.

    PS comes first, since a tool that writes it leaves the tags of earlier tools as they were.
    """
    cdef uint8_t order = 0
    label[0] = numbered_set(tags.ps, sample)
    if (label[0] and has_bar) or call[0] == call[1] or call[0] < 0 or call[1] < 0:
        return 0
    order = order_by_psl(text_in(tags.psl, sample), has_bar, label)
    order = order or order_by_hp(text_in(tags.hp, sample), label)
    order = order or order_by_pgt(text_in(tags.pgt, sample), text_in(tags.pid, sample), call, has_bar, label)
    return 0 if order == IN_ORDER and has_bar else order


cdef inline uint32_t numbered_set(const bcf_fmt_t* field, Py_ssize_t sample) noexcept nogil:
    """Read PS, which some callers fill with names."""
    cdef Text name = text_in(field, sample)
    cdef double number
    if is_stated(name):
        return hashed(name)
    return <uint32_t>number + 1 if number_in(field, sample, 0, &number) and 0 <= number < 4e9 else 0


cdef inline uint8_t order_by_psl(Text names, bint has_bar, uint32_t* label) noexcept nogil:
    """PSL names the haplotype of each allele. The lesser name stands for the set, and its allele goes first."""
    cdef Text first = before(names, b",")
    cdef Text second = after(names, b",")
    if is_stated(second) and (not is_stated(first) or compare(second, first) < 0):
        label[0] = hashed(second)
        return REVERSED
    if not is_stated(first) or not (has_bar or compare(first, second)):
        return 0
    label[0] = hashed(first)
    return IN_ORDER


cdef inline uint8_t order_by_hp(Text places, uint32_t* label) noexcept nogil:
    """HP gives the block and the haplotype of each allele, as in 500-2,500-1."""
    cdef Text first = before(places, b",")
    cdef Text second = after(places, b",")
    cdef Text block = before(first, b"-")
    cdef int first_side = whole_number(after(first, b"-"))
    cdef int second_side = whole_number(after(second, b"-"))
    if first_side < 1 or second_side < 1 or first_side + second_side != 3 or compare(block, before(second, b"-")):
        return 0
    label[0] = hashed(block)
    return IN_ORDER if first_side == 1 else REVERSED


cdef inline uint8_t order_by_pgt(
    Text genotype, Text block, const int16_t* call, bint has_bar, uint32_t* label
) noexcept nogil:
    """GATK does not update PGT when it changes a call or renumbers the alleles. Then only a bar in GT gives order."""
    cdef int first = whole_number(before(genotype, b"|"))
    cdef int second = whole_number(after(genotype, b"|"))
    cdef bint is_reversed = first == call[1] and second == call[0]
    if not is_stated(block) or not (has_bar or is_reversed or (first == call[0] and second == call[1])):
        return 0
    label[0] = hashed(block)
    return REVERSED if is_reversed else IN_ORDER


cdef inline bint number_in(const bcf_fmt_t* field, Py_ssize_t sample, Py_ssize_t i, double* value) noexcept nogil:
    """Fetch one of a sample's numbers, and say whether it is there. BCF does not align its arrays."""
    cdef const uint8_t* cell
    cdef int16_t short_number
    cdef int32_t long_number
    cdef float fraction
    if not field or i >= field.n:
        return False
    cell = field.p + sample * field.size
    if field.type == BCF_BT_INT8:
        value[0] = <int8_t>cell[i]
        return <int8_t>cell[i] > bcf_int8_vector_end
    if field.type == BCF_BT_INT16:
        memcpy(&short_number, cell + 2 * i, 2)
        value[0] = short_number
        return short_number > bcf_int16_vector_end
    if field.type == BCF_BT_INT32:
        memcpy(&long_number, cell + 4 * i, 4)
        value[0] = long_number
        return long_number > bcf_int32_vector_end
    if field.type == BCF_BT_FLOAT:
        memcpy(&fraction, cell + 4 * i, 4)
        value[0] = fraction
        return fraction == fraction
    return False


cdef inline Text text_in(const bcf_fmt_t* field, Py_ssize_t sample) noexcept nogil:
    cdef const char* start
    if not field or field.type != BCF_BT_CHAR or field.n < 1:
        return Text(b"", 0)
    start = <const char*>field.p + sample * field.size
    return Text(start, strnlen(start, field.n))


cdef inline bint is_stated(Text text) noexcept nogil:
    return text.length and text.start[0] != b"."


cdef inline Text before(Text text, char separator) noexcept nogil:
    cdef const char* end = <const char*>memchr(text.start, separator, text.length)
    return Text(text.start, end - text.start if end else text.length)


cdef inline Text after(Text text, char separator) noexcept nogil:
    cdef Py_ssize_t skipped = min(before(text, separator).length + 1, text.length)
    return Text(text.start + skipped, text.length - skipped)


cdef inline Py_ssize_t compare(Text first, Text second) noexcept nogil:
    return memcmp(first.start, second.start, min(first.length, second.length)) or first.length - second.length


cdef inline int whole_number(Text text) noexcept nogil:
    """Return -1 unless the text is a number of up to four digits."""
    cdef int number = 0
    cdef Py_ssize_t i
    if not 1 <= text.length <= 4:
        return -1
    for i in range(text.length):
        if text.start[i] not in b"0123456789":
            return -1
        number = 10 * number + text.start[i] - ord("0")
    return number


cdef inline uint32_t hashed(Text name) noexcept nogil:
    """Turn a name into a label, which is never zero."""
    cdef uint32_t label = 0
    cdef Py_ssize_t i
    for i in range(name.length):
        label = (label ^ <uint8_t>name.start[i]) * 16777619u
    return label or 1
