"""Join the records that several batches of samples have for one site, and recompute the statistics in INFO."""

from libc.math cimport isnan, llrint, pow
from libc.stdint cimport INT32_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
from pysam.libchtslib cimport *

import numpy as np

from csdtools._core.simd.machine cimport CERTAIN
from csdtools._core.vcf.bcf_bytes cimport load_record, parse_header, put_fixed_part
from csdtools._core.vcf.record cimport Totals, estimated_r2
from csdtools._core.vcf.translating cimport *

cdef enum:
    FINE = 100  # Other tools write more than our two decimals, so probabilities are summed in units this much finer.
    MOST_KEYS = 255  # A BCF record has at most this many FORMAT fields.
    FLOAT_MISSING = 0x7F800001  # In every type, the end of a vector is the number after the missing value.

cdef const char* SITE_FIELDS[4]  # These describe the variant, so they hold for any samples.
SITE_FIELDS[:] = [b"END", b"SVLEN", b"SVTYPE", b"PR"]
cdef double ONE = CERTAIN * FINE

cdef struct Batch:
    bcf_hdr_t* header
    bcf1_t* record
    bint is_binary, is_present, is_loaded  # A batch that lacks the site may load a record nearby, for its ploidy.

cdef struct Sums:  # These are over the haplotypes, for one ALT.
    double probabilities, squares
    int32_t calls


