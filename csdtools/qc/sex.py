"""Find the males, and make them haploid where X has no partner, if the file writes them as diploids.

A male is told by the share of heterozygotes among his calls that have an ALT. It is about a half in females, whatever
the chip or the number of samples, and near zero in males. It is also near zero in inbred lines, so a sample whose sex
is not stated counts as male only if its other chromosomes, or else the other samples, are heterozygous.

A few reads make everyone look homozygous. So a shallow sample is judged by the linkage of the panel, in zygosity.py.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8
from csdtools.data.contigs import ContigNames, bare_name
from csdtools.data.haplotypes import ABSENT, ploidy_shown
from csdtools.data.panel import load_chunk
from csdtools.data.sites import Genotypes
from csdtools.data.spans import LAST_POSITION, WHOLE_CONTIG, Span
from csdtools.data.store import GenotypeStore
from csdtools.qc.overlap import MatchedPanel
from csdtools.qc.stray_ploidy import set_ploidy
from csdtools.qc.zygosity import DECISIVE, ZygosityTest

UNKNOWN, MALE, FEMALE = range(3)  # These are the codes of a PLINK .fam.

_FEWEST_CARRIED = 20  # It takes this many calls with an ALT to judge a sample.
_HOMOZYGOUS = 0.05  # These are shares of heterozygotes. Between them, a stated sex decides.
_HETEROZYGOUS = 0.25
_LONG_X = 10_000_000  # Over fewer bases, a lone homozygous sample may be a female with a run of homozygosity.
_MISCALLED = 0.02  # This share of a haploid's ALTs are written as heterozygotes.
_MOST_PER_SITE = 5  # One bad probe must not make a pseudoautosomal region.
_MOST_MALES_FOR_PAR = 32  # So many shallow males show where the pseudoautosomal regions end.
_LEAST_FOR_PAR = 8  # This and the last are log odds.


@dataclass(frozen=True)
class SexCheck:
    """The arrays have a value for each sample."""

    contig: str
    stated: Int8
    called: Int8  # This is what the calls alone show.
    heterozygosity: Float64  # This share of the calls on X that have an ALT are heterozygous.
    haploid: Span | None  # Males were made haploid here.


def mend_sex_chromosomes(
    store: GenotypeStore, names: ContigNames, stated: Int8 | None, panel: MatchedPanel | None, counts: Counter[str]
) -> SexCheck | None:
    """Return None if the target has no X."""
    x = _find_x(store, names, stated is not None and bool(stated.any()), panel)
    if x is None:
        return None
    stated = np.zeros(len(store.samples), np.int8) if stated is None else stated
    positions = store.contigs[x].positions
    middle = Span(int(positions[len(positions) // 4]), int(positions[-1 - len(positions) // 4]))  # It has no PAR.
    shares, is_haploid = _heterozygous_shares(store, [(x, middle)])
    in_panel = cache(lambda: _haploid_in_panel(panel, x) if panel else None)
    if panel and np.any(is_shallow := store.shallow & ~is_haploid):
        shares[is_shallow] = _shares_by_linkage(store, panel, x, in_panel() or middle, is_shallow)
    called = np.where(shares > _HETEROZYGOUS, FEMALE, UNKNOWN).astype(np.int8)
    called[is_haploid | _looks_male(store, x, shares, panel, in_panel)] = MALE
    males = (called == MALE) | ((stated == MALE) & (called != FEMALE))
    males &= is_haploid | (stated != FEMALE)
    span = None
    if np.any(males & ~is_haploid):
        span = in_panel() or _haploid_in_males(store, x, males, panel)
    is_named = bare_name(x) == "X" or (panel and panel.calls_x(x))
    if not is_named and (np.sum(males) <= np.sum(stated == MALE) / 2 or (span and span.first > span.last)):
        return None  # Most males are heterozygous here, so this number is that of an autosome.
    counts["samples_whose_calls_contradict_their_sex"] += int(np.sum(stated * called == MALE * FEMALE))
    if span:
        counts["males_made_haploid_on_x"] += int(np.sum(males & ~is_haploid))
        store.rewrite(x, partial(_make_haploid, males, span, counts))
        for y in set(names.spellings("Y")) & store.contigs.keys():
            store.rewrite(y, partial(_make_haploid, males, WHOLE_CONTIG, counts))
    return SexCheck(x, stated, called, np.where(store.shallow, np.nan, shares), span)


def _find_x(store: GenotypeStore, names: ContigNames, has_sexes: bool, panel: MatchedPanel | None) -> str | None:
    """Chromosome 23 may be X only if something in the files can show that it is."""
    numbers_autosomes = names.numbers_autosomes or bool(panel and ContigNames(panel.panel.contigs).numbers_autosomes)
    for name in store.contigs:
        can_tell = has_sexes or len(store.contigs) > 1 or bool(panel and panel.calls_x(name))
        if bare_name(name) == "X" or (bare_name(name) == "23" and can_tell and not numbers_autosomes):
            return name
    return None


def _heterozygous_shares(store: GenotypeStore, places: list[tuple[str, Span]]) -> tuple[Float64, Bool]:
    """The share is NaN for a sample that has too few diploid calls with an ALT. Also find the haploid samples."""
    heterozygous, carried, ploidy_votes = np.zeros((3, len(store.samples)), np.int64)
    for records in (batch for place in places for batch in store.batches(*place)):
        batch = records[np.flatnonzero(~records.failed())]
        shown = ploidy_shown(batch.calls)
        heterozygous += batch.heterozygotes().sum(axis=0)
        carried += np.sum((np.maximum(batch.calls[:, ::2], batch.calls[:, 1::2]) > 0) & (shown == 2), axis=0)
        ploidy_votes += np.sum(shown == 2, axis=0) - np.sum(shown == 1, axis=0)
    is_judged = (carried >= _FEWEST_CARRIED) & ~store.shallow
    return np.where(is_judged, heterozygous / carried.clip(1), np.nan), ploidy_votes < 0


def _shares_by_linkage(store: GenotypeStore, panel: MatchedPanel, contig: str, span: Span, chosen: Bool) -> Float64:
    """Give each chosen sample the share that is usual for one haplotype or for two, or NaN if its reads cannot tell."""
    log_odds = ZygosityTest(store, panel).of_samples([(contig, span)], np.flatnonzero(chosen)).log_odds
    return np.select([log_odds > DECISIVE, log_odds < -DECISIVE], [0.5, 0], np.nan)


def _looks_male(
    store: GenotypeStore, x: str, shares: Float64, panel: MatchedPanel | None, in_panel: Callable[[], Span | None]
) -> Bool:
    is_homozygous = shares < _HOMOZYGOUS
    is_long = np.ptp(store.contigs[x].positions) >= _LONG_X
    if not is_long and is_homozygous.mean() < 0.1:
        return np.zeros_like(is_homozygous)
    others = [name for name in store.contigs if name != x and not ContigNames([name]).find("Y")]
    largest = sorted(others, key=lambda name: len(store.contigs[name].positions))[-1:]
    elsewhere, _ = _heterozygous_shares(store, [(name, WHOLE_CONTIG) for name in largest])
    is_shallow = store.shallow & is_homozygous
    others_are_outbred = np.full(len(shares), np.mean(shares > _HETEROZYGOUS) >= 0.2)
    if panel and is_shallow.any():
        for name in largest:
            elsewhere[is_shallow] = _shares_by_linkage(store, panel, name, WHOLE_CONTIG, is_shallow)
        # Reads are often imputed a sample and a chromosome at a time. A panel with males is not of inbred lines.
        others_are_outbred |= is_shallow & bool(is_long and in_panel())
    is_outbred = np.where(np.isnan(elsewhere), others_are_outbred, elsewhere > _HETEROZYGOUS)
    return np.asarray(is_homozygous & is_outbred)


def _haploid_in_panel(matched: MatchedPanel, x: str) -> Span | None:
    """Where the panel's haploid calls reach an end of what was read of it, they are taken to go on."""
    flags = [
        (sites.positions, run.has_haploid) for sites, run in map(partial(load_chunk, matched.panel), matched.chunks(x))
    ]
    if not any(has_haploid.any() for _, has_haploid in flags):
        return None
    positions, has_haploid = map(np.concatenate, zip(*flags, strict=True))
    first, last = np.flatnonzero(has_haploid)[[0, -1]].tolist()
    return Span(
        int(positions[first]) if first else 0, int(positions[last]) if last + 1 < len(positions) else LAST_POSITION
    )


