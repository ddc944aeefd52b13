"""The verdict that opens the page: what is wrong, and what to do about it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from csdtools.data.contigs import name_some
from csdtools.data.quality import (
    FAR_FREQUENCIES,
    FREQUENCY_STEPS,
    LOW_SAMPLE_CALL_RATE,
    LOW_SITE_CALL_RATE,
    SampleWarning,
    SiteDigest,
    SiteWarning,
    StudyQuality,
)

type Level = Literal["act", "check", "handled"]

_MANY_SITES = 0.01
_SHORT_STUDY = 50_000_000  # Over fewer bases, siblings can have the same genotypes.


class Finding(NamedTuple):
    level: Level
    section: str  # This is the part of the page that has the details.
    fact: str
    advice: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def findings(quality: StudyQuality) -> list[Finding]:
    """List the most pressing first."""
    every = [*_of_samples(quality), *_of_sites(quality), *_of_regions(quality), *_of_sequence(quality)]
    return sorted(every, key=lambda finding: ["act", "check", "handled"].index(finding.level))


def _of_sequence(quality: StudyQuality) -> Iterator[Finding]:
    facts = {
        "frequency_filter": "Variants with a frequency up to about {:.1%} seem to have been filtered out.",
        "false_singletons": "Singletons are in excess, as if each haplotype had {:.2g} miscalls per base.",
        "miscalls": "About {:.2%} of the alleles at variant sites are miscalled.",
    }
    for fault, level in quality.sequence.faults.items() if quality.sequence else []:
        yield Finding("handled", "sequence", facts[fault].format(level), "csd-rho and csd-migration allow for this.")
    for comparison in quality.sequence.comparisons if quality.sequence else []:
        if comparison.disagreement:
            fact = f"The study does not fit one population in its {comparison.name}: {comparison.disagreement}."
            yield Finding("check", "sequence", fact, "This matters for maps and histories, not for imputation.")


def _of_samples(quality: StudyQuality) -> Iterator[Finding]:
    is_short = quality.bases < _SHORT_STUDY
    texts = {
        SampleWarning.OTHER_SEX: Finding(
            "act",
            "sex",
            "Calls on X contradict the stated sex in {}.",
            "Look for a mix-up of samples, and then correct the sex or leave the sample out.",
        ),
        SampleWarning.MENDEL_ERRORS: Finding(
            "act",
            "mendel",
            "The stated parents do not fit {}.",
            "Correct the pedigree before you phase with it.",
        ),
        SampleWarning.DUPLICATE: Finding(
            "check" if is_short else "act",
            "duplicates",
            "The study has duplicates, with {} too many.",
            "Keep one of each group for association tests, unless they are twins."
            + " Over a stretch as short as this, siblings can match too." * is_short,
        ),
        SampleWarning.LOW_CALL_RATE: Finding(
            "check",
            "samples",
            f"The call rate is under {LOW_SAMPLE_CALL_RATE:.0%} in {{}}.",
            "Leave such samples out with --samples-file ^FILE, unless they were typed on another chip.",
        ),
        SampleWarning.HIGH_HETEROZYGOSITY: Finding(
            "check",
            "samples",
            "Heterozygosity is unusually high in {}.",
            "Unless ancestry explains it, suspect contaminated DNA, and leave such samples out.",
        ),
        SampleWarning.LOW_HETEROZYGOSITY: Finding(
            "check",
            "samples",
            "Heterozygosity is unusually low in {}.",
            "Unless inbreeding or ancestry explains it, suspect poor DNA, and leave such samples out.",
        ),
    }
    for warning, finding in texts.items():
        if count := int(quality.samples.warnings[warning].sum()):
            yield finding._replace(fact=finding.fact.format(counted(count, "sample")))


def _of_sites(quality: StudyQuality) -> Iterator[Finding]:
    digest = quality.sites
    texts = {
        SiteWarning.FREQUENCY_DIFFERS: (
            "The allele frequency is far from the panel's at {}.",
            "So many usually mean that the study and the panel differ in ancestry. Keep the sites, and use a closer "
            "panel if there is one."
            if _differs_in_ancestry(digest)
            else "Unless ancestry or selection explains it, the calls are wrong; remove such sites.",
        ),
        SiteWarning.LOW_CALL_RATE: (
            f"The call rate is under {LOW_SITE_CALL_RATE:.0%} at {{}}.",
            "Remove such sites, unless the study joins several chips.",
        ),
        SiteWarning.EXCESS_HETEROZYGOTES: (
            "There are far too many heterozygotes at {}.",
            "Unless the samples are hybrids, the calls mix two copies of a sequence; remove such sites.",
        ),
        SiteWarning.MENDEL_ERRORS: (
            "Several families have Mendel errors at {}.",
            "If the pedigree is right, remove such sites.",
        ),
    }
    for warning, (fact, advice) in texts.items():
        if count := digest.warnings[warning]:
            yield Finding("check", "warnings", fact.format(counted(count, "site")), advice)
    if failed := digest.warnings[SiteWarning.FAILS_FILTER]:
        fact = f"FILTER rejects {counted(failed, 'site')}."
        yield Finding("handled", "warnings", fact, "Such sites are no evidence, and count for no sample here.")
    if in_paralogs := digest.warnings[SiteWarning.IN_PARALOG]:
        fact = f"Collapsed paralogs, where nearly everyone is heterozygous, cover {counted(in_paralogs, 'site')}."
        yield Finding("handled", "warnings", fact, "Such sites are no evidence, and count for no sample here.")
    if digest.repaired:
        fact = f"Repairs made {counted(digest.repaired, 'site')} match the panel."
        yield Finding("handled", "sites", fact, "csd-impute makes these repairs itself, so leave the file as it is.")
    if unused := digest.total - digest.used - failed - in_paralogs - digest.outcomes["reference_block"]:
        fact = f"The panel has no sure match for {counted(unused, 'site')} of {digest.total:,}."
        if unused > digest.used:
            yield Finding("check", "sites", fact, "That is usual for sequences. For a chip, check the genome build.")
        else:
            yield Finding("handled", "sites", fact, "Such sites are no evidence, and need nothing from you.")


def _differs_in_ancestry(digest: SiteDigest) -> bool:
    """Drift moves many sites far, and even more of them half as far. Bad probes leave the other sites in place."""
    steps = np.arange(FREQUENCY_STEPS + 1)
    distances = np.abs(steps[:, None] - steps) / FREQUENCY_STEPS
    is_half_as_far = (distances > FAR_FREQUENCIES / 2) & (distances <= FAR_FREQUENCIES)
    far = digest.warnings[SiteWarning.FREQUENCY_DIFFERS]
    return bool(max(_MANY_SITES * digest.used, 10) < far < digest.frequency_grid[1][:, is_half_as_far].sum())


def _of_regions(quality: StudyQuality) -> Iterator[Finding]:
    covered = {region.contig for region in quality.regions if region.panel_sites != 0}
    if lacking := dict.fromkeys(region.contig for region in quality.regions if region.contig not in covered):
        fact = f"The panel has no sites on {counted(len(lacking), 'contig')} of the study: {name_some(lacking)}."
        yield Finding("check", "sites", fact, "Nothing is imputed there, unless you give a panel that has them.")
    if count := sum(region.has_too_few for region in quality.regions):
        fact = f"Too few sites are typed in {counted(count, 'region')}."
        yield Finding("check", "regions", fact, "Expect poor imputation there, and filter the result by R2.")
