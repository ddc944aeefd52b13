"""Open BAM or CRAM files as a study. Their reads are weighed at the panel's SNPs, so the panel is read first."""

from dataclasses import replace
from pathlib import Path

from csdtools.base.files import temporary_file
from csdtools.base.runtime import Runtime
from csdtools.data.panel import ReferencePanel
from csdtools.data.spans import WHOLE_CONTIG, Span
from csdtools.io.bam.lines import header_of
from csdtools.io.bam.source import AlignmentSource
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.text.samples import SampleChoice
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.qc.study import Study, read_study


class AlignmentInputs(Inputs):
    """The `source` is a VCF with the samples and contigs of the reads, and no records. Outputs take its header."""

    def __init__(self, files: StudyFiles, runtime: Runtime, keeping: bool = False) -> None:
        assert files.alignments
        self.reads = AlignmentSource(*files.alignments, files.samples, runtime)
        self.reads.keeping = keeping
        header = runtime.keep(temporary_file())
        header.write(header_of(self.reads.contig_lengths, self.reads.samples))
        header.seek(0)
        super().__init__(
            replace(files, target=Path(f"/dev/fd/{header.fileno()}"), samples=SampleChoice()), runtime, keeping
        )
        self.source.name = self.reads.name

    def read(self) -> Study:
        assert self._reference
        bases = self.reads.pile_up(self.load(self._reference), self.scope.spans, self._runtime.scratch())
        return replace(read_study(self.reads, self.scope, self._reference, self._runtime, self._keeping), bases=bases)

    def load(self, reference: ReferenceFile) -> ReferencePanel:
        """Load each contig that the regions touch. How far its flanks reach is known only from the panel's SNPs."""

        def wanted(panel_contig: str) -> list[Span]:
            return [WHOLE_CONTIG] if any(map(self.scope.spans, self.scope.names.spellings(panel_contig))) else []

        return reference.load(wanted, self._runtime)