def _haploid_in_males(store: GenotypeStore, x: str, males: Bool, panel: MatchedPanel | None) -> Span:
    """A pseudoautosomal region runs from an end of X for as far as the males are heterozygous."""
    positions = store.contigs[x].positions
    log_odds = _log_odds_of_par(store, x, males & ~store.shallow)
    if panel and len(shallow := np.flatnonzero(males & store.shallow)[:_MOST_MALES_FOR_PAR]):
        places, odds = ZygosityTest(store, panel).along(x, shallow)
        records = np.searchsorted(positions, places).clip(max=len(positions) - 1)
        log_odds += np.bincount(records, odds, len(positions)).clip(-_MOST_PER_SITE, _MOST_PER_SITE)
    from_start = np.cumsum(log_odds)
    from_end = np.cumsum(log_odds[::-1])
    return Span(
        int(positions[from_start.argmax()]) + 1 if from_start.max() > _LEAST_FOR_PAR else 0,
        int(positions[-1 - from_end.argmax()]) - 1 if from_end.max() > _LEAST_FOR_PAR else LAST_POSITION,
    )


def _log_odds_of_par(store: GenotypeStore, x: str, males: Bool) -> Float64:
    """Say how much better the calls of these males fit two haplotypes than one, at each record."""
    parts = []
    for batch in store.batches(x, WHOLE_CONTIG):
        frequencies = (np.sum(batch.calls > 0, axis=1) + 0.5) / (np.sum(batch.calls >= 0, axis=1) + 1)
        if_diploid = (2 * (1 - frequencies) / (2 - frequencies)).clip(_MISCALLED, 1 - _MISCALLED)
        heterozygous = batch.heterozygotes()[:, males].sum(axis=1)
        first = batch.calls[:, ::2][:, males]
        second = batch.calls[:, 1::2][:, males]
        homozygous = np.sum((first > 0) & (first == second), axis=1)
        haploid = np.sum((first >= 0) & (second == ABSENT), axis=1)
        per_heterozygote = np.log(if_diploid / _MISCALLED)
        per_homozygote = np.log1p(-if_diploid) - np.log1p(-_MISCALLED)
        odds = heterozygous * per_heterozygote + homozygous * per_homozygote
        odds[batch.failed()] = 0
        parts.append(np.clip(odds - _MOST_PER_SITE * haploid, -_MOST_PER_SITE, _MOST_PER_SITE))
    return np.concatenate(parts)


def _make_haploid(males: Bool, span: Span, counts: Counter[str], batch: Genotypes) -> Genotypes:
    haploid = np.outer((batch.sites.positions >= span.first) & (batch.sites.positions <= span.last), males)
    counts["heterozygous_calls_of_males_set_missing"] += int(np.sum(haploid & batch.heterozygotes()))
    return batch.mended(set_ploidy(batch.calls, haploid, np.zeros_like(haploid)))
