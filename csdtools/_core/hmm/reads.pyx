# This kernel is built once for each instruction set.
"""Decode a sample's two haplotypes from its genotype likelihoods, one haplotype at a time.

Each haplotype copies donors, as in haploid.pyx. The likelihoods tie the two together. So each has a *belief* at every
row: its chance of carrying the allele, judged from all the reads but that row's own. Summing the likelihoods over one
haplotype's belief gives the emissions of the other, whose forward and backward passes renew its beliefs in turn.

A locus has up to eight common rows, which are one byte of a donor's words, and any number of rare rows, which list
their carriers. Donors change only between segments. A value is divided by the prior of its interval of time, so one
step serves both directions:

    predicted[m, k] = (1 - leave[m]) * state[m, k] + leave[m] * sum(arrive[i] * state[i, j]) / size

A molecule that shows several common rows is *tied*: all of it comes from one haplotype. Its *fit* to a haplotype is its
chance if it comes from that one, judged from the other reads. A donor's emission is then its own fit plus that of the
other haplotype. The two fits also say whose alleles the molecule shows, which *tilts* the likelihood of a heterozygote
towards one phase. The rare rows, the scan for donors and the genotypes learn of molecules through those tilts.
"""

from libc.math cimport log, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.hmm.reads_common cimport *
from csdtools._core.simd.draws cimport draw
from csdtools._core.simd.machine cimport *

LAYOUT = COLUMNS, LOCI_PER_WORD, WORDS_PER_SEGMENT, INTERVALS

cdef double PROMISING = 0.05  # An exchange is considered if its odds are higher than this.
cdef float LEAST_FIT = 1e-4  # A molecule may fit neither haplotype, as when it is misplaced.
cdef float LEAST_TILT = 1e-4
cdef float[::1] CHANCES = (0.1 ** (np.arange(256) / 10)).astype(np.float32)


