"""Open a reference of any kind as a panel."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from csdtools.base.runtime import Runtime
from csdtools.data.contigs import ContigNames
from csdtools.data.spans import Span
from csdtools.io.panel.file import PanelFile, is_panel
from csdtools.io.panel.packing import PanelPacker
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile


class ReferenceFile:
    """A .csdp, VCF or BCF reference. The last two are packed into a temporary panel, so all give the same results."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._source: PanelFile | VariantFile
        if is_panel(path):
            self._source = PanelFile(runtime.keep(path.open("rb")), str(path))
            self.contigs = ContigNames(self._source.contigs)
        else:
            self._source = VariantFile(path, SampleChoice())
            # Without an index, the contigs are known only once the file has been read.
            self.contigs = ContigNames(self._source.indexed_contigs() or ())

    def load(self, wanted: Callable[[str], list[Span]], runtime: Runtime) -> PanelFile:
        """A panel that has at least the `wanted` spans of each contig. A later call gives the same panel."""
        if isinstance(self._source, PanelFile):
            return self._source
        file = runtime.keep(tempfile.TemporaryFile())  # noqa: SIM115
        packer = PanelPacker(self._source, wanted)
        packer.write(file, runtime, f"reading {self._source.name}")
        self.contigs = ContigNames(packer.contigs_seen)
        self._source = PanelFile(file, self._source.name)
        return self._source
