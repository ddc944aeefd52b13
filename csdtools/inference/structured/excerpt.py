"""Choose as many haplotypes and sites of a study as a fit needs."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int8, Int64, evenly_spaced
from csdtools.data.demes import NO_DEME
from csdtools.inference.rare_variants import SAMPLES_FOR_MISCALLS, miscall_rate
from csdtools.inference.spectrum import Spectrum
from csdtools.inference.structured.differences import mean_differences
from csdtools.inference.structured.joint_counts import JointTally
from csdtools.inference.structured.misplaced import require_right_demes
from csdtools.inference.structured.sites import UNLINKED, SpacedSites, StructuredStudy
from csdtools.qc.duplicates import inbred_and_duplicates

_FEWEST_VARIANTS = 50
_SPECTRUM_SITES = 500_000  # More would take memory, and show no more of a filter.
_FIRST_SITES = 25_000
_MOST_FIRST_PIECES = 100
_MOST_INBREEDING = 0.2  # Less is like a brief crash, which a history of sizes allows for.
_FEWEST_FOR_INBREEDING = 4
_SAMPLES_PER_HAPLOTYPE = 3  # This many samples are examined for each haplotype that is needed.
_STRETCHES = 32  # An excerpt has this many, spread over the genome.


def first_alleles(study: StructuredStudy, haplotypes: Int64) -> Int8:
    """Read these haplotypes at some thousands of sites, from the start of the longest regions."""
    runs = sorted(study.linked.runs, key=lambda run: -len(run.variants))
    pieces = (piece for run in runs for piece in study.pieces(run, counting=False))
    parts = []
    for piece in islice(pieces, _MOST_FIRST_PIECES):
        parts.append(piece.target[:, haplotypes])
        if sum(map(len, parts)) >= _FIRST_SITES:
            break
    return np.concatenate(parts)


def choose_haplotypes(study: StructuredStudy, most: int, runtime: Runtime, needs_random_mating: bool = False) -> Int64:
    """Draw up to `most` distinct and well called haplotypes of each deme, and list them in order of deme.

    For a fit that `needs_random_mating`, each sample of a partly inbred deme gives one haplotype.
    """
    names, demes, _ = study.membership
    shuffled = np.random.default_rng(runtime.seed).permutation(np.flatnonzero(demes != NO_DEME))
    samples = [shuffled[demes[shuffled] == deme][: _SAMPLES_PER_HAPLOTYPE * most] for deme in range(len(names))]
    haplotypes = np.ravel(2 * np.concatenate(samples)[:, None] + [0, 1])
    alleles = first_alleles(study, haplotypes)
    call_rates = np.mean(alleles >= 0, axis=0)
    chosen = []
    for deme, name in enumerate(names):
        # Each deme is examined alone, or its differences from the others would pass for inbreeding.
        members = demes[haplotypes // 2] == deme
        inbred, duplicates = inbred_and_duplicates(alleles[:, members])
        if needs_random_mating and _inbreeding(alleles[:, members]) > _MOST_INBREEDING:
            inbred[:] = True
        runtime.summary.counts["duplicate_samples_left_out"] += int(duplicates.sum())
        runtime.summary.counts["inbred_samples_taken_as_haploid"] += int(inbred.sum())
        is_distinct = np.column_stack([~duplicates, ~duplicates & ~inbred]).ravel()
        chosen.append(haplotypes[members][is_distinct & (call_rates[members] > call_rates.max() / 2)][:most])
        if len(chosen[-1]) < 2:
            raise InputError(
                f"deme {name} lacks two distinct haplotypes that are mostly called; merge it or leave it out"
            )
    runtime.summary.counts["haplotypes_used"] = sum(map(len, chosen))
    return np.concatenate(chosen)


def _inbreeding(alleles: Int8) -> float:
    """Return the shortfall of heterozygotes, or zero if there are too few diploid samples to tell."""
    calls = alleles.reshape(len(alleles), -1, 2)
    is_diploid = (calls >= 0).all(axis=2)
    if np.count_nonzero(is_diploid.any(axis=0)) < _FEWEST_FOR_INBREEDING:
        return 0
    dosages = calls.sum(axis=2) * is_diploid
    called = 2 * is_diploid.sum(axis=1)
    ones = dosages.sum(axis=1)
    expected = np.sum(ones * (called - ones) / (called - 1).clip(1))
    return float((expected - np.count_nonzero(dosages == 1)) / max(expected, _FEWEST_VARIANTS))


def measure_miscalls(study: StructuredStudy, runtime: Runtime) -> float:
    """Use whole samples, and more than were chosen, since linkage shows no miscalls in a few."""
    random = np.random.default_rng(runtime.seed)
    samples = random.permutation(np.flatnonzero(study.membership.demes != NO_DEME))[:SAMPLES_FOR_MISCALLS]
    haplotypes = np.ravel(2 * samples[:, None] + [0, 1])
    pieces = (piece for run in study.linked.runs for piece in study.pieces(run, counting=False))
    return miscall_rate((piece.target[:, haplotypes] for piece in pieces), random)


class ChosenSites(NamedTuple):
    """`sites` is an excerpt. The differences are counted at all sites, and the spectrum over so many `loci`."""

    sites: SpacedSites
    differences: Float64  # They are per locus, as [deme, deme].
    spectrum: Spectrum
    loci: int


def choose_sites(
    study: StructuredStudy, haplotypes: Int64, most: int, runtime: Runtime, tally: JointTally | None = None
) -> ChosenSites:
    """Keep about `most` sites. Any `tally` is given them all."""
    excerpt = Excerpt(most)
    spectrum = Spectrum()
    labels = study.membership.demes[haplotypes // 2]
    differences = np.full(1, 1 / len(haplotypes) ** 2)  # Their logs are taken, so they start a little above zero.
    loci = 0
    spectrum_loci = 0
    # The alleles of an unphased call are sorted, so a sample that gives one haplotype gives either at random.
    is_drawn = study.linked.unphased[haplotypes // 2] & ~np.isin(haplotypes ^ 1, haplotypes)
    random = np.random.default_rng(runtime.seed)
    for run in study.linked.runs:
        layout = study.linked.layout(run)
        previous = None
        for piece in study.pieces(run):
            alleles = piece.target[:, haplotypes]
            partners = piece.target[:, haplotypes[is_drawn] ^ 1]
            is_swapped = (random.random(partners.shape) < 0.5) & (partners >= 0)
            alleles[:, is_drawn] = np.where(is_swapped, partners, alleles[:, is_drawn])
            if not piece.exists[haplotypes].all():
                runtime.summary.counts["sites_of_other_ploidy_left_out"] += len(piece.positions)
            elif (kept := is_variable(alleles)).any():
                sites = SpacedSites.of(layout, piece.positions[kept], alleles[kept], previous)
                excerpt.add(sites)
                if spectrum.variants < _SPECTRUM_SITES:
                    spectrum.add(sites.alleles)
                    spectrum_loci += int(sites.loci.sum())
                # A variant at either end set the region's bounds, so it would make short scaffolds too diverse.
                is_inner = ~np.isin(piece.positions[kept], run.span)
                differences = differences + mean_differences(sites.take(is_inner), labels)
                if tally:
                    tally.add(sites.alleles * is_inner[:, None], sites.loci)
                loci += int(sites.loci.sum())
                previous = int(piece.positions[kept][-1])
    if excerpt.offered < _FEWEST_VARIANTS:
        raise InputError(
            f"{study.linked.name} has {excerpt.offered} variants; give a region with {_FEWEST_VARIANTS} at least"
        )
    sites = excerpt.sites()
    require_right_demes(study, haplotypes, sites.alleles)
    runtime.summary.counts.update(sites=excerpt.offered, sites_used=len(sites.loci))
    return ChosenSites(sites, differences / loci, spectrum, spectrum_loci)


def is_variable(alleles: Int8) -> Bool:
    """The model treats both alleles alike, so a site that is fixed for either is like the bases between sites."""
    return np.asarray((alleles != alleles[:, :1]).any(axis=1) | (alleles[:, 0] < 0))


class Excerpt:
    """Keeps stretches of linked sites from a stream, and drops every other stretch whenever it holds too many."""

    def __init__(self, most_sites: int) -> None:
        self.offered = 0
        self._most_sites = most_sites
        self._stride = 1
        self._length = max(most_sites // _STRETCHES, 1)
        self._kept: dict[int, list[SpacedSites]] = {}

    def add(self, sites: SpacedSites) -> None:
        numbers = (self.offered + np.arange(len(sites.loci))) // self._length
        self.offered += len(numbers)
        for number in np.unique(numbers).tolist():
            if number % self._stride == 0:
                self._kept.setdefault(number, []).append(sites.take(numbers == number))
            if len(self._kept) * self._length > 2 * self._most_sites:
                self._stride *= 2
                self._kept = {stretch: parts for stretch, parts in self._kept.items() if stretch % self._stride == 0}

    def sites(self) -> SpacedSites:
        numbers = list(self._kept)
        if self.offered > self._most_sites:
            numbers = [numbers[place] for place in evenly_spaced(len(numbers), _STRETCHES)]
        stretches = [SpacedSites.join(self._kept[number]) for number in numbers]
        for stretch, step in zip(stretches, np.diff(numbers, prepend=-1), strict=True):
            if step > 1:
                stretch.distances[0] = UNLINKED
        return SpacedSites.join(stretches)
