"""Files of regions, as bcftools takes them."""

from collections import defaultdict
from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.data.regions import Regions
from csdtools.data.spans import LAST_POSITION, Span
from csdtools.io.text.cells import is_comment, read_rows
from csdtools.io.text.masks import read_bed
from csdtools.io.text.numbers import as_number


def read_regions(path: Path) -> Regions:
    """A file that is named as BED counts from 0. Any other has a chromosome and a position, or a first and a last."""
    spans = defaultdict[str, list[Span]](list)
    if ".bed" in (suffix.lower() for suffix in path.suffixes[-2:]):
        bed = read_bed(path)
        for contig in bed.names.names:
            edges = bed.on(contig, bed.names).edges.clip(max=LAST_POSITION + 1)
            spans[contig] = [Span(start, end - 1) for start, end in edges.reshape(-1, 2).tolist()]
        return Regions.of(str(path), spans)
    rows = [row for row in read_rows(path, ()) if not is_comment(row.words[0], ())]
    for number, _, (contig, *cells) in rows:
        first, *rest = [as_number(cell) for cell in cells[:2]] or [0]
        last = rest[0] if rest and rest[0] >= 0 and ".vcf" not in path.suffixes else first if cells else LAST_POSITION
        if 0 <= first <= last <= LAST_POSITION and first % 1 == last % 1 == 0:
            spans[contig].append(Span(int(first), int(last)))
        elif number != rows[0].line or any(map(str.isdigit, cells)) or len(rows) == 1:  # The first may be a heading.
            raise InputError(
                f"{path} line {number} is not a chromosome and a position, or a first and a last, in whole bases; "
                "correct or remove it"
            )
    if not spans:
        raise InputError(f"{path} lists no region; correct it")
    return Regions.of(str(path), spans)
