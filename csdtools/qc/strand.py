"""Judge the strand of each A/T and C/G SNP, whose alleles look the same on both strands.

A regression in the panel predicts such a SNP from the unambiguous SNPs around it. On the right strand, the target's
genotypes rise with that prediction, and have about its mean. On the other strand they fall with it. Neither test needs
phase. Unambiguous SNPs take the same tests as controls, which show how far the tests can be trusted in this population.
The share of SNPs that are flipped is fitted to the whole file, so a sound file needs strong evidence for a flip.
Samples that were typed at different sites are tested in groups, each with the SNPs at which it has calls.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float32, Float64, Int8, Int64, evenly_spaced, unpack_words
from csdtools.data.bits import empty_bits
from csdtools.data.haplotypes import ABSENT, MISSING, Haplotypes
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.chips import group_by_calls
from csdtools.qc.matching import SiteLink

_PANEL_HAPLOTYPES = 512  # More haplotypes or samples than these would add time, and hardly any certainty.
_TARGET_SAMPLES = 256
_NEIGHBOURS = 24
_COMMON = 0.05  # Rarer SNPs predict little, and their own frequency leaves no doubt about their strand.
_SITES_AT_ONCE = 64
_SNPS_IN_BATCH = 2000, 20_000  # A batch may end with its contig at the first size, and anywhere at the second.
_CONTROLS = 1000
_FEW_CONTROLS = 100  # These are enough where no SNP looks flipped.
_LOG_ODDS_PER_CALL = 4  # One call can be an error, so it never counts for more than this.
_PLAINLY_INVERTED = 25  # A frequency alone cannot give such log odds, but only linkage that runs the wrong way.
_SURE = 0.99  # A SNP is flipped above this probability, and is set aside between the two.
_DOUBTFUL = 0.1
_RAREST_FLIPS = 1e-4


class StrandCalls(NamedTuple):
    """The A/T and C/G SNPs of one contig."""

    positions: Int64
    probes: Int64  # Probes of one SNP may differ in strand, so each is known by the checksum of its label.
    chances: Float64  # This is the probability that the SNP is on the other strand.

    @property
    def flipped(self) -> Int64:
        return self.positions[self.chances > _SURE]

    @property
    def doubtful(self) -> Int64:
        return self.positions[(self.chances > _DOUBTFUL) & (self.chances <= _SURE)]

    def judge(self, sites: Sites) -> tuple[Bool, Bool]:
        """Say which records are flipped, and which are in doubt.

        Records with one position and label are told apart by their order. If some are absent, they must all agree.
        """
        suspect = self.positions[self.chances > _DOUBTFUL]
        tested = np.flatnonzero(np.isin(self.positions, suspect))
        chances = defaultdict[tuple[int, int], list[float]](list)
        for number in tested.tolist():
            chances[int(self.positions[number]), int(self.probes[number])].append(float(self.chances[number]))
        records = defaultdict[tuple[int, int], list[int]](list)
        for site in np.flatnonzero(np.isin(sites.positions, suspect)).tolist():
            records[int(sites.positions[site]), crc32(sites.labels[site])].append(site)
        lowest, highest = np.zeros((2, len(sites)))
        for probe, alike in records.items():
            values = chances[probe] or [0.0]
            lowest[alike] = values if len(values) == len(alike) else min(values)
            highest[alike] = values if len(values) == len(alike) else max(values)
        return lowest > _SURE, (highest > _DOUBTFUL) & (lowest <= _SURE)


class SharedSnps(NamedTuple):
    """Consecutive variants that both files have, each as one ALT of the panel against its other alleles."""

    positions: Int64
    probes: Int64
    is_ambiguous: Bool
    frequencies: Float64  # These are of the whole panel.
    panel: Int8  # [site, haplotype] holds some of the haplotypes, and is zero at the sites that are not common.
    target: Int8  # [site, sample] counts the ALT in some of the samples, twice in a haploid, or is MISSING.

    @classmethod
    def gather(cls, links: list[SiteLink], run: Haplotypes, target: Genotypes) -> SharedSnps:
        """The links are between these records of the target, whose samples have been chosen, and a run of the panel."""
        links = sorted(link for link in links if len(link.alts_seen) == 1 and len(link.translation) <= 2)
        columns = [(*link[:2], link.alts_seen[0], link.translation[0], link.translation[-1]) for link in links]
        sites, origins, alts, of_ref, of_alt = np.array(columns, np.int64).reshape(-1, 5).T
        rows = run.first_row[sites] + alts - 1
        lists_ref = run.major[sites] == alts
        frequencies = np.where(lists_ref, 1 - run.frequencies[rows], run.frequencies[rows]).astype(np.float64)
        common = np.flatnonzero(_is_common(frequencies))
        common = common[np.argsort(rows[common], kind="stable")]
        bits = empty_bits(run.size, len(common))
        run.copy_rows(rows[common], np.arange(len(common)), bits)
        present = np.flatnonzero(run.present)
        chosen = present[np.linspace(0, len(present) - 1, _PANEL_HAPLOTYPES).astype(int)] if len(present) else present
        panel = np.zeros((len(links), _PANEL_HAPLOTYPES), np.int8)
        if len(present):
            panel[common] = unpack_words(bits[chosen], len(common)).T ^ lists_ref[common, None]
        calls = target.calls[origins]
        carries = np.where(calls > 0, (of_alt == alts)[:, None], (of_ref == alts)[:, None]).view(np.int8)
        dosages = np.where(calls[:, 1::2] == ABSENT, 2 * carries[:, ::2], carries[:, ::2] + carries[:, 1::2])
        dosages[(calls[:, ::2] < 0) | (calls[:, 1::2] == MISSING)] = MISSING
        is_ambiguous = np.array([link.strand_ambiguous for link in links], bool)
        probes = np.array([crc32(target.sites.labels[origin]) for origin in origins.tolist()], np.int64)
        return cls(target.sites.positions[origins], probes, is_ambiguous, frequencies, panel, dosages)


def samples_to_judge(count: int) -> Int64:
    return evenly_spaced(count, _TARGET_SAMPLES)


@dataclass
class StrandEvidence:
    """The log odds of a flip at each ambiguous SNP, gathered contig by contig."""

    panel_haplotypes: int
    workers: Workers = field(default_factory=Workers)
    _tested: dict[str, list[tuple[Int64, Int64, Float64]]] = field(default_factory=dict)
    _controls: list[Float64] = field(default_factory=list)
    _waiting: list[tuple[str, SharedSnps]] = field(default_factory=list)
    _waiting_snps: int = 0

    def add(self, contig: str, snps: SharedSnps) -> None:
        """Short contigs are tested together. The regression gives hardly any weight to the SNPs of another contig."""
        if self._waiting and self._waiting_snps > _SNPS_IN_BATCH[self._waiting[-1][0] == contig]:
            self._test_waiting()
        self._waiting.append((contig, snps))
        self._waiting_snps += len(snps.positions)

    def _test_waiting(self) -> None:
        waiting = self._waiting
        self._waiting = []
        self._waiting_snps = 0
        if not any(part.is_ambiguous.any() for _, part in waiting):
            return
        snps = SharedSnps(*map(np.concatenate, zip(*(part for _, part in waiting), strict=True)))
        size = min(self.panel_haplotypes, _PANEL_HAPLOTYPES)
        called = snps.target >= 0
        groups = []
        for samples in group_by_calls(called):
            typed = np.flatnonzero(called[:, samples].any(axis=1))
            of_group = SharedSnps._make(column[typed] for column in snps._replace(target=snps.target[:, samples]))
            groups.append((typed, of_group, _drift(of_group) + 1 / size))

        def judge(task: tuple[Int64, SharedSnps, float, Int64]) -> tuple[Int64, Float64]:
            typed, of_group, drift, sites = task
            return typed[sites], _log_odds(of_group.target[sites], _predict(of_group, sites, size), drift)

        def test(is_tested: Bool) -> Float64:
            tasks = (
                (typed, of_group, drift, np.array(sites))
                for typed, of_group, drift in groups
                for sites in batched(np.flatnonzero(is_tested[typed]).tolist(), _SITES_AT_ONCE, strict=False)
            )
            total = np.zeros(len(is_tested))
            for sites, log_odds in self.workers.map(judge, tasks):
                total[sites] += log_odds
            return total

        log_odds = test(snps.is_ambiguous)
        controls = np.flatnonzero(_can_predict(snps) & called.any(axis=1))
        controls = controls[:: len(controls) // (_CONTROLS if log_odds.max() > 0 else _FEW_CONTROLS) + 1]
        self._controls.append(test(np.isin(np.arange(len(log_odds)), controls))[controls])
        ends = np.cumsum([len(part.positions) for _, part in waiting])
        for (contig, part), odds in zip(waiting, np.split(log_odds, ends[:-1]), strict=True):
            if (ambiguous := part.is_ambiguous).any():
                results = part.positions[ambiguous], part.probes[ambiguous], odds[ambiguous]
                self._tested.setdefault(contig, []).append(results)

    def calls(self, other_flips: float) -> dict[str, StrandCalls]:
        """`other_flips` is the share of the unambiguous SNPs that are flipped, which is a first guess for these."""
        trust, tested = self._finish()
        every = trust * np.concatenate([np.empty(0), *(log_odds for *_, log_odds in tested.values())])
        share = 0.1
        for _ in range(50):
            share = (_posterior(every, share).sum() + 10 * other_flips) / (len(every) + 10)
            share = float(np.clip(share, _RAREST_FLIPS, 1 - _RAREST_FLIPS))
        return {
            name: StrandCalls(positions, probes, _posterior(trust * odds, share))
            for name, (positions, probes, odds) in tested.items()
        }

    def calls_against_flips(self) -> dict[str, StrandCalls]:
        """Give the chances that the SNPs are on the panel's strand instead, from the evidence alone."""
        trust, tested = self._finish()
        return {
            name: StrandCalls(positions, probes, _posterior(-trust * odds, 0.5))
            for name, (positions, probes, odds) in tested.items()
        }

    def _finish(self) -> tuple[float, dict[str, list[NDArray[Any]]]]:
        """Return the weight of the log odds, and each contig's positions, probes and log odds."""
        self._test_waiting()
        trust = _trust(np.concatenate([np.zeros(1), *self._controls]))
        return trust, {name: [*map(np.concatenate, zip(*parts, strict=True))] for name, parts in self._tested.items()}


