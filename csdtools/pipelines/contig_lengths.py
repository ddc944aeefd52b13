"""The lengths that an output declares for its contigs."""

from csdtools.data.panel import PanelContig
from csdtools.io.vcf.reader import Header
from csdtools.qc.study import Study


def contig_lengths(study: Study, header: Header, with_panel_sites: bool) -> dict[str, int | None]:
    """Take the target's length, or else the panel's. A length that the records outrun would spoil the index."""
    in_panel = study.panel.contigs if study.panel else {}
    lengths = {}
    for name, in_target in study.target.contigs.items():
        contig = in_panel.get(name, PanelContig(None, []))
        last = max([in_target.positions[-1], *(chunk.last for chunk in contig.chunks if with_panel_sites)])
        declared = header.contig_length(name), contig.length
        lengths[name] = next((length for length in declared if length and length >= last), None)
    return lengths
