"""Read the genotypes of a VCF or BCF file into matrices, through htslib."""

from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset, strchr
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.vcf.bcf_bytes cimport append_record, parse_header
from csdtools._core.vcf.likelihoods cimport SURE, Phreds, call_likeliest, count_copies, find_phreds, holds_numbers
from csdtools._core.vcf.tags cimport (
    Tags, evidence_marks, find_tags, number_in, read_phase, tells_of_evidence, tells_of_phase
)

cdef extern from "htslib/bgzf.h" nogil:
    """
    /* A BGZF stream that was read to its end must have closed with the empty block. */
    static int lacks_end_marker(htsFile *file) {
        return file->format.compression == bgzf && !file->fp.bgzf->last_block_eof;
    }
    static int failed_to_inflate(htsFile *file) { return file->is_bgzf && file->fp.bgzf->errcode; }
    """
    bint lacks_end_marker(htsFile* file)
    bint failed_to_inflate(htsFile* file)

ctypedef fused coded:
    int8_t
    int16_t
    int32_t

cdef enum Fault:
    NONE, FINISHED, UNREADABLE, WRONG_COLUMNS, NO_GENOTYPES, POLYPLOID, UNDECLARED_ALLELE, TOO_MANY_ALLELES

cdef uint64_t PHASE_BITS = 0x0101010101010101
cdef uint64_t ALL_REF = 2 * PHASE_BITS
cdef uint32_t REF_CELL = 0x307C3009  # This is a tab and then 0|0.
cdef uint32_t ALLELES_TO_SEVEN = 0x07000700  # Other alleles, up to 7, differ from it only in these bits.

SURE_PHRED = SURE

cdef size_t ORIGINALS_AT_ONCE = 1 << 23  # bytes

MAX_ALLELES = 1000
cdef int max_alleles = MAX_ALLELES

FAULTS = {
    UNREADABLE: "cannot be read: it is malformed, or the file is truncated or corrupt; bcftools view tells more",
    WRONG_COLUMNS: "does not have one column per sample: the file is truncated or was edited; write it again",
    NO_GENOTYPES: "has no GT field; called genotypes are needed, or PL or GL to impute or phase with a panel",
    POLYPLOID: "has a genotype with more than two alleles; only haploid and diploid calls are supported",
    UNDECLARED_ALLELE: "has a genotype with an allele that is not in ALT; repair or remove the record",
    TOO_MANY_ALLELES: f"has more than {MAX_ALLELES} alleles; split it with bcftools norm -m-",
}

cdef int quiet_blocks = 0
cdef int usual_verbosity = 0


cdef class QuietHtslib:
    """A block in which htslib prints nothing, since we report each fault ourselves.

    The verbosity belongs to the whole process, and the blocks of several threads may overlap. So the first to start
    saves it, and the last to end restores it. The GIL guards their count.
    """

    def __enter__(self):
        global quiet_blocks, usual_verbosity
        if not quiet_blocks:
            usual_verbosity = hts_get_verbosity()
            hts_set_verbosity(0)
        quiet_blocks += 1

    def __exit__(self, kind, fault, traceback):
        global quiet_blocks
        quiet_blocks -= 1
        if not quiet_blocks:
            hts_set_verbosity(usual_verbosity)


def check_header(bytes text):
    """Raise ValueError if htslib cannot parse a header."""
    bcf_hdr_destroy(parse_header(text))


class ReadFault(Exception):
    """The message says what is wrong and where, and reads on from the file's name."""


cdef htsFile* open_variants(bytes path) except NULL:
    """Open the file itself. `hts_open` would cut its name at ##idx##, and follow an htsget ticket to a server."""
    cdef const char* name = path
    # With a VCF's header htslib reads the index that this name leads to, for any contigs that are not declared.
    cdef bytes harmless = b"/dev/null" if b"##idx##" in path else path
    cdef const char* name_for_index = harmless
    cdef htsFile* file = NULL
    cdef hFILE* stream
    cdef htsFormat kind
    kind.format = unknown_format
    with nogil:
        stream = hopen(name, b"r")
        if stream and hts_detect_format(stream, &kind) == 0 and kind.format in (vcf, bcf):
            file = hts_hopen(stream, name_for_index, b"r")
        if stream and not file:
            hclose_abruptly(stream)
    if file:
        return file
    if kind.format in (bam, cram, sam):
        raise ReadFault("holds reads; to impute or phase these, give indexed files whose names end in .bam or .cram")
    if kind.format == htsget:
        raise ReadFault("is an htsget ticket, and only local data are read; fetch them with bcftools view")
    if kind.format == hts_crypt4gh_format:
        raise ReadFault("is encrypted; decrypt it with crypt4gh decrypt")
    raise ReadFault("is not a VCF or BCF file; a VCF starts with the line ##fileformat=VCFv4.x")


