"""Make a panel file, or open any reference as one."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..errors import InputError
from ..formats.contigs import ContigNames
from ..formats.outputs import open_output
from ..formats.panel import Panel, is_panel
from ..formats.panel_packing import PanelPacker
from ..formats.regions import Regions, Span
from ..formats.samples import SampleChoice
from ..formats.variants import VariantFile
from ..threads import Workers
from .monitor import Monitor, Summary


def make_panel(
    reference: Path, output: Path, regions: Regions, samples: SampleChoice, threads: int, monitor: Monitor
) -> Summary:
    if is_panel(reference):
        raise InputError(f"{reference} is already a panel; give the VCF or BCF file that it was made from")
    with open_output(output) as destination, Workers(threads) as workers:
        source = VariantFile(reference, samples)
        declared = ContigNames(source.header().lines("contig"))
        packer = PanelPacker(source, lambda contig: regions.on(contig, declared))
        packer.write(destination.file, workers, monitor.stage(f"packing {source.name}"))
        if not packer.counts["sites"]:
            raise regions.nothing_found(source.name, packer.contigs_seen)
    summary = Summary()
    summary.counts.update(packer.counts, samples=len(source.samples))
    return summary


class Reference:
    """A .csdp, VCF or BCF reference. The last two are packed into a temporary panel, so all give the same results."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._stack = stack
        self._source: Panel | VariantFile
        if is_panel(path):
            self._source = Panel(stack.enter_context(path.open("rb")), str(path))
            self.contigs = ContigNames(self._source.contigs)
        else:
            self._source = VariantFile(path, SampleChoice())
            self.contigs = ContigNames(self._source.indexed_contigs() or ())  # without an index, known once it is read

    def load(self, wanted: Callable[[str], list[Span]], workers: Workers, monitor: Monitor, summary: Summary) -> Panel:
        """A panel that has at least the `wanted` spans of each contig."""
        if isinstance(self._source, Panel):
            return self._source
        file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        packer = PanelPacker(self._source, wanted)
        packer.write(file, workers, monitor.stage(f"reading {self._source.name}"))
        self.contigs = ContigNames(packer.contigs_seen)
        del packer.counts["sites"]
        summary.counts.update(packer.counts)
        return Panel(file, self._source.name)
