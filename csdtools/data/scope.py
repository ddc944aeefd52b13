"""What a job knows beside its genotypes: which parts of the genome it analyses, their maps, and any sexes."""

from dataclasses import dataclass, field

from csdtools.base.errors import InputError
from csdtools.data.arrays import Int8
from csdtools.data.contigs import ContigNames, bare_name, is_unplaced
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
        if not self.maps or is_unplaced(contig):
            return ONE_CM_PER_MB
        try:
            return self.maps.for_contig(contig, self.names)
        except InputError:
            if self._has_no_crossovers(contig):
                return ONE_CM_PER_MB
            raise

    def _has_no_crossovers(self, contig: str) -> bool:
        """Maps leave out Y and the mitochondria. PLINK's numbers are taken for them only in a file that has X."""
        is_named = not bare_name(contig).isdigit() or self.names.find("X") is not None
        return is_named and contig in self.names.spellings("Y") + self.names.spellings("MT")