cdef class Merger:
    """Each thread needs its own."""

    cdef Batch* batches
    cdef Py_ssize_t count
    cdef bcf_hdr_t* target
    cdef bcf1_t* merged
    cdef kstring_t out, line, packed, scratch
    cdef bint to_binary

    def __init__(self, list sources, list from_binary, bytes target, bint to_binary):
        self.batches = <Batch*>calloc(len(sources), sizeof(Batch))
        if not self.batches:
            raise MemoryError
        for source, is_binary in zip(sources, from_binary):
            self.batches[self.count] = Batch(parse_header(source), bcf_init(), is_binary, False, False)
            self.count += 1
        self.target = parse_header(target)
        self.merged = bcf_init()
        self.to_binary = to_binary

    def __dealloc__(self):
        for i in range(self.count):
            bcf_destroy(self.batches[i].record)
            bcf_hdr_destroy(self.batches[i].header)
        free(self.batches)
        if self.merged:
            bcf_destroy(self.merged)
            bcf_hdr_destroy(self.target)
        ks_free(&self.out)
        ks_free(&self.line)
        ks_free(&self.packed)
        ks_free(&self.scratch)

    def encode(self, bytes contig, list originals, const int64_t[:, ::1] chosen, present):
        """`chosen` [site, batch] numbers the originals: the batch's own record if it is `present`, or else one nearby.

        It is -1 if the batch lacks the whole contig. ValueError gives the number of a site that does not fit the
        target's header, and LookupError the numbers of an imputed site and of a batch that lacks it.
        """
        cdef const uint8_t[:, ::1] is_present = present.view(np.uint8)
        cdef const int64_t[::1] starts = np.cumsum([0, *map(len, originals)])
        cdef bytes joined = b"".join(originals)
        cdef const char* data = joined
        cdef int rid = bcf_hdr_name2id(self.target, contig)
        cdef Py_ssize_t site = 0
        cdef Py_ssize_t lacking = -1
        cdef Py_ssize_t i, number
        cdef bint succeeded = rid >= 0
        self.out.l = 0
        with nogil:
            while succeeded and site < chosen.shape[0]:
                for i in range(self.count):
                    number = chosen[site, i]
                    self.batches[i].is_present = is_present[site, i]
                    self.batches[i].is_loaded = number >= 0
                    if number >= 0:
                        succeeded &= self.load(&self.batches[i], data + starts[number], data + starts[number + 1])
                for i in range(self.count * succeeded):
                    if not is_present[site, i] and chosen[site, i] >= 0 and self.first_imputed():
                        lacking = i
                succeeded = succeeded and lacking < 0 and self.append_merged(rid)
                site += succeeded
        if lacking >= 0:
            raise LookupError(site, lacking)
        if not succeeded:
            raise ValueError(site)
        return self.out.s[:self.out.l]

    cdef bint load(self, Batch* batch, const char* start, const char* end) noexcept nogil:
        if batch.is_binary:
            return load_record(start, batch.record) and not bcf_unpack(batch.record, BCF_UN_ALL)
        self.line.l = 0
        if kputsn(<char*>start, end - start, &self.line) < 0:
            return False
        if loses_integers(self.target, self.line.s, self.line.s + self.line.l):
            return False
        return parse_leniently(&self.line, batch.header, batch.record) and not bcf_unpack(batch.record, BCF_UN_ALL)

    cdef Batch* first_with(self, const char* name) noexcept nogil:
        """Find the first batch that has the site with this INFO field, or at all if there is no name."""
        cdef Py_ssize_t i
        for i in range(self.count):
            if self.batches[i].is_present:
                if not name or bcf_get_info(self.batches[i].header, self.batches[i].record, name):
                    return &self.batches[i]
        return NULL

    cdef Batch* first_imputed(self) noexcept nogil:
        cdef Batch* batch = self.first_with(b"IMPUTED")
        return batch if batch else self.first_with(b"IMP")  # This is Beagle's name.

    cdef bint append_merged(self, int rid) noexcept nogil:
        cdef kstring_t* out = &self.out if self.to_binary else &self.packed
        cdef Batch* typed = self.first_with(b"TYPED")
        cdef Batch* lead = typed if typed else self.first_with(NULL)  # A typed site has the study's ID.
        cdef bcf_info_t* field
        cdef int infos = 4 if lead.record.n_allele > 1 else 1
        cdef int i
        self.packed.l = 0
        cdef size_t start = out.l
        if not (start_record(out, lead.record) and self.append_filters(out)):
            return False
        if not self.append_statistics(out, lead.record.n_allele - 1):
            return False
        if typed or self.first_imputed():
            infos += 1
            i = key_in(self.target, BCF_HL_INFO, <char*>b"TYPED" if typed else <char*>b"IMPUTED")
            if not append_field(out, i, 0, BCF_BT_NULL, NULL, 0):
                return False
        for i in range(4):
            field = bcf_get_info(lead.header, lead.record, SITE_FIELDS[i])
            if field:
                infos += 1
                if not append_info(out, key_in(self.target, BCF_HL_INFO, SITE_FIELDS[i]), field):
                    return False
        cdef size_t samples_start = out.l
        cdef int formats = self.append_formats(out, lead.record.n_allele - 1)
        if formats < 0:
            return False
        cdef bcf1_t fixed = lead.record[0]
        fixed.rid = rid
        fixed.n_info = infos
        fixed.n_fmt = formats
        fixed.n_sample = bcf_hdr_nsamples(self.target)
        put_fixed_part(out.s + start, &fixed, samples_start - start - 32, out.l - samples_start)
        if self.to_binary:
            return True
        return load_record(out.s, self.merged) and vcf_format(self.target, self.merged, &self.out) == 0

    cdef bint append_filters(self, kstring_t* out) noexcept nogil:
        """A site fails every filter that it fails in any batch."""
        cdef int32_t keys[MOST_KEYS]
        cdef int count = 0
        cdef int i, j, key
        cdef bint has_passed = False
        cdef Batch* batch
        for i in range(self.count):
            batch = &self.batches[i]
            for j in range(batch.record.d.n_flt * batch.is_present):
                key = translated(batch.header, self.target, BCF_HL_FLT, batch.record.d.flt[j])
                has_passed |= key == 0
                if key and not add_key(keys, &count, key):
                    return False
        if has_passed and not count:
            add_key(keys, &count, 0)
        return bcf_enc_vint(out, count, keys, -1) == 0

    cdef bint append_statistics(self, kstring_t* out, int alts) noexcept nogil:
        """Write AF, R2, AC and AN, rounded as csd-impute rounds them."""
        if ks_resize(&self.scratch, (alts + 1) * (2 * sizeof(Sums) + 12)):
            return False
        cdef Sums* sums = <Sums*>self.scratch.s
        cdef Sums* batch_sums = sums + alts
        cdef float* frequencies = <float*>(batch_sums + alts)
        cdef float* qualities = frequencies + alts
        cdef int32_t* calls = <int32_t*>(qualities + alts)
        cdef int32_t called = 0
        cdef bint has_r2 = True
        cdef Totals totals
        cdef int i, alt
        for alt in range(alts):
            sums[alt] = Sums(0, 0, 0)
        for i in range(self.count):
            if self.batches[i].is_present:
                called += add_up(&self.batches[i], batch_sums, &has_r2)
                for alt in range(alts):
                    sums[alt].probabilities += batch_sums[alt].probabilities
                    sums[alt].squares += batch_sums[alt].squares
                    sums[alt].calls += batch_sums[alt].calls
        for alt in range(alts):
            # Every sum is FINE * FINE times the one in hundredths, which leaves the ratios as they are.
            totals.probabilities = llrint(sums[alt].probabilities * FINE)
            totals.squares = llrint(sums[alt].squares)
            qualities[alt] = min(max(estimated_r2(&totals, <int64_t>called * FINE * FINE), 0), 1000) / 1e3
            frequencies[alt] = rounded_frequency(sums[alt].probabilities, called)
            calls[alt] = sums[alt].calls
            if not has_r2:
                bcf_float_set(&qualities[alt], FLOAT_MISSING)
            if not called:
                bcf_float_set(&frequencies[alt], FLOAT_MISSING)
        if alts and not (
            append_field(out, key_in(self.target, BCF_HL_INFO, b"AF"), alts, BCF_BT_FLOAT, frequencies, 4 * alts)
            and append_field(out, key_in(self.target, BCF_HL_INFO, b"R2"), alts, BCF_BT_FLOAT, qualities, 4 * alts)
            and not bcf_enc_int1(out, key_in(self.target, BCF_HL_INFO, b"AC"))
            and not bcf_enc_vint(out, alts, calls, -1)
        ):
            return False
        return not (bcf_enc_int1(out, key_in(self.target, BCF_HL_INFO, b"AN")) or bcf_enc_int1(out, called))

    cdef int append_formats(self, kstring_t* out, int alts) noexcept nogil:
        """Write each field that any batch has, and return their number, or -1 for a fault."""
        cdef int32_t keys[MOST_KEYS]
        cdef int count = 0
        cdef int i, j, key
        cdef int genotype_key = key_in(self.target, BCF_HL_FMT, b"GT")
        cdef Batch* batch
        for i in range(self.count):
            batch = &self.batches[i]
            for j in range(<int>batch.record.n_fmt * batch.is_present):
                key = translated(batch.header, self.target, BCF_HL_FMT, batch.record.d.fmt[j].id)
                if not add_key(keys, &count, key):
                    return -1
        for i in range(count):
            if keys[i] == genotype_key:  # It must come first.
                keys[0], keys[i] = keys[i], keys[0]
        for i in range(count):
            if not self.append_format(out, keys[i], keys[i] == genotype_key, alts):
                return -1
        return count

    cdef bint append_format(self, kstring_t* out, int key, bint is_genotype, int alts) noexcept nogil:
        cdef const char* name = bcf_hdr_int2id(self.target, BCF_DT_ID, key)
        cdef bint is_dosage = key == key_in(self.target, BCF_HL_FMT, b"DS")
        cdef int type = BCF_BT_INT8
        cdef int length = max(alts, 1) if is_dosage else 1
        cdef Py_ssize_t i, samples
        cdef bcf_fmt_t* field
        cdef Batch* batch
        for i in range(self.count):
            field = field_of(&self.batches[i], name, is_genotype)
            if field:
                type = max(type, field.type)
            length = max(length, field.n if field else 2 * is_genotype)
        cdef size_t size = length << bcf_type_shift[type]
        if not append_field(out, key, length, type, NULL, 0) or ks_expand(out, size * bcf_hdr_nsamples(self.target)):
            return False
        cdef uint8_t* at
        for i in range(self.count):
            batch = &self.batches[i]
            field = field_of(batch, name, is_genotype)
            samples = bcf_hdr_nsamples(batch.header)
            at = <uint8_t*>out.s + out.l
            out.l += samples * size
            if field and batch.is_present and field.type == type and field.n == length:
                memcpy(at, field.p, samples * size)
            elif field and field.type != type and type > BCF_BT_INT32:
                return False
            elif field:
                put_widened(at, type, length, field, samples, batch.is_present)
            else:
                put_missing(at, type, length, samples, is_genotype)
                if is_dosage and type == BCF_BT_FLOAT:
                    put_dosages(at, length, floats_of(batch, b"HDS"), samples, alts)
        return True


