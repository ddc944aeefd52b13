"""Weigh the bases that the reads of a BAM or CRAM file show at some SNPs, through htslib."""

from libc.stdint cimport int64_t, uint8_t, uint32_t
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.reading import ReadFault

cdef enum:
    LEAST_QUALITY = 10  # Reads that are mapped worse than this, and bases that are called worse, are skipped.
    NO_QUALITY = 255
    USUAL_QUALITY = 25  # This serves where a file has none.
    TO_DAMAGE = 32  # Further than this from both ends of a read, deamination is at its lowest rate.
    A = 1  # These are htslib's codes.
    C = 2
    G = 4
    T = 8
    USES_READ = 1  # These are the bits of a CIGAR operation's type.
    USES_GENOME = 2

cdef int SKIPPED = BAM_FUNMAP | BAM_FSECONDARY | BAM_FSUPPLEMENTARY | BAM_FQCFAIL | BAM_FDUP
cdef double LEAST_ERROR = 0.001  # Qualities do not cover errors of the library, or of alignment near indels.
cdef double[::1] ERRORS = 0.1 ** (np.arange(256) / 10)
cdef double[::1] DEAMINATION = 0.02 + 0.3 * 0.7 ** np.arange(TO_DAMAGE + 1)  # It falls with the distance from an end.