cdef class VariantReader:
    """One pass over a file, or over a region of an indexed one."""

    cdef htsFile* file
    cdef bcf_hdr_t* header
    cdef bcf1_t* record
    cdef hts_idx_t* bcf_index
    cdef tbx_t* text_index
    cdef hts_itr_t* region
    cdef kstring_t line, labels, info, filters, originals, likelihoods
    cdef bint weighing  # PL and GL are read, and a record may then lack GT.
    cdef bint keeping
    cdef bint may_have_info  # The header has a key that identifies variants, among its `known_keys`.
    cdef int known_keys
    cdef public bint calls_from_hds  # A record without GT then gives its likeliest alleles.
    cdef readonly bint finished  # The last read reached the end.
    cdef const char* plain_cells  # These are set if htslib parses only the site, and we read the genotypes.
    cdef public list noted, notes  # `notes` gains each record's values of the `noted` (is FORMAT, name) fields.
    cdef float* numbers
    cdef int numbers_room
    cdef int last_contig, region_contig
    cdef int64_t last_position, region_end

    def __init__(self, bytes path):
        self.last_contig = -1
        self.file = open_variants(path)
        if hts_check_EOF(self.file) == 0:
            raise ReadFault("is truncated: its end-of-file marker is missing; fetch or write it again")
        with nogil:
            self.header = bcf_hdr_read(self.file)
        if not self.header and failed_to_inflate(self.file):
            raise ReadFault("is truncated or corrupt; fetch or write it again")
        if not self.header:
            raise ReadFault(
                "has a header that cannot be read; it must end with a tab-separated #CHROM line "
                "that names each sample once"
            )
        if not self.is_binary():  # An undeclared END would be read as text. htslib ignores a second declaration.
            bcf_hdr_append(self.header, b'##INFO=<ID=END,Number=1,Type=Integer,Description="End">')
            if bcf_hdr_sync(self.header):
                raise MemoryError
        self.record = bcf_init()

    def __dealloc__(self):
        hts_itr_destroy(self.region)
        hts_idx_destroy(self.bcf_index)
        if self.text_index:
            tbx_destroy(self.text_index)
        if self.record:
            bcf_destroy(self.record)
        if self.header:
            bcf_hdr_destroy(self.header)
        if self.file:
            hts_close(self.file)
        ks_free(&self.line)
        ks_free(&self.labels)
        ks_free(&self.info)
        ks_free(&self.filters)
        ks_free(&self.originals)
        ks_free(&self.likelihoods)
        free(self.numbers)

    def read_likelihoods(self):
        """Call this before reading any record."""
        self.weighing = True
        if not self.is_binary():
            bcf_hdr_append(self.header, b'##FORMAT=<ID=PL,Number=G,Type=Integer,Description="Likelihoods">')
            bcf_hdr_append(self.header, b'##FORMAT=<ID=GL,Number=G,Type=Float,Description="Likelihoods">')
            if bcf_hdr_sync(self.header):
                raise MemoryError

    def decompress_on(self, int threads):
        if hts_get_format(self.file).compression == bgzf:
            hts_set_threads(self.file, threads)

    def close(self):
        """Stop the threads that decompress. Only the header may be used afterwards."""
        if self.file:
            hts_close(self.file)
        self.file = NULL

    def samples(self):
        return [<bytes>self.header.samples[i] for i in range(bcf_hdr_nsamples(self.header))]

    def contig_name(self, int contig):
        return <bytes>bcf_hdr_id2name(self.header, contig)

    def is_binary(self):
        if not self.file:
            raise ValueError("the file is closed")
        return hts_get_format(self.file).format == bcf

    def header_records(self):
        """List each line before #CHROM as its key, its text, and the (name, value) pairs in its angle brackets."""
        cdef kstring_t text = [0, 0, NULL]
        cdef bcf_hrec_t* line
        cdef int i
        records = []
        try:
            for line in self.header.hrec[:self.header.nhrec]:
                text.l = 0
                if bcf_hrec_format(line, &text):
                    raise MemoryError
                fields = [(<bytes>line.keys[i], <bytes>line.vals[i]) for i in range(line.nkeys) if line.vals[i]]
                records.append((<bytes>line.key, text.s[:text.l - 1], fields))
            return records
        finally:
            ks_free(&text)

    def header_text(self, bint numbered):
        """Format the header. If it is `numbered`, its lines have the IDX by which BCF records refer to them."""
        cdef kstring_t text = [0, 0, NULL]
        bcf_hdr_format(self.header, numbered, &text)
        try:
            return text.s[:text.l]
        finally:
            ks_free(&text)

    def load_index(self, bytes path, bytes index):
        """The contigs that the file's index lists, or None if it cannot be used."""
        cdef int count = 0
        cdef const char** names
        if self.is_binary():
            self.bcf_index = bcf_index_load2(path, index)
        elif hts_get_format(self.file).compression == bgzf:
            self.text_index = tbx_index_load2(path, index)
        if not self.bcf_index and not self.text_index:
            return None
        if self.text_index:
            names = tbx_seqnames(self.text_index, &count)
        else:
            names = bcf_index_seqnames(self.bcf_index, self.header, &count)
        try:
            return [<bytes>names[i] for i in range(count)]
        finally:
            free(names)

    def seek(self, bytes contig, int64_t start, int64_t end):
        """Read an indexed contig from the first record that overlaps [start, end), zero-based, up to `end`."""
        hts_itr_destroy(self.region)
        self.region_contig = -1
        self.region_end = end
        if self.text_index:
            self.region = tbx_itr_queryi(self.text_index, tbx_name2id(self.text_index, contig), start, end)
        else:
            self.region = bcf_itr_queryi(self.bcf_index, bcf_hdr_name2id(self.header, contig), start, end)
        if not self.region:
            raise ReadFault("has an index that cannot be used; remake it with bcftools index")

    def read(self, Py_ssize_t limit, bint keeping):
        """Up to `limit` records as (contig numbers, positions, spans, allele counts, labels, INFO, filters, calls,
        unphased, phase sets, marks, likelihoods, originals).

        A label is ID, REF and ALT joined by tabs. `calls` has two columns per sample. `unphased` marks the
        genotypes whose two alleles differ and have no order. Phase sets and marks are zero for a genotype without one,
        or None for a batch without any, as are the likelihoods of doubtful calls. The originals, if we are `keeping`
        them, are lines of text or BCF records.
        """
        cdef Py_ssize_t samples = bcf_hdr_nsamples(self.header)
        cdef Py_ssize_t count = 0
        columns = np.zeros((5, limit + 1), np.int64)
        calls_array = np.empty((limit, 2 * samples), np.int16)
        unphased_array = np.empty((limit, samples), np.uint8)
        cdef int64_t[:, ::1] sites = columns
        cdef int16_t[:, ::1] calls = calls_array
        cdef uint8_t[:, ::1] unphased = unphased_array
        cdef Fault fault = NONE
        cdef int32_t[:, ::1] sets = None
        cdef bint has_sets = False
        cdef bint binary = self.is_binary()
        cdef uint8_t[:, ::1] marks = None
        cdef bint has_marks = False
        cdef Tags tags
        self.labels.l = 0
        self.info.l = 0
        self.filters.l = 0
        self.originals.l = 0
        self.likelihoods.l = 0
        cdef Py_ssize_t alleles = 0
        self.keeping = keeping
        with nogil:
            while count < limit and self.originals.l < ORIGINALS_AT_ONCE:
                fault = self.advance()
                if fault == NONE:
                    fault = self.decode_genotypes(&calls[count, 0], &unphased[count, 0], samples)
                if self.weighing and fault in (NONE, NO_GENOTYPES) and not self.plain_cells:
                    fault = self.decode_likelihoods(&calls[count, 0], &unphased[count, 0], samples, alleles, fault)
                if fault != NONE:
                    break
                alleles += self.record.n_allele
                sites[0, count] = self.record.rid
                sites[1, count] = self.record.pos + 1
                sites[2, count] = self.record.rlen
                sites[3, count] = self.record.n_allele
                self.append_labels()
                self.append_info()
                if self.noted is not None:
                    with gil:
                        self.take_notes()
                if not self.plain_cells and self.record.n_fmt > 1:
                    tags = find_tags(self.header, self.record)
                    if tells_of_phase(&tags) and not has_sets:
                        with gil:
                            sets = np.zeros((limit, samples), np.int32)
                            has_sets = True
                    if tells_of_phase(&tags) or tells_of_evidence(&tags):
                        if not has_marks:
                            with gil:
                                marks = np.zeros((limit, samples), np.uint8)
                                has_marks = True
                        decode_tags(
                            &tags, &calls[count, 0], &unphased[count, 0], samples, &marks[count, 0],
                            <uint32_t*>&sets[count, 0] if tells_of_phase(&tags) else NULL,
                        )
                if keeping and binary and not append_record(&self.originals, self.record):
                    with gil:
                        raise MemoryError
                count += 1
                sites[4, count] = self.originals.l
        self.finished = fault == FINISHED
        if fault > FINISHED:
            raise ReadFault(f"{self.place(fault <= WRONG_COLUMNS)} {FAULTS[fault]}")
        cdef bytes text = ks_c_str(&self.labels)[:self.labels.l]
        if (text.count(b"\n"), text.count(b"\t")) != (count, 2 * count):
            raise ReadFault(f"{self.place(False)}, or one before, has a tab or a line break in its ID or alleles")
        labels = text.split(b"\n")[:count]
        info = ks_c_str(&self.info)[:self.info.l].split(b"\n")[:count] if <Py_ssize_t>self.info.l > count else None
        filters = ks_c_str(&self.filters)[:self.filters.l].split(b"\n")[:count]
        likelihoods = None
        if self.likelihoods.l:
            likelihoods = np.zeros((alleles, samples, 3), np.uint8)
            likelihoods.reshape(-1)[:self.likelihoods.l] = <uint8_t[:self.likelihoods.l]><uint8_t*>self.likelihoods.s
        return (
            *columns[:4, :count], labels, info, filters, calls_array[:count], unphased_array[:count].view(bool),
            np.asarray(sets)[:count] if has_sets else None,
            np.asarray(marks)[:count] if has_marks and np.any(marks) else None, likelihoods,
            [self.originals.s[sites[4, i]:sites[4, i + 1]] for i in range(count)] if keeping else [],
        )

    cdef place(self, bint after):
        if self.last_contig < 0:
            return "the first record"
        name = self.contig_name(self.last_contig).decode(errors="replace")
        return f"the record {'after' if after else 'at'} {name}:{self.last_position}"

    cdef int next_record(self) noexcept nogil:
        """Return 0 for a record, -1 at the end, and less for a fault."""
        cdef int status
        if hts_get_format(self.file).format == bcf:
            if self.region:
                return min(bcf_itr_next(self.file, self.region, self.record), 0)
            return bcf_read(self.file, self.header, self.record)
        while True:
            if self.region and self.region_contig < 0:  # The index only finds the start, as it reads slowly.
                status = tbx_itr_next(self.file, self.text_index, self.region, &self.line)
            else:
                status = hts_getline(self.file, b"\n", &self.line)
            if status < 0:
                return status
            while self.line.l and self.line.s[self.line.l - 1] in b" \t":  # Editors leave white space here.
                self.line.l -= 1
            if self.line.l:
                return self.parse_line()

    cdef int parse_line(self) noexcept nogil:
        cdef Py_ssize_t samples = bcf_hdr_nsamples(self.header)
        cdef Py_ssize_t i
        cdef const char* text = self.line.s
        self.line.s[self.line.l] = 0
        self.plain_cells = find_plain_cells(&self.line, samples)
        cdef int tabs = samples if self.plain_cells else 0
        for i in range(<Py_ssize_t>self.line.l - 4 * tabs):
            tabs += text[i] == b"\t"
        if tabs != 8 + samples:  # htslib would silently drop extra columns.
            self.record.errcode = BCF_ERR_NCOLS
            return -2
        if self.keeping and kputsn_(self.line.s, self.line.l, &self.originals) < 0:  # Parsing overwrites it.
            return -2
        self.record.max_unpack = BCF_UN_SHR if self.plain_cells else 0
        return -2 if vcf_parse(&self.line, self.header, self.record) else 0

    cdef Fault advance(self) noexcept nogil:
        self.record.errcode = 0
        cdef int allele
        cdef int status = self.next_record()
        if status == -1:
            return UNREADABLE if not self.region and lacks_end_marker(self.file) else FINISHED
        if self.record.errcode & BCF_ERR_NCOLS:
            return WRONG_COLUMNS
        if status < 0 or self.record.errcode & ~(BCF_ERR_CTG_UNDEF | BCF_ERR_TAG_UNDEF):
            return UNREADABLE
        if self.region:
            self.region_contig = self.record.rid if self.region_contig < 0 else self.region_contig
            if self.record.rid != self.region_contig or self.record.pos >= self.region_end:
                return FINISHED
        if self.record.n_allele == 0 or (self.record.n_fmt and self.record.n_sample != bcf_hdr_nsamples(self.header)):
            return WRONG_COLUMNS
        if bcf_unpack(self.record, BCF_UN_STR | BCF_UN_FLT | BCF_UN_FMT) < 0:
            return UNREADABLE
        for allele in range(1, <int>self.record.n_allele):
            if strchr(self.record.d.allele[allele], b","):  # Only BCF allows this, and it would read as two alleles.
                return UNREADABLE
        self.last_contig = self.record.rid
        self.last_position = self.record.pos + 1
        return TOO_MANY_ALLELES if self.record.n_allele > max_alleles else NONE

    cdef take_notes(self):
        self.notes.append([self.note(is_format, name) for is_format, name in self.noted])

    cdef note(self, bint is_format, bytes name):
        """Return a field's floats (NaN if missing) or its INFO text. Any other gives True, or None if it is absent."""
        cdef bcf_info_t* field = NULL if is_format else bcf_get_info(self.header, self.record, name)
        cdef void** numbers = <void**>&self.numbers
        cdef int count = 0
        if is_format and not self.plain_cells:
            count = bcf_get_format_values(self.header, self.record, name, numbers, &self.numbers_room, BCF_HT_REAL)
        elif field != NULL and field.vptr != NULL and field.type == BCF_BT_CHAR and field.len > 0:
            return (<char*>field.vptr)[:field.len]
        elif field != NULL and field.type == BCF_BT_FLOAT:
            count = bcf_get_info_values(self.header, self.record, name, numbers, &self.numbers_room, BCF_HT_REAL)
        if count <= 0:
            return True if field else None
        cdef int i
        for i in range(count):  # htslib's NaNs are signalling, and numpy would warn of them.
            self.numbers[i] = NAN if isnan(self.numbers[i]) else self.numbers[i]
        return np.frombuffer((<char*>self.numbers)[:4 * count], np.float32)

    cdef void append_labels(self) noexcept nogil:
        cdef int i
        kputs(self.record.d.id, &self.labels)
        for i in range(<int>self.record.n_allele):
            kputs(<char*>b"\t" if i < 2 else <char*>b",", &self.labels)
            kputs(self.record.d.allele[i], &self.labels)
        kputs(<char*>b"\n" if self.record.n_allele > 1 else <char*>b"\t.\n", &self.labels)
        for i in range(self.record.d.n_flt):
            if i:
                kputs(b";", &self.filters)
            kputs(bcf_hdr_int2id(self.header, BCF_DT_ID, self.record.d.flt[i]), &self.filters)
        kputs(b"\n", &self.filters)

    cdef void append_info(self) noexcept nogil:
        """Add a line with the INFO fields that tell this variant from others with the same alleles."""
        cdef size_t start = self.info.l
        cdef size_t i
        if self.known_keys != self.header.n[BCF_DT_ID]:  # The header grows when a record has an undeclared key.
            self.known_keys = self.header.n[BCF_DT_ID]
            self.may_have_info = self.has_key(b"SVLEN") or self.has_key(b"SVTYPE") or self.has_key(b"PR")
        if self.may_have_info and self.record.n_info:
            self.append_field(b"SVLEN", start)
            self.append_field(b"SVTYPE", start)
            self.append_field(b"PR", start)
        for i in range(start, self.info.l):
            if self.info.s[i] in b"\t\n\r":  # Only BCF can hold these.
                self.info.s[i] = b" "
        kputc(b"\n", &self.info)

    cdef bint has_key(self, const char* name) noexcept nogil:
        return bcf_hdr_id2int(self.header, BCF_DT_ID, name) >= 0

    cdef void append_field(self, const char* name, size_t line_start) noexcept nogil:
        cdef bcf_info_t* field = bcf_get_info(self.header, self.record, name)
        if not field or not field.vptr:
            return
        if self.info.l > line_start:
            kputs(b";", &self.info)
        kputs(name, &self.info)
        if field.len > 0 and field.type in (BCF_BT_INT8, BCF_BT_INT16, BCF_BT_INT32, BCF_BT_FLOAT, BCF_BT_CHAR):
            kputs(b"=", &self.info)
            bcf_fmt_array(&self.info, field.len, field.type, field.vptr)

    cdef Fault decode_genotypes(self, int16_t* calls, uint8_t* unphased, Py_ssize_t samples) noexcept nogil:
        cdef bcf_fmt_t* field = bcf_get_fmt(self.header, self.record, b"GT")
        cdef int alleles = self.record.n_allele
        if self.plain_cells:
            return decode_plain_cells(self.plain_cells, samples, alleles, calls, unphased)
        if not field and self.calls_from_hds:
            field = bcf_get_fmt(self.header, self.record, b"HDS")
            return decode_hds(field, samples, alleles - 1, calls, unphased) if field else NO_GENOTYPES
        if not field or field.n < 1:
            return NO_GENOTYPES
        if field.type == BCF_BT_INT8:
            return decode(<int8_t*>field.p, <int8_t>bcf_int8_vector_end, field.n, samples, alleles, calls, unphased)
        if field.type == BCF_BT_INT16:
            return decode(<int16_t*>field.p, <int16_t>bcf_int16_vector_end, field.n, samples, alleles, calls, unphased)
        if field.type == BCF_BT_INT32:
            return decode(<int32_t*>field.p, <int32_t>bcf_int32_vector_end, field.n, samples, alleles, calls, unphased)
        return NO_GENOTYPES

    cdef Fault decode_likelihoods(
        self, int16_t* calls, uint8_t* unphased, Py_ssize_t samples, Py_ssize_t earlier_alleles, Fault of_calls
    ) noexcept nogil:
        """Note the likelihoods of calls that are doubtful, missing or filled. Any without GT get their likeliest."""
        cdef const bcf_fmt_t* pl = bcf_get_fmt(self.header, self.record, b"PL")
        cdef const bcf_fmt_t* gl = bcf_get_fmt(self.header, self.record, b"GL")
        cdef const bcf_fmt_t* filled = bcf_get_fmt(self.header, self.record, b"FILLED")
        cdef double mark
        cdef int alleles = self.record.n_allele
        cdef size_t start = 3 * samples * earlier_alleles
        cdef size_t end = start + 3 * samples * alleles
        cdef Py_ssize_t sample
        cdef int16_t* call
        cdef Phreds phreds
        if not holds_numbers(pl) and not holds_numbers(gl):
            return of_calls
        for sample in range(samples):
            call = calls + 2 * sample
            if of_calls == NO_GENOTYPES:
                call[0] = -1
                call[1] = -1
                unphased[sample] = False
            if not (find_phreds(pl, 1, sample, alleles, &phreds) or find_phreds(gl, -10, sample, alleles, &phreds)):
                continue
            if of_calls == NO_GENOTYPES:
                call_likeliest(&phreds, alleles, call)
                unphased[sample] = call[1] > call[0]
            if phreds.margin >= SURE and call[0] >= 0 and call[1] != -1:
                if not (holds_numbers(filled) and number_in(filled, sample, 0, &mark) and mark):
                    continue
            if self.likelihoods.l < end:
                if ks_resize(&self.likelihoods, end):
                    return UNREADABLE
                memset(self.likelihoods.s + self.likelihoods.l, 0, end - self.likelihoods.l)
                self.likelihoods.l = end
            count_copies(&phreds, alleles, <uint8_t*>self.likelihoods.s + start + 3 * sample, 3 * samples)
        return NONE