cdef inline bint add_key(int32_t* keys, int* count, int key) noexcept nogil:
    cdef int i
    for i in range(count[0]):
        if keys[i] == key:
            return True
    if key < 0 or count[0] == MOST_KEYS:
        return False
    keys[count[0]] = key
    count[0] += 1
    return True


cdef inline bcf_fmt_t* field_of(const Batch* batch, const char* name, bint nearby_will_do) noexcept nogil:
    if not (batch.is_present or (nearby_will_do and batch.is_loaded)):
        return NULL
    cdef bcf_fmt_t* field = bcf_get_fmt(batch.header, batch.record, name)
    return field if field and field.size else NULL


cdef inline bcf_fmt_t* floats_of(const Batch* batch, const char* name) noexcept nogil:
    cdef bcf_fmt_t* field = field_of(batch, name, False)
    return field if field and field.type == BCF_BT_FLOAT else NULL


cdef inline const uint8_t* info_floats(const Batch* batch, const char* name, int alts) noexcept nogil:
    """Find a field that has a number for each ALT."""
    cdef bcf_info_t* field = bcf_get_info(batch.header, batch.record, name)
    cdef int alt
    if not field or field.type != BCF_BT_FLOAT or field.len != alts:
        return NULL
    for alt in range(alts):
        if isnan(float_at(field.vptr, alt)):
            return NULL
    return field.vptr