def _trust(controls: Float64) -> float:
    """Find a weight for the log odds. On SNPs that are not flipped, true odds have a mean of at most one.

    A few controls are plainly inverted, as happens when a probe is miscoded. They say nothing against the test.
    """
    if np.mean(inverted := controls > _PLAINLY_INVERTED) < 0.02:
        controls = controls[~inverted]
    weights = np.geomspace(1, 0.01, 25)
    return next((weight for weight in weights if np.mean(np.exp((weight * controls).clip(max=100))) <= 1), 0.0)


def _posterior(log_odds: Float64, prior: float) -> Float64:
    return np.asarray(1 / (1 + (1 / prior - 1) * np.exp(-log_odds.clip(-100, 100))))


def _is_common(frequencies: Float64) -> Bool:
    return np.asarray(np.abs(frequencies - 0.5) < 0.5 - _COMMON)


def _can_predict(snps: SharedSnps) -> Bool:
    return ~snps.is_ambiguous & _is_common(snps.frequencies)


def _drift(snps: SharedSnps) -> float:
    """Measure how far the target's frequencies lie from the panel's beyond chance, as a share of p(1 - p)."""
    called = np.count_nonzero(snps.target >= 0, axis=1)
    usable = _can_predict(snps) & (called > 0)
    expected = snps.frequencies[usable]
    seen = snps.target[usable].clip(0).sum(axis=1) / (2 * called[usable])
    excess = (seen - expected) ** 2 / (expected * (1 - expected)) - 0.5 / called[usable]
    return max(float((excess.sum() + 1) / (len(excess) + 10)), 0.005)  # With few sites to go by, it tends to 0.1.


