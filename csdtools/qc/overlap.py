"""Compare the target's sites with the panel's before any work: refuse a poor fit, and settle the strands."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.threads import Workers
from csdtools.data.arrays import Int64
from csdtools.data.contigs import bare_name
from csdtools.data.panel import PanelChunk, PanelContig, ReferencePanel
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.qc.chip_strands import ChipStrands
from csdtools.qc.chips import of_samples
from csdtools.qc.matching import Matches, MatchOutcome, match_sites
from csdtools.qc.spelling import is_reference_block
from csdtools.qc.strand import SharedSnps, StrandCalls, StrandEvidence, samples_to_judge

LEAST_SHARED = 0.05  # This share of the target's sites or of the panel's, whichever are fewer, must match.
_LEAST_CLASHES = 10
_TELLING = 50  # A contig with this many sites is also judged by itself.


@dataclass
class _Tally:
    fates: Counter[MatchOutcome] = field(default_factory=Counter)
    shared: int = 0
    panel_sites: int = 0
    has_blocks: bool = False  # A gVCF's reference blocks lie over the panel's sites, as they would on any build.

    def is_poor(self) -> bool:
        """Sites of another build still meet the panel's by chance, but then their alleles mostly clash."""
        if self.has_blocks and self.fates.total() <= _LEAST_CLASHES:
            return False
        scarce = self.shared <= LEAST_SHARED * min(self.fates.total(), self.panel_sites)
        return scarce or self.fates[MatchOutcome.OTHER_ALLELES] > max(self.shared, _LEAST_CLASHES)


class PanelOverlap:
    def __init__(
        self, target: GenotypeStore, panel: ReferencePanel, workers: Workers, chips: Sequence[Int64] = ()
    ) -> None:
        """The samples of each of the `chips` have their strands judged apart too."""
        self._target = target
        self._panel = panel
        self._workers = workers
        self._overall = _Tally()
        self._by_contig = defaultdict[str, _Tally](_Tally)
        self._groups = [np.arange(len(target.samples)), *chips]
        self._strands = [StrandEvidence(2 * len(panel.samples), workers) for _ in self._groups]
        judges = [samples[samples_to_judge(len(samples))] for samples in self._groups]
        self._judges = np.unique(np.concatenate(judges))
        self._columns = [np.searchsorted(self._judges, samples) for samples in judges]

    def add(self, contig: str, chunks: list[PanelChunk]) -> None:
        """Look at the target's sites from the first of these chunks to the last."""
        if not chunks:
            return
        starts_in_block = self._is_in_block(contig, chunks[0].first)
        for chunk, sites, matches, snps in self._workers.map(self._compare, self._beside(contig, chunks)):
            blocks = {site for site in matches.unmatched if is_reference_block(sites, site)}
            fates = Counter(fate for site, fate in enumerate(matches.fates) if site not in blocks)
            shared = len({link.target_site for link in matches.links} - blocks)
            for tally in self._overall, self._by_contig[contig]:
                tally.fates.update(fates)
                tally.shared += shared
                tally.panel_sites += chunk.sites
                tally.has_blocks |= starts_in_block or bool(blocks)
            if snps:
                for evidence, columns in zip(self._strands, self._columns, strict=True):
                    evidence.add(contig, snps._replace(target=snps.target.take(columns, axis=1)))

    def _is_in_block(self, contig: str, position: int) -> bool:
        positions = self._target.contigs[contig].positions
        earlier = int(np.searchsorted(positions, position))
        if not earlier:
            return False
        before = int(positions[earlier - 1])
        sites = self._target.sites(contig, Span(before, before))
        reaching = np.flatnonzero(before + sites.spans > position)
        return any(is_reference_block(sites, site) for site in reaching.tolist())

    def _beside(self, contig: str, chunks: list[PanelChunk]) -> Iterator[tuple[PanelChunk, Genotypes]]:
        """Give each chunk the target's records since the chunk before, with only the samples that judge strands."""
        batches = self._target.batches(contig, Span(chunks[0].first, chunks[-1].last))
        judged = (of_samples(batch, self._judges) for batch in batches)
        batch = next(judged, None)  # It may reach over many chunks, and is unpacked only once.
        for chunk in chunks:
            parts = []
            while batch and (taken := batch.sites.between(0, chunk.last).stop):
                parts.append(batch[:taken])
                batch = batch[taken:] if taken < len(batch.sites) else next(judged, None)
            yield chunk, Genotypes.join(parts, len(self._judges))

    def _compare(self, task: tuple[PanelChunk, Genotypes]) -> tuple[PanelChunk, Sites, Matches, SharedSnps | None]:
        chunk, target = task
        sites = self._panel.sites(chunk) if len(target.sites) else Sites.join([])
        matches = match_sites(target.sites, sites)
        fails = target.failed().tolist()
        links = [link for link in matches.links if not fails[link.target_site]]
        is_judged = links and not self._target.uses_likelihoods  # Reads are aligned to the panel's strand.
        snps = SharedSnps.gather(links, self._panel.haplotypes(chunk, sites), target) if is_judged else None
        return chunk, target.sites, matches, snps

    @property
    def is_poor(self) -> bool:
        return self._overall.is_poor()

    def check(self) -> None:
        judged = {f" on {name}": tally for name, tally in self._by_contig.items() if tally.fates.total() >= _TELLING}
        for where, tally in ({"": self._overall} | judged).items():
            if tally.is_poor():
                reasons = ", ".join(f"{count:,} {fate.replace('_', ' ')}" for fate, count in tally.fates.items())
                raise InputError(
                    f"{self._target.name} shares hardly any sites with {self._panel.name}{where}: of its "
                    f"{tally.fates.total():,} sites where the reference has any, {reasons or 'none matched'}; "
                    "check that both use the same genome build and cover the same region"
                )

    def strands(self) -> dict[str, StrandCalls]:
        return self._strands[0].calls(self._other_flips)

    def strands_by_chip(self) -> list[ChipStrands]:
        return [
            ChipStrands(samples, evidence.calls(self._other_flips), evidence.calls_against_flips())
            for samples, evidence in zip(self._groups[1:], self._strands[1:], strict=True)
        ]

    @property
    def _other_flips(self) -> float:
        return self._overall.fates[MatchOutcome.FLIPPED] / max(self._overall.shared, 1)


@dataclass(frozen=True)
class MatchedPanel:
    """A panel that fits the target."""

    panel: ReferencePanel
    contigs: dict[str, PanelContig]  # These are the contigs that the target has too, by the target's names.
    strands: dict[str, StrandCalls]
    names: dict[str, str]  # These are the panel's names for the contigs.

    def match(self, contig: str, target: Sites, panel: Sites) -> Matches:
        """Match sites with their strands settled. A link stays `strand_ambiguous` only if its strand is in doubt."""
        matches = match_sites(target, panel)
        if strands := self.strands.get(contig):
            flipped, doubtful = strands.judge(target)
        for number, link in enumerate(matches.links):
            if link.strand_ambiguous:
                read = link.on_other_strand() if strands and flipped[link.target_site] else link
                is_doubtful = bool(strands and doubtful[link.target_site])
                matches.links[number] = read._replace(strand_ambiguous=is_doubtful)
        return matches

    def calls_x(self, contig: str) -> bool:
        return bare_name(self.names.get(contig, "")) == "X"

    def chunks(self, contig: str) -> list[PanelChunk]:
        return self.contigs[contig].chunks if contig in self.contigs else []