cdef inline float float_at(const uint8_t* values, Py_ssize_t i) noexcept nogil:
    cdef float value
    memcpy(&value, values + 4 * i, 4)  # BCF does not align its arrays.
    return value


cdef inline int32_t integer_at(const bcf_fmt_t* field, Py_ssize_t i) noexcept nogil:
    """Floats give their bits, and characters their codes."""
    cdef int16_t narrow
    cdef int32_t wide
    if field.type == BCF_BT_INT8 or field.type == BCF_BT_CHAR:
        return <int8_t>field.p[i]
    if field.type == BCF_BT_INT16:
        memcpy(&narrow, field.p + 2 * i, 2)
        return narrow
    memcpy(&wide, field.p + 4 * i, 4)
    return wide


cdef inline int32_t missing_of(int type) noexcept nogil:
    if type > BCF_BT_INT32:
        return FLOAT_MISSING if type == BCF_BT_FLOAT else b"."
    return -128 if type == BCF_BT_INT8 else -32768 if type == BCF_BT_INT16 else INT32_MIN


cdef inline int32_t end_of(int type) noexcept nogil:
    return 0 if type == BCF_BT_CHAR else missing_of(type) + 1


cdef inline uint8_t* put_value(uint8_t* at, int type, int32_t value) noexcept nogil:
    memcpy(at, &value, 1 << bcf_type_shift[type])
    return at + (1 << bcf_type_shift[type])


cdef void put_widened(
    uint8_t* at, int type, int length, const bcf_fmt_t* field, Py_ssize_t samples, bint is_present
) noexcept nogil:
    """Copy values into a wider type or a longer vector. Of a record nearby, only the ploidy of GT is kept."""
    cdef Py_ssize_t sample, i
    cdef int32_t value
    for sample in range(samples):
        for i in range(length):
            value = integer_at(field, sample * field.n + i) if i < field.n else end_of(field.type)
            if value == end_of(field.type):
                value = end_of(type)
            elif not is_present:
                value = 0
            elif value == missing_of(field.type):
                value = missing_of(type)
            at = put_value(at, type, value)