cdef Fault decode_hds(
    const bcf_fmt_t* field, Py_ssize_t samples, int alts, int16_t* calls, uint8_t* unphased
) noexcept nogil:
    cdef Py_ssize_t haplotype, alt
    cdef double probability
    if field.type != BCF_BT_FLOAT:
        return NO_GENOTYPES
    memset(unphased, 0, samples)
    for haplotype in range(2 * samples):
        calls[haplotype] = -1
        for alt in range(alts):
            if number_in(field, haplotype // 2, haplotype % 2 * alts + alt, &probability):
                calls[haplotype] = alt + 1 if probability > 0.5 else max(calls[haplotype], 0)
    return NONE


cdef const char* find_plain_cells(const kstring_t* line, Py_ssize_t samples) noexcept nogil:
    """Find the samples' columns if the format is GT and every cell is like 0|1, as in nearly every panel.

    htslib reads these twenty times slower than `decode_plain_cells`.
    """
    cdef const char* cells = line.s + line.l - 4 * samples
    cdef Py_ssize_t i
    cdef uint32_t cell
    cdef uint32_t odd = 0
    if <Py_ssize_t>line.l < 4 * samples + 3 or memcmp(cells - 3, b"\tGT", 3):
        return NULL
    for i in range(samples):
        memcpy(&cell, cells + 4 * i, 4)
        odd |= (cell ^ REF_CELL) & ~ALLELES_TO_SEVEN
    if odd:
        return NULL
    return cells


cdef Fault decode_plain_cells(
    const char* cells, Py_ssize_t samples, int alleles, int16_t* calls, uint8_t* unphased
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int16_t highest = 0
    cdef uint16_t pair
    memset(unphased, 0, samples)
    for i in range(2 * samples):
        memcpy(&pair, cells + 2 * i, 2)
        calls[i] = pair >> 8 & 7
        highest = calls[i] if calls[i] > highest else highest
    return UNDECLARED_ALLELE if highest >= alleles else NONE


cdef Fault decode(
    const coded* values, coded end, Py_ssize_t width, Py_ssize_t samples, int alleles, int16_t* calls, uint8_t* unphased
) noexcept nogil:
    """BCF stores (allele + 1) * 2 + phased, and pads a short genotype with `end`."""
    cdef Py_ssize_t i
    cdef coded first, second
    cdef coded highest = 0
    cdef Py_ssize_t start
    cdef uint64_t sixteen[2]
    memset(calls, 0, 2 * samples * sizeof(int16_t))
    memset(unphased, 0, samples)
    for start in range(0, samples, 8):
        if coded is int8_t and width == 2 and start + 8 <= samples:  # Most runs of eight samples are all REF.
            memcpy(sixteen, values + 2 * start, sizeof(sixteen))
            if not ((sixteen[0] ^ ALL_REF) | (sixteen[1] ^ ALL_REF)) & ~PHASE_BITS:
                continue
        for i in range(start, min(start + 8, samples)):
            first = value_at(values, width * i)
            second = value_at(values, width * i + 1) if width > 1 else end
            if width > 2 and value_at(values, width * i + 2) != end:
                return POLYPLOID
            highest = max(highest, first, second)
            calls[2 * i] = allele_of(first, end)
            calls[2 * i + 1] = allele_of(second, end)
            unphased[i] = lacks_order(first, second)
    return UNDECLARED_ALLELE if highest >> 1 > alleles else NONE


cdef void decode_tags(
    const Tags* tags, const int16_t* calls, const uint8_t* unphased, Py_ssize_t samples, uint8_t* marks, uint32_t* sets
) noexcept nogil:
    """`sets` is NULL if no tag tells of phase."""
    cdef Py_ssize_t sample
    cdef bint has_evidence = tells_of_evidence(tags)
    for sample in range(samples):
        if has_evidence and (calls[2 * sample] >= 0 or calls[2 * sample + 1] >= 0):
            marks[sample] = evidence_marks(tags, sample)
        if sets:
            marks[sample] |= read_phase(tags, sample, calls + 2 * sample, not unphased[sample], sets + sample)


cdef inline coded value_at(const coded* values, Py_ssize_t i) noexcept nogil:
    cdef coded value
    memcpy(&value, values + i, sizeof(value))  # BCF does not align its arrays.
    return value


cdef inline int16_t allele_of(coded value, coded end) noexcept nogil:
    """Return the allele's number, -1 if it is missing, or -2 if a haploid call lacks it."""
    return <int16_t>((value >> 1 if value > 0 else 0) - 1 - (value == end))


cdef inline uint8_t lacks_order(coded first, coded second) noexcept nogil:
    # Phase is read from the second allele: what the first one's bit means differs between versions of VCF.
    return (second >= 0) & (second & 1 == 0) & (first & ~1 != second)
