"""List the bases that the reads of a BAM or CRAM file show at some SNPs, through htslib, and weigh them."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport strcmp
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.reading import ReadFault

cdef enum:
    LEAST_QUALITY = 10  # Reads that are mapped worse than this, and bases that are called worse, are skipped.
    NO_QUALITY = 255
    USUAL_QUALITY = 25  # This serves where a file has none.
    DISTANCES = 20  # From the last of these distances to an end on, deamination is at its lowest rate.
    DEEPEST = 255  # More bases than this, of one read group at one site, would tell nothing more.
    A = 1  # These are htslib's codes.
    C = 2
    G = 4
    T = 8
    USES_READ = 1  # These are the bits of a CIGAR operation's type.
    USES_GENOME = 2

cdef int SKIPPED = BAM_FUNMAP | BAM_FSECONDARY | BAM_FSUPPLEMENTARY | BAM_FQCFAIL | BAM_FDUP
cdef double LEAST_ERROR = 0.001  # Qualities do not cover errors of the library, or of alignment near indels.
cdef double[::1] ERRORS = 0.1 ** (np.arange(256) / 10)

cdef packed struct Base:
    int32_t site
    int32_t group
    uint32_t molecule
    uint8_t base
    uint8_t quality
    uint8_t mapping_quality
    uint8_t is_reversed  # The molecule is of the genome's other strand.
    uint8_t from_start  # These two are distances from the molecule's 5' and 3' ends.
    uint8_t from_end

BASE = np.dtype(
    [("site", "i4"), ("group", "i4"), ("molecule", "u4")]
    + [(name, "u1") for name in ("base", "quality", "mapping_quality", "is_reversed", "from_start", "from_end")]
)
DAMAGE_SHAPE = 2, DISTANCES, DISTANCES  # io/bam/deamination.py describes these tables.


cdef class PileupReader:
    """An indexed file. Only one thread may use it at a time."""

    cdef htsFile* file
    cdef sam_hdr_t* header
    cdef hts_idx_t* index
    cdef bam1_t* read
    cdef readonly bint is_cram
    cdef public int64_t other_bases  # So many were none of their site's alleles.
    cdef const int64_t[::1] positions
    cdef const uint8_t[::1] alleles
    cdef const uint8_t[::1] group_names
    cdef const int64_t[::1] name_starts
    cdef uint8_t[:, ::1] depths
    cdef int64_t[:, :, :, :, ::1] damage
    cdef kstring_t listed
    cdef bint lacks_memory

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
        ks_free(&self.listed)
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
        self, bytes contig, const int64_t[::1] positions, const uint8_t[::1] alleles, list groups, int stray_group,
        int64_t[:, :, :, :, ::1] damage,
    ):
        """List the bases that are read at some sites and are among their `alleles`, which are sums of base codes.

        The `positions` ascend, and so do the names of the read `groups`. Other reads go to `stray_group`, or are
        skipped if that is negative. `damage` counts [group, is changed, change, from start, from end].
        """
        cdef Py_ssize_t sites = positions.shape[0]
        cdef Py_ssize_t site = 0
        cdef int group = stray_group
        cdef int status
        cdef bint by_group = len(groups) > 1
        cdef Py_ssize_t count = damage.shape[0]
        if not self.index or not 0 < sites == alleles.shape[0] or np.shape(damage)[1:] != (2, *DAMAGE_SHAPE):
            raise ValueError("the index must be loaded, and the arrays must fit the sites")
        if stray_group >= count or len(groups) > count:
            raise ValueError("each group must have its counts of damage")
        self.group_names = b"".join([name + b"\0" for name in groups])
        self.name_starts = np.cumsum([0] + [len(name) + 1 for name in groups])
        self.positions = positions
        self.alleles = alleles
        self.damage = damage
        self.depths = np.zeros((count, sites), np.uint8)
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
                        group = self.group_of_read(stray_group)
                    if group >= 0:
                        self.add_read(site, group)
            if self.lacks_memory:
                raise MemoryError
            listed = ks_c_str(&self.listed)[:self.listed.l]
        finally:
            hts_itr_destroy(region)
            ks_free(&self.listed)
            self.depths = None
        if status < -1:
            cause = ", or the FASTA is not the one that it was made with" if self.is_cram else ""
            raise ReadFault(f"cannot be read: it is corrupt, or its index is out of date{cause}")
        return np.frombuffer(listed, BASE)

    cdef int group_of_read(self, int stray_group) noexcept nogil:
        cdef const uint8_t* tag = bam_aux_get(self.read, b"RG")
        cdef const char* name = bam_aux2Z(tag) if tag else NULL
        cdef int low = 0
        cdef int high = self.name_starts.shape[0] - 1
        cdef int middle, order
        while name and low < high:
            middle = (low + high) // 2
            order = strcmp(name, <const char*>&self.group_names[self.name_starts[middle]])
            if order == 0:
                return middle
            if order < 0:
                high = middle
            else:
                low = middle + 1
        return stray_group

    cdef void add_read(self, Py_ssize_t site, int group) noexcept nogil:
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
                        self.add_base(site, group, offset + self.positions[site] - reached - 1)
                    site += 1
                reached += length
            if kind & USES_READ:
                offset += length

    cdef int64_t last_own_position(self) noexcept nogil:
        """Overlapping mates show one molecule, so the left one stops where the right one starts."""
        cdef const bam1_core_t* core = &self.read.core
        if has_mate(core) and (core.mpos > core.pos or (core.mpos == core.pos and core.flag & BAM_FREAD2)):
            return core.mpos
        return self.positions[self.positions.shape[0] - 1]

    cdef void add_base(self, Py_ssize_t site, int group, int64_t offset) noexcept nogil:
        if not 0 <= offset < self.read.core.l_qseq or self.depths[group, site] == DEEPEST:
            return
        cdef Base seen
        seen.site = site
        seen.group = group
        seen.base = bam_seqi(bam_get_seq(self.read), offset)
        seen.quality = bam_get_qual(self.read)[offset]
        seen.mapping_quality = self.read.core.qual
        if seen.quality < LEAST_QUALITY or seen.base not in (A, C, G, T):
            return
        self.depths[group, site] += 1
        self.place_on_molecule(&seen, offset)
        cdef int intact = C if seen.base in (C, T) else G
        cdef int changed = T if intact == C else A
        if self.alleles[site] & (intact | changed) == intact:
            self.damage[group, <int>(seen.base == changed), change_of(&seen), seen.from_start, seen.from_end] += 1
        if seen.base & self.alleles[site]:
            self.lacks_memory |= kputsn_(&seen, sizeof(Base), &self.listed) < 0
        else:
            self.other_bases += 1

    cdef void place_on_molecule(self, Base* seen, int64_t offset) noexcept nogil:
        """A molecule starts where its first read does, and reaches to the far end of any mate."""
        cdef const bam1_core_t* core = &self.read.core
        cdef bint is_reverse = core.flag & BAM_FREVERSE != 0
        cdef int64_t from_left = offset
        cdef int64_t from_right = core.l_qseq - 1 - offset
        cdef int64_t unread = max(max(core.isize, -core.isize) - core.l_qseq, 0)
        cdef const char* name = bam_get_qname(self.read)
        from_left += unread * is_reverse
        from_right += unread * (not is_reverse)
        seen.is_reversed = is_reverse != (core.flag & BAM_FREAD2 != 0)
        seen.from_start = min(from_right if seen.is_reversed else from_left, DISTANCES - 1)
        seen.from_end = min(from_left if seen.is_reversed else from_right, DISTANCES - 1)
        seen.molecule = min(core.pos, core.mpos) if has_mate(core) else core.pos
        while name[0]:  # This is the hash of Fowler, Noll and Vo.
            seen.molecule = (seen.molecule * <uint32_t>16777619) ^ <uint8_t>name[0]
            name += 1


def weigh_bases(
    const Base[::1] bases, const int64_t[::1] first_allele, const uint8_t[::1] alleles,
    const double[:, :, :, ::1] damage,
):
    """Return the Phred-scaled likelihoods of [allele, copies], and each base's chance given its site's last allele.

    That chance is divided by its sum with the chance given another allele. `damage` has the rates of each read group.
    """
    chances_array = np.ones((alleles.shape[0], 3))
    shares_array = np.empty(bases.shape[0], np.float32)
    cdef double[:, ::1] chances = chances_array
    cdef float[::1] shares = shares_array
    cdef const Base* seen
    cdef Py_ssize_t i, first, end, allele, other
    cdef double miscalled, error, rate, if_carried, if_not
    with nogil:
        for i in range(bases.shape[0]):
            seen = &bases[i]
            first = first_allele[seen.site]
            end = first_allele[seen.site + 1]
            miscalled = ERRORS[USUAL_QUALITY if seen.quality == NO_QUALITY else seen.quality]
            error = min(miscalled + ERRORS[seen.mapping_quality] + LEAST_ERROR, 0.5)
            rate = damage[seen.group, change_of(seen), seen.from_start, seen.from_end]
            for allele in range(first, end):
                if_carried = chance_of(seen.base, alleles[allele], error, rate)
                if_not = 0
                for other in range(first, end):
                    if other != allele:
                        if_not = max(if_not, chance_of(seen.base, alleles[other], error, rate))
                multiply(&chances[allele, 0], if_not, if_carried)
                shares[i] = if_carried / (if_carried + if_not)
    return -10 * np.log10(chances_array.clip(1e-30).astype(np.float32)), shares_array


cdef inline bint has_mate(const bam1_core_t* core) noexcept nogil:
    return core.flag & BAM_FPAIRED and not core.flag & BAM_FMUNMAP and core.mtid == core.tid


cdef inline int change_of(const Base* seen) noexcept nogil:
    """Return 0 if the base is C or T on the molecule's own strand, and 1 if it is G or A."""
    return (seen.base in (G, A)) != seen.is_reversed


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
