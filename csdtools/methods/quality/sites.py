"""Judge each site, and keep a digest of them all."""

import numpy as np

from csdtools.data.arrays import Bool, Float64, offsets
from csdtools.data.quality import (
    FAR_FREQUENCIES,
    FREQUENCY_STEPS,
    HIGH_MENDEL_RATE,
    LOW_SITE_CALL_RATE,
    Agreement,
    PanelComparison,
    SiteDigest,
    SiteQuality,
    SiteWarning,
)
from csdtools.methods.quality.comparing import FAILED_FILTER, PARALOG, REFERENCE_BLOCK
from csdtools.methods.quality.counting import CountedSites, share
from csdtools.qc.matching import MatchOutcome

BEYOND_CHANCE = 5  # This is in standard errors.
MOST_EXAMPLES = 200
_FEWEST_FAULTS = 3  # One or two missing calls or Mendel errors say little about a site, however few the samples.
_UNLISTED = "", MatchOutcome.MATCHED, REFERENCE_BLOCK, FAILED_FILTER, PARALOG  # The last two are listed as warnings.


def judge_sites(
    contig: str, counted: CountedSites, comparison: PanelComparison, samples: int, panel_size: int, has_pedigree: bool
) -> SiteQuality:
    """The contig should have calls for so many `samples`, and the panel has `panel_size` haplotypes."""
    calls = counted.calls
    starts = offsets(counted.sites.num_alleles)[:-1]
    call_rates = share(calls.called, samples)
    heterozygosities = share(calls.heterozygous, calls.diploid)
    expected = 1 - np.add.reduceat(counted.allele_frequencies() ** 2, starts)
    excess = share(heterozygosities, expected) - 1  # Under Hardy-Weinberg its variance is one over the samples.
    has_many_errors = calls.mendel_errors > HIGH_MENDEL_RATE * calls.mendel_tests
    warnings = {
        SiteWarning.LOW_CALL_RATE: (call_rates < LOW_SITE_CALL_RATE) & (samples - calls.called >= _FEWEST_FAULTS),
        SiteWarning.EXCESS_HETEROZYGOTES: (excess * np.sqrt(calls.diploid) > BEYOND_CHANCE) & (excess > 0.1),
        SiteWarning.FREQUENCY_DIFFERS: _differs(comparison, share(1, counted.copies()) + share(1, panel_size)),
        SiteWarning.MENDEL_ERRORS: has_many_errors & (calls.mendel_errors >= _FEWEST_FAULTS),
    }
    # A record that fails is set aside already, so its other faults need no attention.
    warnings = {warning: flags & ~counted.failed for warning, flags in warnings.items()}
    warnings[SiteWarning.FAILS_FILTER] = counted.failed & ~counted.in_paralog
    warnings[SiteWarning.IN_PARALOG] = counted.in_paralog
    return SiteQuality(
        contig,
        counted.sites,
        counted.filters,
        call_rates,
        heterozygosities,
        1 - counted.ref_frequencies(),
        calls.mendel_errors if has_pedigree else None,
        comparison,
        warnings,
    )


def _differs(comparison: PanelComparison, sampling_variances: Float64) -> Bool:
    """The `sampling_variances` of the differences are given as multiples of p(1 - p)."""
    distances = np.abs(comparison.frequencies - comparison.panel_frequencies)
    means = (comparison.frequencies + comparison.panel_frequencies) / 2
    is_beyond_chance = distances**2 > BEYOND_CHANCE**2 * means * (1 - means) * sampling_variances
    return np.asarray((distances > FAR_FREQUENCIES) & is_beyond_chance)


def add_to_digest(digest: SiteDigest, quality: SiteQuality) -> None:
    comparison = quality.comparison
    digest.total += len(quality.sites)
    digest.used += int(comparison.is_used.sum())
    digest.repaired += int(comparison.is_repaired.sum())
    digest.used_outcomes.update(comparison.outcomes[comparison.is_used].tolist())
    outcomes = {name: comparison.outcomes == name for name in sorted(set(comparison.outcomes.tolist())) if name}
    for counts, kinds in (digest.outcomes, outcomes), (digest.warnings, quality.warnings):
        for kind, flags in kinds.items():
            sites = np.flatnonzero(flags)
            if len(sites) and counts[kind] < MOST_EXAMPLES and kind not in _UNLISTED:
                digest.examples.setdefault(kind, []).append(quality[sites[: MOST_EXAMPLES - counts[kind]]])
            if len(sites):
                counts[kind] += len(sites)
    agreements = np.where(comparison.is_repaired, Agreement.REPAIRED, Agreement.AS_GIVEN)
    agreements[quality.warnings[SiteWarning.FREQUENCY_DIFFERS]] = Agreement.DIFFERS
    is_compared = np.isfinite(comparison.frequencies + comparison.panel_frequencies)
    for grid, frequencies in zip(digest.frequency_grid, [quality.frequencies, comparison.frequencies], strict=True):
        points = np.stack([comparison.panel_frequencies[is_compared], frequencies[is_compared]])
        columns, rows = np.rint(points.clip(0, 1) * FREQUENCY_STEPS).astype(np.int64)
        np.add.at(grid, (agreements[is_compared], columns, rows), 1)
