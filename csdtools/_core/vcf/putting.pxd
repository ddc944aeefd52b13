# Write a value at a cursor and return the cursor after it. Callers make room first.

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy


cdef inline char* put(char* at, const char* text, size_t length) noexcept nogil:
    memcpy(at, text, length)
    return at + length


cdef inline char* put_char(char* at, char letter) noexcept nogil:
    at[0] = letter
    return at + 1


cdef inline char* put_word(char* at, uint32_t word) noexcept nogil:
    return put(at, <const char*>&word, 4)


cdef inline char* put_float(char* at, float value) noexcept nogil:
    return put(at, <const char*>&value, 4)


cdef inline char* put_digits(char* at, int64_t value, int digits) noexcept nogil:
    cdef int place
    for place in range(digits - 1, -1, -1):
        at[place] = 48 + value % 10
        value //= 10
    return at + digits


cdef inline char* put_integer(char* at, int64_t value) noexcept nogil:
    cdef int digits = 1
    cdef int64_t rest = value
    while rest >= 10:
        digits = digits + 1
        rest = rest // 10
    return put_digits(at, value, digits)


cdef inline char* put_allele(char* at, int allele) noexcept nogil:
    return put_char(at, b"." if allele < 0 else 48 + allele) if allele < 10 else put_integer(at, allele)


cdef inline char* put_decimal(char* at, int64_t value, int places) noexcept nogil:
    """Write value / 10^places, which must be below ten, without trailing zeros."""
    put_digits(at + 1, value, places + 1)
    at[0] = at[1]
    at[1] = b"."
    while places and at[places + 1] == b"0":
        places -= 1
    return at + (places + 2 if places else 1)


cdef inline char* close_list(char* at) noexcept nogil:
    """End a list whose items were each followed by a comma; an empty one is a dot."""
    return at - 1 if (at - 1)[0] == b"," else put_char(at, b".")


cdef inline const char* until(const char* text, const char* end, char mark) noexcept nogil:
    while text < end and text[0] != mark:
        text += 1
    return text
