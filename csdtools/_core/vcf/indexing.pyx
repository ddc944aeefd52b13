"""Index a VCF or BCF file, from the places of its records as they are written or else by reading it again."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from pysam.libchtslib cimport *

import struct

cdef extern from "htslib/hts.h" nogil:
    int finish_index "hts_idx_finish"(hts_idx_t* index, uint64_t final_offset)
    int set_meta "hts_idx_set_meta"(hts_idx_t* index, size_t length, uint8_t* meta, int is_copy)

cdef enum:
    INDEX_SHIFT = 14  # An index's smallest bins have 2 ** 14 bases, and each level's are eight times larger.
    INDEX_LEVELS = 6
    TABIX_LEVELS = 5


cdef class IndexBuilder:
    """An offset here is virtual: a block's place in the file times 65,536, plus a place within the block."""

    cdef hts_idx_t* index
    cdef int kind
    cdef uint64_t offset
    cdef bint failed

    def __init__(self, int contigs, bint tabix, uint64_t first_offset):
        self.kind = HTS_FMT_TBI if tabix else HTS_FMT_CSI
        self.offset = first_offset
        self.index = hts_idx_init(
            contigs, self.kind, first_offset, INDEX_SHIFT, TABIX_LEVELS if tabix else INDEX_LEVELS
        )
        if not self.index:
            raise MemoryError

    def __dealloc__(self):
        hts_idx_destroy(self.index)

    def add(self, int contig, const int64_t[::1] positions, const int64_t[::1] spans, const int64_t[::1] ends):
        """Note records that follow those before, and end at these offsets."""
        cdef Py_ssize_t i
        cdef int64_t start
        for i in range(positions.shape[0]):
            start = max(positions[i] - 1, 0)
            self.offset = ends[i]
            self.failed = self.failed or hts_idx_push(self.index, contig, start, start + max(spans[i], 1), ends[i], 1)

    def save(self, bytes path, names):
        """Write the index, and return whether that worked. That of a VCF holds the `names` of its contigs."""
        cdef bytes meta
        if names is not None:
            text = b"".join([name + b"\0" for name in names])
            columns = tbx_conf_vcf.preset, tbx_conf_vcf.sc, tbx_conf_vcf.bc, tbx_conf_vcf.ec
            meta = struct.pack("<7i", *columns, tbx_conf_vcf.meta_char, tbx_conf_vcf.line_skip, len(text)) + text
            self.failed = self.failed or set_meta(self.index, len(meta), <uint8_t*><char*>meta, True)
        return not (
            self.failed or finish_index(self.index, self.offset) or hts_idx_save_as(self.index, path, path, self.kind)
        )


def build_index(bytes path, bytes index_path, bint binary, bint tabix, int threads):
    """Write a CSI index or a `tabix` one, and return whether that worked."""
    cdef const char* source = path
    cdef const char* destination = index_path
    with nogil:
        if binary:
            status = index_bcf(source, destination, threads)
        else:
            status = tbx_index_build3(source, destination, 0 if tabix else INDEX_SHIFT, threads, &tbx_conf_vcf)
    return status == 0


cdef int index_bcf(const char* source, const char* destination, int threads) noexcept nogil:
    """htslib's own function fails on two records at position 0, and on a record far past its contig's length."""
    cdef htsFile* file = hts_open(source, "rb")
    if not file:
        return -1
    if threads:
        hts_set_threads(file, threads)
    cdef bcf_hdr_t* header = bcf_hdr_read(file)
    cdef bcf1_t* record = bcf_init()
    cdef hts_idx_t* index = NULL
    cdef int status = -1
    if header and record:
        index = hts_idx_init(header.n[BCF_DT_CTG], HTS_FMT_CSI, bgzf_tell(file.fp.bgzf), INDEX_SHIFT, INDEX_LEVELS)
    if index:
        status = index_records(index, file, header, record) or hts_idx_save_as(index, source, destination, HTS_FMT_CSI)
        hts_idx_destroy(index)
    bcf_destroy(record)
    bcf_hdr_destroy(header)
    hts_close(file)
    return status


cdef int index_records(hts_idx_t* index, htsFile* file, bcf_hdr_t* header, bcf1_t* record) noexcept nogil:
    cdef int64_t start
    cdef int status = bcf_read(file, header, record)
    while status == 0:
        start = max(record.pos, 0)
        if hts_idx_push(index, record.rid, start, start + max(record.rlen, 1), bgzf_tell(file.fp.bgzf), 1):
            return -1
        status = bcf_read(file, header, record)
    return finish_index(index, bgzf_tell(file.fp.bgzf)) if status == -1 else status
