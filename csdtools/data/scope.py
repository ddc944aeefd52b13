"""What a job knows beside its genotypes: which parts of the genome it analyses, their maps, and any sexes."""

from dataclasses import dataclass, field

from csdtools.data.arrays import Int8
from csdtools.data.contigs import ContigNames, is_unplaced
from csdtools.data.genetic_map import ONE_CM_PER_MB, ContigMap, GeneticMaps
from csdtools.data.regions import Regions
from csdtools.data.spans import Span


@dataclass(frozen=True)
class Scope:
    """Contigs go by the names that the target gives them. `names` grows as the target is read."""

    regions: Regions = field(default_factory=lambda: Regions(None))
    maps: GeneticMaps | None = None
    names: ContigNames = field(default_factory=ContigNames)
    sexes: Int8 | None = None  # These are the sexes that were stated for the samples, as in a PLINK .fam.

    def spans(self, contig: str) -> list[Span]:
        return self.regions.on(contig, self.names)

    def map_of(self, contig: str) -> ContigMap:
        return self.maps.for_contig(contig, self.names) if self.maps and not is_unplaced(contig) else ONE_CM_PER_MB
