"""Compare the target's sites with the panel's before any work, to refuse a job that cannot go well."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from csdtools.base.errors import InputError
from csdtools.data.panel import PanelChunk, PanelContig, ReferencePanel
from csdtools.data.sites import Sites
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.qc.matching import MatchOutcome, match_sites

LEAST_SHARED = 0.05  # This share of the target's sites or of the panel's, whichever are fewer, must match.
_LEAST_CLASHES = 10
_TELLING = 50  # A contig with this many sites is also judged by itself.
_CHUNKS_AT_ONCE = 8


@dataclass
class _Tally:
    fates: Counter[MatchOutcome] = field(default_factory=Counter)
    shared: int = 0
    panel_sites: int = 0

    def is_poor(self) -> bool:
        """Sites of another build still meet the panel's by chance, but then their alleles mostly clash."""
        scarce = self.shared <= LEAST_SHARED * min(self.fates.total(), self.panel_sites)
        return scarce or self.fates[MatchOutcome.OTHER_ALLELES] > max(self.shared, _LEAST_CLASHES)


class PanelOverlap:
    def __init__(self, target: GenotypeStore, panel: ReferencePanel) -> None:
        self._target = target
        self._panel = panel
        self._overall = _Tally()
        self._by_contig = defaultdict[str, _Tally](_Tally)

    @property
    def shows_flips(self) -> bool:
        return self._overall.fates[MatchOutcome.FLIPPED] > 0

    def add(self, contig: str, chunks: list[PanelChunk]) -> None:
        """Look at the target's sites from the first of these chunks to the last."""
        for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
            group = chunks[start : start + _CHUNKS_AT_ONCE]
            span = Span(chunks[start - 1].last + 1 if start else group[0].first, group[-1].last)
            sites = self._target.sites(contig, span)
            matches = match_sites(sites, Sites.join([self._panel.sites(chunk) for chunk in group if len(sites)]))
            linked = {link.target_site for link in matches.links}
            fates = Counter(matches.telling_fates(sites))
            for tally in self._overall, self._by_contig[contig]:
                tally.fates.update(fates)
                tally.shared += len(linked)
                tally.panel_sites += sum(chunk.sites for chunk in group)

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


@dataclass(frozen=True)
class MatchedPanel:
    """A panel that fits the target."""

    panel: ReferencePanel
    contigs: dict[str, PanelContig]  # These are the contigs that the target has too, by the target's names.
    shows_flips: bool

    def chunks(self, contig: str) -> list[PanelChunk]:
        return self.contigs[contig].chunks if contig in self.contigs else []