cdef void put_missing(uint8_t* at, int type, int length, Py_ssize_t samples, bint is_genotype) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(samples * length):
        at = put_value(at, type, 0 if is_genotype else end_of(type) if i % length else missing_of(type))


cdef void put_dosages(uint8_t* at, int length, const bcf_fmt_t* halves, Py_ssize_t samples, int alts) noexcept nogil:
    """Add up HDS, where it is known, for a batch that has no DS."""
    cdef Py_ssize_t sample, alt, i
    cdef float dosage
    for sample in range(samples if halves else 0):
        for alt in range(alts):
            dosage = 0
            for i in range(halves.n):
                if i % alts == alt and (i == alt or integer_at(halves, sample * halves.n + i) != end_of(BCF_BT_FLOAT)):
                    dosage += float_at(halves.p, sample * halves.n + i)
            if not isnan(dosage):
                dosage = llrint(dosage * ONE) / ONE
                memcpy(at + 4 * (sample * length + alt), &dosage, 4)


cdef int32_t add_up(const Batch* batch, Sums* sums, bint* has_r2) noexcept nogil:
    """Sum one batch, and return its number of called alleles. Without HDS, the squares follow from its own R2."""
    cdef int alts = batch.record.n_allele - 1
    cdef bcf_fmt_t* genotypes = field_of(batch, b"GT", False)
    cdef bcf_fmt_t* halves = floats_of(batch, b"HDS")
    cdef bcf_fmt_t* dosages = halves if halves else floats_of(batch, b"DS")
    cdef const uint8_t* frequencies = info_floats(batch, b"AF", alts)
    cdef const uint8_t* qualities = info_floats(batch, b"R2", alts)
    cdef int32_t called = 0
    cdef Py_ssize_t sample, i, allele
    cdef int alt
    cdef bint has_dosage
    cdef bint is_certain = True
    cdef double value, mean
    for alt in range(alts):
        sums[alt] = Sums(0, 0, 0)
    for sample in range(bcf_hdr_nsamples(batch.header)):
        has_dosage = False
        alt = 0
        for i in range(dosages.n if dosages and alts else 0):
            value = float_at(dosages.p, sample * dosages.n + i)
            if value > 0:
                value = llrint(value * ONE)
                sums[alt].probabilities += value
                sums[alt].squares += value * value
                is_certain &= value == ONE or value == 2 * ONE
            has_dosage |= not isnan(value)
            if not genotypes:
                called += alt == 0 and not isnan(value)
                sums[alt].calls += 2 * value > ONE
            alt = alt + 1 if alt + 1 < alts else 0
        for i in range(genotypes.n if genotypes else 0):
            allele = (integer_at(genotypes, sample * genotypes.n + i) >> 1) - 1
            called += allele >= 0
            if 0 < allele <= alts:
                sums[allele - 1].calls += 1
                if not has_dosage:
                    sums[allele - 1].probabilities += ONE
                    sums[allele - 1].squares += ONE * ONE
    if halves or not called:
        return called
    if not qualities:
        qualities = info_floats(batch, b"DR2", alts)  # This is Beagle's name.
    for alt in range(alts):
        if qualities:
            if frequencies and not dosages:
                sums[alt].probabilities = float_at(frequencies, alt) * ONE * called
            mean = sums[alt].probabilities / called
            sums[alt].squares = called * mean * (mean + float_at(qualities, alt) * (ONE - mean))
        elif is_certain:
            sums[alt].squares = sums[alt].probabilities * ONE
        else:
            has_r2[0] = False
    return called


cdef inline double rounded_frequency(double probabilities, int32_t called) noexcept nogil:
    """Keep four decimals, and at least three significant figures."""
    cdef double scaled = 1e4 * probabilities / (ONE * max(called, 1))
    cdef int places = 4
    while 0 < scaled < 100 and places < 12:
        scaled = 10 * scaled
        places = places + 1
    return <int64_t>(scaled + 0.5) / pow(10, places)