class _Prediction(NamedTuple):
    dosages: Float32  # This is [site, sample].
    variances: Float64  # The alleles of the panel have this variance.
    unexplained: Float64  # The regression would leave this share of it in new haplotypes.


def _predict(snps: SharedSnps, sites: Int64, size: int) -> _Prediction:
    """Predict the target's dosages at some sites by ridge regression in a panel of `size` distinct haplotypes."""
    frequencies = snps.frequencies[sites].clip(0.5 / (size + 1), 1 - 0.5 / (size + 1))
    dosages = np.repeat(2 * frequencies[:, None], snps.target.shape[1], axis=1).astype(np.float32)
    prediction = _Prediction(dosages, frequencies * (1 - frequencies), np.ones(len(sites)))
    trusted = np.flatnonzero(_can_predict(snps))
    count = min(_NEIGHBOURS, len(trusted) - 1, size // 4)
    common = np.flatnonzero(_is_common(frequencies))
    if count < 1 or not len(common):
        return prediction
    ranks = np.searchsorted(trusted, sites[common])[:, None]
    neighbours = np.clip(ranks - count // 2, 0, len(trusted) - 1 - count) + np.arange(count)
    neighbours += (neighbours >= ranks) & ~snps.is_ambiguous[sites[common], None]  # A control must not predict itself.
    used, places = np.unique(trusted[neighbours], return_inverse=True)
    means = snps.panel[used].mean(axis=1, dtype=np.float32, keepdims=True)
    around = (snps.panel[used] - means)[places]
    alleles = snps.panel[sites[common]].astype(np.float32)
    alleles -= alleles.mean(axis=1, keepdims=True)
    covariances = around @ around.mT / _PANEL_HAPLOTYPES
    inverses = np.linalg.inv(covariances + np.eye(count, dtype=np.float32) * np.float32(0.005 + 2 / size))
    slopes = (inverses @ (around @ alleles[..., None]) / _PANEL_HAPLOTYPES).mT
    residuals = alleles - (slopes @ around)[:, 0]
    fitted = np.sum(inverses * covariances, axis=(1, 2)) + 1  # This is the effective number of parameters.
    unexplained = residuals.var(axis=1) / (1 - fitted / size) ** 2 / prediction.variances[common]
    if (is_missing := snps.target[used] < 0).any():
        # A sample that has no call at a neighbour loses that part of its prediction.
        lost = slopes.mT * is_missing[places]
        lost_variances = np.sum(lost * (covariances @ lost), axis=1)
        called = snps.target[sites[common]] >= 0
        unexplained += np.mean(lost_variances, axis=1, where=called) / prediction.variances[common]
    prediction.unexplained[common] = unexplained.clip(0.03, 1)
    centred = np.where(is_missing, np.float32(0), snps.target[used] - 2 * means)
    dosages[common] += (slopes @ centred[places])[:, 0]
    return prediction


def _log_odds(genotypes: Int8, prediction: _Prediction, drift: float) -> Float64:
    called = genotypes >= 0
    counts = called.sum(axis=1)
    weights = called / counts.clip(1)[:, None]
    predicted = prediction.dosages.clip(0, 2)
    mean_seen = np.sum(weights * genotypes, axis=1)
    mean_predicted = np.sum(weights * predicted, axis=1)
    noise = 2 * prediction.variances * prediction.unexplained + 0.02
    # The means are compared by Student's t, since selection and drift give a few sites very different frequencies.
    spread = noise / counts.clip(1) + drift * (4 * prediction.variances * prediction.unexplained + 0.1)
    as_given, as_flipped = (
        np.log1p((seen - mean_predicted) ** 2 / (8 * spread)) for seen in (mean_seen, 2 - mean_seen)
    )
    # The slope of genotypes on predictions is about 1 or -1. The weaker the linkage, the more it varies by population.
    centred = (predicted - mean_predicted[:, None]) * called
    explained = 1 - prediction.unexplained
    squares = np.sum(centred**2, axis=1)
    slope_variance = 0.04 + (0.01 + drift / 2) / explained.clip(1e-6)
    by_slope = 2 * np.sum(centred * genotypes, axis=1) / (noise + slope_variance * squares)
    most = _LOG_ODDS_PER_CALL * counts
    return np.asarray(np.clip(4.5 * (as_given - as_flipped) - by_slope, -most, most))
