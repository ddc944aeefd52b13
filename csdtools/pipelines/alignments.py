"""Open BAM or CRAM files as a study. Their reads are weighed at the panel's SNPs, so the panel is read first."""

from csdtools.base.runtime import Runtime
from csdtools.data.contigs import ContigNames
from csdtools.data.scope import Scope
from csdtools.data.spans import WHOLE_CONTIG, Span
from csdtools.io.bam.source import AlignmentSource
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.text.genetic_map import GeneticMap
from csdtools.io.text.sexes import read_sexes
from csdtools.io.vcf.reader import Header
from csdtools.pipelines.inputs import Alignments, StudyFiles
from csdtools.qc.study import Study, read_study


def read_alignments(alignments: Alignments, files: StudyFiles, runtime: Runtime) -> tuple[Study, Header]:
    """The `files` give all but the target. The header is what a VCF of the samples would have."""
    assert files.reference
    maps = GeneticMap(files.genetic_map, files.map_format) if files.genetic_map else None
    reference = ReferenceFile(files.reference, runtime)
    source = AlignmentSource(*alignments, files.samples, runtime.workers)
    sexes = read_sexes(files.sexes, source.samples, is_pedigree=False) if files.sexes else None
    scope = Scope(files.regions, maps, ContigNames(source.contigs.names), sexes)

    def wanted(panel_contig: str) -> list[Span]:
        return [WHOLE_CONTIG] if any(map(scope.spans, scope.names.spellings(panel_contig))) else []

    source.read_at(reference.load(wanted, runtime), scope.spans)
    return read_study(source, scope, reference, runtime), source.header()