cdef class PairDecoder:
    """Working memory for one sample at a time. Each thread needs its own."""

    cdef const uint32_t[:, ::1] panel
    cdef const int32_t[::1] column_rows, rare_rows, first_rare, first_row, sparse_rows
    cdef const int64_t[::1] sparse_starts
    cdef const float[:, ::1] leave, arrive, keep
    cdef const float[::1] prior, gain
    cdef float share
    cdef const uint8_t[:, ::1] likelihoods
    cdef bint is_haploid
    cdef Py_ssize_t loci, slots
    cdef uint64_t random_state
    # These describe the donors. A rare row is active if one of them carries it.
    cdef uint32_t[:, ::1] alleles
    cdef float[:, ::1] filled, kept, weights
    cdef int32_t[::1] next_entry, active_rows, first_active, first_entry, entries
    cdef int64_t[:, ::1] listed
    # molecules.py describes these.
    cdef bint has_molecules
    cdef const int32_t[::1] first_tied, first_base, base_rows, base_columns
    cdef const float[::1] base_shares
    cdef const uint8_t[:, ::1] untied_likelihoods
    # These have a part for each haplotype.
    cdef float[:, :, :, ::1] predicted
    cdef float[:, :, ::1] emitted, rare_ratios, states
    cdef float[:, ::1] column_ratios, belief, fits, tilts
    cdef float[:, ::1] tallies, on_carriers
    cdef float[::1] posterior, donor_fits
    cdef double[::1] odds
    cdef uint8_t[::1] exchanged

    def __init__(self, layout, Py_ssize_t slots):
        if slots % (4 * SLOT_MULTIPLE):
            raise ValueError("slots must be a multiple of 64")
        self.panel = layout.words
        self.column_rows = layout.column_rows
        self.rare_rows = layout.rare_rows
        self.first_rare = layout.first_rare
        self.first_row = layout.first_row
        self.sparse_starts = layout.panel.sparse_starts
        self.sparse_rows = layout.panel.sparse_rows
        self.loci = len(layout.first_row) - 1
        self.slots = slots
        rows = layout.first_row[self.loci]
        rare = len(layout.rare_rows)
        self.alleles = aligned((len(layout.words), slots)).view(np.uint32)
        self.filled, self.kept, self.weights = aligned((3, self.loci // SEGMENT + 1, slots))
        self.next_entry = np.empty(rows, np.int32)
        self.listed = np.empty((slots, 2), np.int64)
        self.active_rows, self.first_entry = np.empty((2, rare + 1), np.int32)
        self.first_active = np.empty(self.loci + 1, np.int32)
        self.entries = np.empty(len(layout.carriers) + 1, np.int32)
        self.predicted = aligned((2, self.loci, INTERVALS, slots))
        self.emitted = aligned((2, self.loci, slots))
        self.states = aligned((3, INTERVALS, slots))
        self.posterior, self.donor_fits = aligned((2, slots))
        self.tilts = np.empty((rows, 2), np.float32)
        self.rare_ratios = np.empty((2, rare + 1, INTERVALS), np.float32)
        self.column_ratios = np.empty((2, self.loci * COLUMNS), np.float32)
        self.belief = np.empty((2, rows), np.float32)
        self.tallies = np.empty((rows, 3), np.float32)
        self.odds = np.empty(self.loci)
        self.exchanged = np.empty(self.loci + 1, np.uint8)

    def use(self, chain):
        """Take the probabilities of the model."""
        if (len(chain.leave), len(chain.keep)) != (self.loci + 1, self.belief.shape[1]):
            raise ValueError("the chain does not fit the loci and rows")
        self.leave = chain.leave
        self.arrive = chain.arrive
        self.prior = chain.prior
        self.keep = chain.keep
        self.gain = chain.gain
        self.share = 1 / chain.size

    def start(self, const uint8_t[:, ::1] likelihoods, bint is_haploid, uint64_t seed):
        """Begin a sample, whose Phred-scaled likelihoods are [row, copies]. A haploid has none or two copies."""
        if (likelihoods.shape[0], likelihoods.shape[1]) != (self.belief.shape[1], 3):
            raise ValueError("likelihoods must be rows x 3")
        self.likelihoods = likelihoods
        self.is_haploid = is_haploid
        self.random_state = seed
        self.has_molecules = False
        self.tilts[:, :] = 1
        memset(&self.tallies[0, 0], 0, self.tallies.shape[0] * 3 * sizeof(float))

    def tie(self, molecules):
        """Heed the sample's molecules from now on. Their first fits come from the beliefs, one row at a time."""
        cdef Py_ssize_t molecule
        cdef int haplotype
        if (len(molecules.first_tied), len(molecules.untied_likelihoods)) != (self.loci + 1, self.belief.shape[1]):
            raise ValueError("the molecules do not fit the loci and rows")
        self.first_tied = molecules.first_tied
        self.first_base = molecules.first_base
        self.base_rows = molecules.rows
        self.base_columns = molecules.columns
        self.base_shares = molecules.shares
        self.untied_likelihoods = molecules.untied_likelihoods
        self.fits = np.empty((len(molecules.first_base), 2), np.float32)
        self.has_molecules = True
        with nogil:
            for molecule in range(self.first_tied[self.loci]):
                for haplotype in range(2):
                    self.fits[molecule, haplotype] = self.fit_to_beliefs(molecule, haplotype)
            self.renew_tilts()

    @property
    def beliefs(self):
        """The table of [haplotype, row], which the caller must fill before the first pass."""
        return np.asarray(self.belief)

    def mean_ratios(self, int haplotype, float[::1] ratios):
        """Give each row the emission of a donor that carries it, over that of one that does not, at the mean time."""
        cdef Py_ssize_t row, m
        cdef float keep
        if ratios.shape[0] != self.belief.shape[1]:
            raise ValueError("there must be a ratio for each row")
        with nogil:
            for row in range(ratios.shape[0]):
                ratios[row] = 1
                if self.has_reads(row):
                    keep = 0
                    for m in range(INTERVALS):
                        keep += self.prior[m] * self.keep[row, m]
                    ratios[row] = ratio_of(self.evidence(haplotype, row), keep, self.gain[row])

    def load(self, const int32_t[:, ::1] donors, const float[:, ::1] weights):
        """Take the donors as [segment, slot], with -1 in an empty slot, and how many haplotypes each stands for."""
        cdef Py_ssize_t segment, slot, word, locus
        cdef Py_ssize_t active = 0
        cdef const int32_t* held
        shape = self.loci // SEGMENT, self.slots
        if (donors.shape[0], donors.shape[1]) != shape or (weights.shape[0], weights.shape[1]) != shape:
            raise ValueError("donors and weights must be segments x slots")
        with nogil:
            self.first_entry[0] = 0
            for segment in range(donors.shape[0]):
                held = &donors[segment, 0]
                for slot in range(self.slots):
                    self.filled[segment, slot] = held[slot] >= 0
                    self.weights[segment, slot] = weights[segment, slot]
                    self.kept[segment, slot] = segment and held[slot] == donors[segment - 1, slot]
                    for word in range(WORDS_PER_SEGMENT * segment, WORDS_PER_SEGMENT * (segment + 1)):
                        self.alleles[word, slot] = self.panel[word, max(held[slot], 0)]
                    self.find_listed(segment, slot, held[slot])
                active = self.list_active(segment, active)
            self.first_active[self.loci] = active

    cdef inline void find_listed(self, Py_ssize_t segment, Py_ssize_t slot, int32_t donor) noexcept nogil:
        """Find where the rare rows that a donor carries in a segment begin and end, among the panel's sparse rows."""
        cdef int64_t start = self.sparse_starts[max(donor, 0)]
        cdef int64_t end = self.sparse_starts[donor + 1]
        cdef int32_t start_row = self.first_row[SEGMENT * segment]
        cdef int32_t end_row = self.first_row[SEGMENT * (segment + 1)]
        if self.kept[segment, slot]:
            start = self.listed[slot, 1]
        else:
            start += count_below(<const uint32_t*>&self.sparse_rows[start], end - start, start_row)
        self.listed[slot, 0] = start
        while start < end and self.sparse_rows[start] < end_row:
            start += 1
        self.listed[slot, 1] = start

    cdef Py_ssize_t list_active(self, Py_ssize_t segment, Py_ssize_t active) noexcept nogil:
        """Count the slots that carry each rare row of a segment, make room for them, and then list them."""
        cdef int32_t* next_entry = &self.next_entry[0]
        cdef Py_ssize_t count = self.first_entry[active]
        cdef Py_ssize_t slot, locus, rare, row, i
        for row in range(self.first_row[SEGMENT * segment], self.first_row[SEGMENT * (segment + 1)]):
            next_entry[row] = 0
        for slot in range(self.slots):
            for i in range(self.listed[slot, 0], self.listed[slot, 1]):
                next_entry[self.sparse_rows[i]] += 1
        for locus in range(SEGMENT * segment, SEGMENT * (segment + 1)):
            self.first_active[locus] = active
            for rare in range(self.first_rare[locus], self.first_rare[locus + 1]):
                row = self.rare_rows[rare]
                count += next_entry[row]
                next_entry[row] = self.first_entry[active]
                self.active_rows[active] = row
                active += count > self.first_entry[active]
                self.first_entry[active] = count
        for slot in range(self.slots):
            for i in range(self.listed[slot, 0], self.listed[slot, 1]):
                self.entries[next_entry[self.sparse_rows[i]]] = slot
                next_entry[self.sparse_rows[i]] += 1
        return active

    def log_likelihood(self, int haplotype):
        """Run the forward pass alone. The result leaves out a term that depends only on the emissions."""
        cdef double result
        with nogil:
            mode = flush_denormals()
            result = self.forward(haplotype)
            restore_denormals(mode)
        return result

    def update(self, int haplotype, bint everywhere, bint tallying, float[:, ::1] on_carriers=None):
        """Renew a haplotype's beliefs at the rows with reads, or `everywhere`.

        If we are `tallying`, the posterior of each genotype is added to those of earlier passes. `on_carriers` gets
        the chance, as [row, interval], that the donor carries an active row, judged without that row's reads.
        """
        if on_carriers is not None and (on_carriers.shape[0], on_carriers.shape[1]) != (len(self.gain), INTERVALS):
            raise ValueError("on_carriers must be rows x intervals")
        self.on_carriers = on_carriers
        cdef float* reported = NULL if on_carriers is None else &on_carriers[0, 0]
        cdef float* state = &self.states[0, 0, 0]
        cdef float sums[INTERVALS]
        cdef Py_ssize_t locus
        with nogil:
            mode = flush_denormals()
            self.forward(haplotype)
            self.begin(state, sums)
            for locus in range(self.loci - 1, -1, -1):
                self.predict(locus + 1, locus, state, sums, state)
                self.emit(haplotype, locus, state, state, sums)
                self.believe(haplotype, locus, state, everywhere, tallying, reported)
            self.renew_tilts()
            restore_denormals(mode)

    def exchange(self, bint at_random):
        """Mend switch errors, by giving the haplotypes each other's beliefs from some loci on.

        One error makes an exchange promising at a whole run of loci, so only the best of each run is considered.
        """
        cdef Py_ssize_t locus, row, molecule
        cdef Py_ssize_t best = -1
        cdef bint is_crossed = False
        cdef double chance
        with nogil:
            mode = flush_denormals()
            self.find_odds_of_exchange()
            restore_denormals(mode)
            for locus in range(1, self.loci + 1):
                self.exchanged[locus] = False
                if locus < self.loci and self.odds[locus] > PROMISING:
                    best = locus if best < 0 or self.odds[locus] > self.odds[best] else best
                elif best >= 0:
                    chance = draw(&self.random_state) if at_random else 0.501
                    self.exchanged[best] = self.odds[best] * (1 - chance) > chance
                    best = -1
            for locus in range(1, self.loci):
                is_crossed ^= self.exchanged[locus]
                for row in range(self.first_row[locus], self.first_row[locus + is_crossed]):
                    self.belief[0, row], self.belief[1, row] = self.belief[1, row], self.belief[0, row]
                if self.has_molecules and is_crossed:
                    for molecule in range(self.first_tied[locus], self.first_tied[locus + 1]):
                        self.fits[molecule, 0], self.fits[molecule, 1] = self.fits[molecule, 1], self.fits[molecule, 0]
            self.renew_tilts()

    cdef void find_odds_of_exchange(self) noexcept nogil:
        """Compare joining each forward pass to the other haplotype's backward pass with joining it to its own."""
        cdef float* states[2]
        cdef float sums[2][INTERVALS]
        cdef Py_ssize_t locus
        cdef int haplotype
        for haplotype in range(2):
            self.forward(haplotype)
            states[haplotype] = &self.states[haplotype, 0, 0]
            self.begin(states[haplotype], sums[haplotype])
        for locus in range(self.loci - 1, 0, -1):
            for haplotype in range(2):
                self.predict(locus + 1, locus, states[haplotype], sums[haplotype], states[haplotype])
                self.emit(haplotype, locus, states[haplotype], states[haplotype], sums[haplotype])
            self.odds[locus] = <double>self.overlap(0, locus, states[1]) * self.overlap(1, locus, states[0]) / (
                <double>self.overlap(0, locus, states[0]) * self.overlap(1, locus, states[1])
            )

    def probabilities(self, Py_ssize_t first, Py_ssize_t end, int passes, const uint8_t[::1] has_rival):
        """List each haplotype's rows from `first` to `end` as row * 256 + hundredths, leaving out zeros.

        So many `passes` were tallied. The two probabilities have the genotype's mean as their sum and, if they can,
        its chance of two copies as their product. A row that `has_rival` is another ALT at the position before it.
        """
        if not 0 <= first <= end <= self.belief.shape[1] or has_rival.shape[0] != self.belief.shape[1]:
            raise ValueError("the rows must be among those of the window")
        result = np.empty((2, end - first + 1), np.uint32)
        cdef uint32_t[:, ::1] lists = result
        cdef Py_ssize_t counts[2]
        cdef float taken[2]
        cdef float shares[2]
        cdef float one, two, mean, spread
        cdef Py_ssize_t row
        cdef int haplotype, likelier
        cdef uint32_t hundredths
        counts[:] = [0, 0]
        taken[:] = [0, 0]
        with nogil:
            for row in range(first, end):
                # In a pass in which no donor carried the row, both haplotypes had only the chance of gaining it.
                self.tally(0, row, self.gain[row], self.gain[row], passes - self.tallies[row, 0])
                one = self.tallies[row, 1] / passes
                two = self.tallies[row, 2] / passes
                mean = one / 2 + two
                spread = sqrtf(max(mean * mean - two, 0))
                likelier = self.carries_alone(1, row) > self.carries_alone(0, row)
                if not has_rival[row]:
                    taken[:] = [0, 0]
                elif taken[likelier] + mean + spread > max(1.25, taken[1 - likelier] + mean + spread):
                    likelier = 1 - likelier
                shares[likelier] = mean + spread
                shares[1 - likelier] = mean - spread
                for haplotype in range(2 - self.is_haploid):
                    taken[haplotype] += shares[haplotype]
                    hundredths = min(<int>(shares[haplotype] * CERTAIN + <float>0.5), CERTAIN)
                    lists[haplotype, counts[haplotype]] = <uint32_t>row << 8 | hundredths
                    counts[haplotype] += hundredths > 0
        return result[0, :counts[0]].copy(), result[1, :counts[1]].copy()

    cdef inline bint has_reads(self, Py_ssize_t row) noexcept nogil:
        return self.likelihoods[row, 0] | self.likelihoods[row, 1] | self.likelihoods[row, 2]

    cdef inline float carries_alone(self, int haplotype, Py_ssize_t row) noexcept nogil:
        return self.belief[haplotype, row] * (1 - self.belief[1 - haplotype, row]) * self.tilts[row, haplotype]

    cdef inline Evidence evidence(self, int haplotype, Py_ssize_t row) noexcept nogil:
        cdef const uint8_t* phreds = &self.likelihoods[row, 0]
        if self.is_haploid:
            return Evidence(CHANCES[phreds[0]], CHANCES[phreds[2]])
        return evidence_beside(
            self.belief[1 - haplotype, row], phreds, self.tilts[row, haplotype], self.tilts[row, 1 - haplotype]
        )

    cdef inline void tally(self, int haplotype, Py_ssize_t row, float first, float second, float weight) noexcept nogil:
        """Add the genotype's posterior, given the beliefs of a haplotype and of the other."""
        cdef float none = (1 - first) * CHANCES[self.likelihoods[row, 0]]
        cdef float one = 0
        cdef float two = first * CHANCES[self.likelihoods[row, 2]]
        if not self.is_haploid:
            none *= 1 - second
            one = first * (1 - second) * self.tilts[row, haplotype]
            one += second * (1 - first) * self.tilts[row, 1 - haplotype]
            one *= CHANCES[self.likelihoods[row, 1]]
            two *= second
        cdef float scale = weight / (none + one + two)
        self.tallies[row, 0] += weight
        self.tallies[row, 1] += one * scale
        self.tallies[row, 2] += two * scale

    cdef inline float fit_to_beliefs(self, Py_ssize_t molecule, int haplotype) noexcept nogil:
        """The chance of each base is divided by the higher of its chances given the two alleles."""
        cdef float fit = 1
        cdef float belief, share
        cdef Py_ssize_t base
        for base in range(self.first_base[molecule], self.first_base[molecule + 1]):
            if self.base_columns[base] < 0:
                break
            belief = self.belief[haplotype, self.base_rows[base]]
            share = self.base_shares[base]
            fit *= (belief * share + (1 - belief) * (1 - share)) / max(share, 1 - share)
        return fit

    cdef void renew_tilts(self) noexcept nogil:
        """A molecule that is not tied has one common row. It is fitted there, and tilts only its rare rows."""
        cdef Py_ssize_t molecule, base
        cdef float first, second, share, tilt
        cdef float* tilts
        cdef bint is_tied
        if not self.has_molecules:
            return
        self.tilts[:, :] = 1
        for molecule in range(self.first_base.shape[0] - 1):
            is_tied = molecule < self.first_tied[self.loci]
            first = LEAST_FIT + (self.fits[molecule, 0] if is_tied else self.fit_to_beliefs(molecule, 0))
            second = LEAST_FIT + (self.fits[molecule, 1] if is_tied else self.fit_to_beliefs(molecule, 1))
            first /= first + second
            for base in range(self.first_base[molecule] + (not is_tied), self.first_base[molecule + 1]):
                share = self.base_shares[base]
                tilt = 2 * (first * share + (1 - first) * (1 - share))
                tilts = &self.tilts[self.base_rows[base], 0]
                tilts[0] = min(max(tilts[0] * tilt, LEAST_TILT), 1 / LEAST_TILT)
                tilts[1] = min(max(tilts[1] * (2 - tilt), LEAST_TILT), 1 / LEAST_TILT)

    cdef inline const floats* fit_donors(self, Py_ssize_t molecule, Py_ssize_t locus) noexcept nogil:
        """Find the fit of a tied molecule to each donor. Its common rows lie in the word of its locus."""
        cdef Factors factors
        cdef Py_ssize_t base, row
        cdef float share
        factors.count = 0
        for base in range(self.first_base[molecule], self.first_base[molecule + 1]):
            if self.base_columns[base] < 0:
                break
            row = self.base_rows[base]
            share = self.base_shares[base]
            add_factor(
                &factors, self.base_columns[base] % BLOCK,
                ratio_of(Evidence(1 - share, share), self.keep[row, 0], self.gain[row]),
            )
        apply_factors(
            &factors, &self.alleles[locus // LOCI_PER_WORD, 0], &self.filled[locus // SEGMENT, 0],
            &self.donor_fits[0], self.slots,
        )
        return <const floats*>&self.donor_fits[0]

    cdef inline void emit_molecules(self, int haplotype, Py_ssize_t locus) noexcept nogil:
        """The emissions are scaled after each molecule, so that many cannot make them all underflow."""
        cdef floats* emitted = <floats*>&self.emitted[haplotype, locus, 0]
        cdef const floats* filled = <const floats*>&self.filled[locus // SEGMENT, 0]
        cdef const floats* fits
        cdef floats other, scale
        cdef Py_ssize_t molecule, v
        for molecule in range(self.first_tied[locus], self.first_tied[locus + 1]):
            fits = self.fit_donors(molecule, locus)
            other = splat(self.fits[molecule, 1 - haplotype] + LEAST_FIT)
            scale = splat(self.slots / sum_of(<float*>emitted, self.slots))
            for v in range(self.slots // LANES):
                emitted[v] = emitted[v] * scale * (fits[v] + other) + filled[v] * splat(1e-12)

    cdef inline void renew_fits(self, int haplotype, Py_ssize_t locus) noexcept nogil:
        """Dividing the posterior by a molecule's emissions takes that molecule out again."""
        cdef const floats* posterior = <const floats*>&self.posterior[0]
        cdef const floats* fits
        cdef floats other, without, total, fitted
        cdef Py_ssize_t molecule, v
        for molecule in range(self.first_tied[locus], self.first_tied[locus + 1]):
            fits = self.fit_donors(molecule, locus)
            other = splat(self.fits[molecule, 1 - haplotype] + LEAST_FIT)
            total = splat(0)
            fitted = splat(0)
            for v in range(self.slots // LANES):
                without = posterior[v] / (fits[v] + other)
                total += without
                fitted += without * fits[v]
            self.fits[molecule, haplotype] = lane_sum(fitted) / lane_sum(total)

    cdef double forward(self, int haplotype) noexcept nogil:
        cdef float* state = &self.states[2, 0, 0]
        cdef float* predicted
        cdef float sums[INTERVALS]
        cdef double product = 1
        cdef double log_likelihood = 0
        cdef Py_ssize_t locus
        self.begin(state, sums)
        for locus in range(self.loci):
            predicted = &self.predicted[haplotype, locus, 0, 0]
            self.find_emissions(haplotype, locus)
            self.predict(locus, locus, state, sums, predicted)
            self.emit(haplotype, locus, predicted, state, sums)
            product *= self.total(sums)
            if not 1e-200 < product < 1e200:
                log_likelihood += log(product)
                product = 1
        return log_likelihood + log(product)

    cdef inline void begin(self, float* state, float* sums) noexcept nogil:
        cdef Py_ssize_t m
        memset(state, 0, INTERVALS * self.slots * sizeof(float))
        for m in range(INTERVALS):
            sums[m] = 1

    cdef inline float total(self, const float* sums) noexcept nogil:
        cdef float total = 0
        cdef Py_ssize_t m
        for m in range(INTERVALS):
            total += self.prior[m] * sums[m]
        return total

    cdef inline void find_emissions(self, int haplotype, Py_ssize_t locus) noexcept nogil:
        cdef Factors factors
        cdef Evidence evidence
        cdef Py_ssize_t column, row, active, m
        cdef const uint8_t* untied
        cdef float ratio
        factors.count = 0
        for column in range(COLUMNS * locus, COLUMNS * (locus + 1)):
            row = self.column_rows[column]
            self.column_ratios[haplotype, column] = 1
            if row >= 0 and self.has_reads(row):
                ratio = ratio_of(self.evidence(haplotype, row), self.keep[row, 0], self.gain[row])
                self.column_ratios[haplotype, column] = ratio
                if self.has_molecules:
                    untied = &self.untied_likelihoods[row, 0]
                    if not untied[0] | untied[1] | untied[2]:
                        continue
                    evidence = evidence_beside(self.belief[1 - haplotype, row], untied, 1, 1)
                    ratio = ratio_of(evidence, self.keep[row, 0], self.gain[row])
                add_factor(&factors, column % BLOCK, ratio)
        apply_factors(
            &factors, &self.alleles[locus // LOCI_PER_WORD, 0], &self.filled[locus // SEGMENT, 0],
            &self.emitted[haplotype, locus, 0], self.slots,
        )
        if self.has_molecules:
            self.emit_molecules(haplotype, locus)
        for active in range(self.first_active[locus], self.first_active[locus + 1]):
            row = self.active_rows[active]
            evidence = self.evidence(haplotype, row)
            for m in range(INTERVALS):
                self.rare_ratios[haplotype, active, m] = ratio_of(evidence, self.keep[row, m], self.gain[row])

    cdef inline void predict(
        self, Py_ssize_t gap, Py_ssize_t locus, float* state, const float* sums, float* predicted
    ) noexcept nogil:
        """Cross the gap that lies before locus `gap`, to arrive at `locus`."""
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t m, v
        cdef float scale = 1 / self.total(sums)
        cdef float jumping = 0
        cdef floats stay, inflow
        cdef const floats* kept = <const floats*>&self.kept[gap // SEGMENT, 0]
        cdef floats* source
        cdef floats* target
        for m in range(INTERVALS):
            jumping += self.arrive[gap, m] * sums[m]
        for m in range(INTERVALS):
            source = <floats*>state + m * vectors
            target = <floats*>predicted + m * vectors
            if gap % SEGMENT == 0 and gap < self.loci:
                for v in range(vectors):
                    source[v] *= kept[v]
            stay = splat((1 - self.leave[gap, m]) * scale)
            inflow = splat(self.leave[gap, m] * (jumping * scale) * self.share)
            for v in range(vectors):
                target[v] = source[v] * stay + inflow

    cdef inline void emit(
        self, int haplotype, Py_ssize_t locus, const float* predicted, float* state, float* sums
    ) noexcept nogil:
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t vectors = slots // LANES
        cdef Py_ssize_t m, v, active, entry
        cdef const floats* emitted = <const floats*>&self.emitted[haplotype, locus, 0]
        cdef const float* ratios
        cdef float* values
        for m in range(INTERVALS):
            for v in range(vectors):
                (<floats*>state)[m * vectors + v] = (<const floats*>predicted)[m * vectors + v] * emitted[v]
        for active in range(self.first_active[locus], self.first_active[locus + 1]):
            if self.has_reads(self.active_rows[active]):
                ratios = &self.rare_ratios[haplotype, active, 0]
                for entry in range(self.first_entry[active], self.first_entry[active + 1]):
                    values = state + self.entries[entry]
                    for m in range(INTERVALS):
                        values[m * slots] = scaled(values[m * slots], ratios[m])
        for m in range(INTERVALS):
            sums[m] = weighted_sum(state + m * slots, &self.weights[locus // SEGMENT, 0], slots)

    cdef inline float overlap(self, int haplotype, Py_ssize_t locus, const float* state) noexcept nogil:
        cdef const floats* predicted = <const floats*>&self.predicted[haplotype, locus, 0, 0]
        cdef const floats* weights = <const floats*>&self.weights[locus // SEGMENT, 0]
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t m, v
        cdef floats sums[INTERVALS]
        cdef float total = 0
        for m in range(INTERVALS):
            sums[m] = splat(0)
        for v in range(vectors):
            for m in range(INTERVALS):
                sums[m] += predicted[m * vectors + v] * weights[v] * (<const floats*>state)[m * vectors + v]
        for m in range(INTERVALS):
            total += self.prior[m] * lane_sum(sums[m])
        return total

    cdef inline void believe(
        self, int haplotype, Py_ssize_t locus, const float* state, bint everywhere, bint tallying, float* reported
    ) noexcept nogil:
        """Renew the beliefs at a locus. Dividing the posterior by a row's emissions takes its reads out again."""
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t vectors = slots // LANES
        cdef Py_ssize_t m, v, column, row, active, entry, slot
        cdef const float* predicted = &self.predicted[haplotype, locus, 0, 0]
        cdef floats* posterior = <floats*>&self.posterior[0]
        cdef const float* stands_for = &self.weights[locus // SEGMENT, 0]
        cdef floats value
        cdef float by_column[COLUMNS]
        cdef float weights[INTERVALS]
        cdef float others
        for v in range(vectors):
            value = splat(0)
            for m in range(INTERVALS):
                value += (<const floats*>predicted)[m * vectors + v] * (
                    (<const floats*>state)[m * vectors + v] * splat(self.prior[m])
                )
            posterior[v] = value * (<const floats*>stands_for)[v]
        cdef float total = sum_of(<float*>posterior, slots)
        if self.has_molecules:
            self.renew_fits(haplotype, locus)
        sum_by_column(
            posterior, <const words*>&self.alleles[locus // LOCI_PER_WORD, 0], locus % LOCI_PER_WORD, vectors, by_column
        )
        for column in range(COLUMNS):
            row = self.column_rows[COLUMNS * locus + column]
            if row >= 0:
                others = max(1 - by_column[column] / total, 0)
                for m in range(INTERVALS):
                    weights[m] = by_column[column] / total * self.prior[m]
                    weights[m] /= self.column_ratios[haplotype, COLUMNS * locus + column]
                self.settle(haplotype, row, weights, others, tallying, reported)
        for active in range(self.first_active[locus], self.first_active[locus + 1]):
            row = self.active_rows[active]
            if not (everywhere or self.has_reads(row)):
                continue
            for m in range(INTERVALS):
                weights[m] = 0
            for entry in range(self.first_entry[active], self.first_entry[active + 1]):
                slot = self.entries[entry]
                for m in range(INTERVALS):
                    weights[m] += predicted[m * slots + slot] * stands_for[slot] * state[m * slots + slot]
            others = 1
            for m in range(INTERVALS):
                weights[m] = weights[m] / total * self.prior[m]
                others -= weights[m]
                weights[m] /= self.rare_ratios[haplotype, active, m]
            self.settle(haplotype, row, weights, max(others, 0), tallying, reported)

    cdef inline void settle(
        self, int haplotype, Py_ssize_t row, const float* weights, float others, bint tallying, float* reported
    ) noexcept nogil:
        """The `weights` lie on the row's carriers in each interval, and `others` on the remaining donors."""
        cdef float total = others
        cdef float carried = others * self.gain[row]
        cdef Py_ssize_t m
        for m in range(INTERVALS):
            total += weights[m]
            carried += weights[m] * self.keep[row, m]
        self.belief[haplotype, row] = carried / total
        if tallying:
            self.tally(haplotype, row, carried / total, self.belief[1 - haplotype, row], 1)
        for m in range(INTERVALS if reported else 0):
            reported[INTERVALS * row + m] = weights[m] / total


cdef inline Evidence evidence_beside(float other, const uint8_t* phreds, float tilt, float other_tilt) noexcept nogil:
    """Sum a row's likelihoods over the belief of the `other` haplotype."""
    cdef float one = CHANCES[phreds[1]]
    return Evidence(
        CHANCES[phreds[0]] * (1 - other) + one * other_tilt * other,
        one * tilt * (1 - other) + CHANCES[phreds[2]] * other,
    )


cdef inline float weighted_sum(const float* values, const float* weights, Py_ssize_t slots) noexcept nogil:
    cdef floats sums[4]
    cdef Py_ssize_t group, v
    for v in range(4):
        sums[v] = splat(0)
    for group in range(slots // LANES // 4):
        for v in range(4):
            sums[v] += (<const floats*>values)[4 * group + v] * (<const floats*>weights)[4 * group + v]
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void sum_by_column(
    const floats* posterior, const words* alleles, int byte, Py_ssize_t vectors, float* sums
) noexcept nogil:
    """Sum the posterior over the carriers of each row in one byte of the words."""
    cdef floats totals[COLUMNS]
    cdef Py_ssize_t v
    cdef int column
    cdef words word
    for column in range(COLUMNS):
        totals[column] = splat(0)
    for v in range(vectors):
        word = alleles[v] >> COLUMNS * byte
        for column in range(COLUMNS):
            totals[column] += by_bit(word, column, splat(0), posterior[v])
    four_sums(totals[0], totals[1], totals[2], totals[3], sums)
    four_sums(totals[4], totals[5], totals[6], totals[7], sums + 4)