cdef class PileupReader:
    """An indexed file. Only one thread may use it at a time."""

    cdef htsFile* file
    cdef sam_hdr_t* header
    cdef hts_idx_t* index
    cdef bam1_t* read
    cdef readonly bint is_cram
    cdef public bint is_deaminated
    cdef public int64_t fitting_bases, other_bases  # So many were alleles of their site, and so many were not.
    cdef const int64_t[::1] positions, first_allele
    cdef const uint8_t[::1] bases
    cdef double[:, :, ::1] chances

    def __init__(self, bytes path):
        """Open the file itself. `hts_open` would cut its name at ##idx##, and follow an htsget ticket to a server."""
        cdef htsFormat kind
        cdef hFILE* stream = hopen(path, b"r")
        if stream and hts_detect_format(stream, &kind) == 0 and kind.format in (bam, cram):
            self.file = hts_hopen(stream, path, b"r")
        if not self.file:
            if stream:
                hclose_abruptly(stream)
            raise ReadFault("is not a BAM or CRAM file; convert a SAM file with samtools sort, and give a VCF alone")
        self.is_cram = kind.format == cram
        if hts_check_EOF(self.file) == 0:
            raise ReadFault("is truncated: its end-of-file marker is missing; fetch or write it again")
        self.header = sam_hdr_read(self.file)
        if not self.header or sam_hdr_count_lines(self.header, b"RG") < 0:
            raise ReadFault("has a header that cannot be read; fetch or write it again")
        self.read = bam_init1()

    def __dealloc__(self):
        if self.read:
            bam_destroy1(self.read)
        hts_idx_destroy(self.index)
        sam_hdr_destroy(self.header)
        if self.file:
            hts_close(self.file)

    def contig_lengths(self):
        return {
            <bytes>sam_hdr_tid2name(self.header, contig): sam_hdr_tid2len(self.header, contig)
            for contig in range(sam_hdr_nref(self.header))
        }

    def read_groups(self):
        """Give the sample of each read group, or None if it names none."""
        cdef kstring_t name = [0, 0, NULL]
        cdef int line
        groups = {}
        try:
            for line in range(sam_hdr_count_lines(self.header, b"RG")):
                is_named = sam_hdr_find_tag_pos(self.header, b"RG", line, b"SM", &name) == 0
                groups[<bytes>sam_hdr_line_name(self.header, b"RG", line)] = name.s[:name.l] if is_named else None
            return groups
        finally:
            ks_free(&name)

    def load(self, bytes index, bytes fasta):
        """Load the index. A CRAM file takes its sequences from the FASTA, which must have all its contigs."""
        if self.is_cram and hts_set_fai_filename(self.file, fasta):
            raise ReadFault("cannot be read with this FASTA; check it, and index it again with samtools faidx")
        self.index = sam_index_load3(self.file, self.file.fn, index, 0)
        if not self.index:
            raise ReadFault("has an index that cannot be used; remake it with samtools index")

    def pile_up(
        self, bytes contig, const int64_t[::1] positions, const int64_t[::1] first_allele, const uint8_t[::1] bases,
        dict samples, double[:, :, ::1] chances,
    ):
        """Multiply chances[sample, allele, copies] by the likelihood of each base that is read at the sites.

        The sites' `positions` ascend, and their alleles are these `bases`. `samples` gives the sample of each read
        group, and other reads are skipped. If it is None, all reads are of sample 0.
        """
        cdef Py_ssize_t sites = positions.shape[0]
        cdef Py_ssize_t site = 0
        cdef Py_ssize_t sample = 0
        cdef int status
        cdef uint8_t* tag
        cdef bint by_group = samples is not None
        shapes = first_allele.shape[0] - 1, chances.shape[1], chances.shape[2]
        if not self.index or not sites or shapes != (sites, bases.shape[0], 3) or first_allele[sites] != shapes[1]:
            raise ValueError("the index must be loaded, and the arrays must fit the sites")
        self.positions = positions
        self.first_allele = first_allele
        self.bases = bases
        self.chances = chances
        cdef hts_itr_t* region = sam_itr_queryi(
            self.index, sam_hdr_name2tid(self.header, contig), positions[0] - 1, positions[sites - 1]
        )
        if not region:
            raise ReadFault("has an index that cannot be used; remake it with samtools index")
        try:
            with nogil:
                while (status := sam_itr_next(self.file, region, self.read)) >= 0:
                    while site < sites and positions[site] <= self.read.core.pos:
                        site += 1
                    if self.read.core.flag & SKIPPED or self.read.core.qual < LEAST_QUALITY:
                        continue
                    if by_group:
                        tag = bam_aux_get(self.read, b"RG")
                        with gil:
                            sample = samples.get(<bytes>bam_aux2Z(tag), -1) if tag and bam_aux2Z(tag) else -1
                    if sample >= 0:
                        self.add_read(site, sample)
        finally:
            hts_itr_destroy(region)
            self.chances = None
        if status < -1:
            cause = ", or the FASTA is not the one that it was made with" if self.is_cram else ""
            raise ReadFault(f"cannot be read: it is corrupt, or its index is out of date{cause}")

    cdef void add_read(self, Py_ssize_t site, Py_ssize_t sample) noexcept nogil:
        """The `site` is the first that does not lie before the read."""
        cdef const uint32_t* cigar = bam_get_cigar(self.read)
        cdef int64_t reached = self.read.core.pos  # This is the last position that the operations so far have covered.
        cdef int64_t last = self.last_own_position()
        cdef int64_t offset = 0
        cdef int64_t length
        cdef uint32_t i
        cdef int kind
        for i in range(self.read.core.n_cigar):
            kind = bam_cigar_type(bam_cigar_op(cigar[i]))
            length = bam_cigar_oplen(cigar[i])
            if kind & USES_GENOME:
                while site < self.positions.shape[0] and self.positions[site] <= min(reached + length, last):
                    if kind & USES_READ:
                        self.add_base(site, sample, offset + self.positions[site] - reached - 1)
                    site += 1
                reached += length
            if kind & USES_READ:
                offset += length

    cdef int64_t last_own_position(self) noexcept nogil:
        """Overlapping mates show one molecule, so the left one stops where the right one starts."""
        cdef const bam1_core_t* core = &self.read.core
        cdef bint has_mate = core.flag & BAM_FPAIRED and not core.flag & BAM_FMUNMAP and core.mtid == core.tid
        if has_mate and (core.mpos > core.pos or (core.mpos == core.pos and core.flag & BAM_FREAD2)):
            return core.mpos
        return self.positions[self.positions.shape[0] - 1]

    cdef void add_base(self, Py_ssize_t site, Py_ssize_t sample, int64_t offset) noexcept nogil:
        if not 0 <= offset < self.read.core.l_qseq:
            return
        cdef int base = bam_seqi(bam_get_seq(self.read), offset)
        cdef int quality = bam_get_qual(self.read)[offset]
        if quality < LEAST_QUALITY or base not in (A, C, G, T):
            return
        cdef Py_ssize_t first = self.first_allele[site]
        cdef Py_ssize_t end = self.first_allele[site + 1]
        cdef Py_ssize_t allele
        cdef int alleles = 0
        for allele in range(first, end):
            alleles |= self.bases[allele]
        if not base & alleles:
            self.other_bases += 1
            return
        self.fitting_bases += 1

        cdef double miscalled = ERRORS[USUAL_QUALITY if quality == NO_QUALITY else quality]
        cdef double error = min(miscalled + ERRORS[self.read.core.qual] + LEAST_ERROR, 0.5)
        cdef double damage = 0
        if self.is_deaminated:
            damage = DEAMINATION[min(offset, self.read.core.l_qseq - 1 - offset, <int64_t>TO_DAMAGE)]
        cdef double if_carried, if_not
        cdef Py_ssize_t other
        for allele in range(first, end):
            if_carried = chance_of(base, self.bases[allele], error, damage)
            if_not = 0
            for other in range(first, end):
                if other != allele:
                    if_not = max(if_not, chance_of(base, self.bases[other], error, damage))
            multiply(&self.chances[sample, allele, 0], if_not, if_carried)


cdef inline double chance_of(int base, int allele, double error, double damage) noexcept nogil:
    """Deamination turns C into T, which is G into A on the other strand."""
    if base == allele:
        return (1 - error) * (1 - damage * (allele == C or allele == G))
    return error / 3 + damage * ((allele == C and base == T) or (allele == G and base == A))


cdef inline void multiply(double* by_copies, double if_not, double if_carried) noexcept nogil:
    """The greatest of the three is kept at one, so that deep reads do not make them all underflow."""
    cdef int copies
    by_copies[0] *= if_not
    by_copies[1] *= (if_not + if_carried) / 2
    by_copies[2] *= if_carried
    cdef double scale = 1 / max(by_copies[0], by_copies[1], by_copies[2])
    for copies in range(3):
        by_copies[copies] *= scale
