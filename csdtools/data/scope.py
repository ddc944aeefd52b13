"""Which parts of the genome a job analyses, and their genetic maps."""

from dataclasses import dataclass, field

from csdtools.data.contigs import ContigNames
from csdtools.data.genetic_map import ONE_CM_PER_MB, ContigMap, GeneticMaps
from csdtools.data.regions import Regions
from csdtools.data.spans import Span


@dataclass(frozen=True)
class Scope:
    """Contigs go by the names that the target gives them. `names` grows as the target is read."""

    regions: Regions = field(default_factory=lambda: Regions(None))
    maps: GeneticMaps | None = None
    names: ContigNames = field(default_factory=ContigNames)

    def spans(self, contig: str) -> list[Span]:
        return self.regions.on(contig, self.names)

    def map_of(self, contig: str) -> ContigMap:
        return self.maps.for_contig(contig, self.names) if self.maps else ONE_CM_PER_MB
