"""Make a panel file from a VCF or BCF reference."""

from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import ContigNames
from csdtools.data.regions import Regions
from csdtools.io.outputs import open_output
from csdtools.io.panel.file import is_panel
from csdtools.io.panel.packing import PanelPacker
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile


def make_panel(reference: Path, output: Path, regions: Regions, samples: SampleChoice, runtime: Runtime) -> None:
    if is_panel(reference):
        raise InputError(f"{reference} is already a panel; give the VCF or BCF file that it was made from")
    with open_output(output) as destination:
        source = VariantFile(reference, samples)
        declared = ContigNames(source.header().lines("contig"))
        packer = PanelPacker(source, lambda contig: regions.on(contig, declared))
        sites = packer.write(destination.file, runtime, f"packing {source.name}")
        if not sites:
            raise regions.nothing_found(source.name, packer.contigs_seen)
    runtime.summary.counts.update(sites=sites, samples=len(source.samples))
