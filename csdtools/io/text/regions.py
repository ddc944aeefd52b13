"""Files of regions, as bcftools takes them."""

import re
from collections import defaultdict
from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.data.regions import Regions
from csdtools.data.spans import LAST_POSITION, WHOLE_CONTIG, Span
from csdtools.io.text.cells import Row, is_comment, read_rows
from csdtools.io.text.masks import as_position, read_bed

_HEADINGS = (
    ("chrom", "chr", "chromosome", "contig"),
    ("beg", "begin", "start", "from", "first", "pos", "position", "bp"),
    ("end", "stop", "to", "last", "posto"),
)


def read_regions(path: Path) -> Regions:
    """A file that is named as BED counts from 0. Any other has a chromosome and a position, or a first and a last."""
    spans = defaultdict[str, list[Span]](list)
    if ".bed" in (suffix.lower() for suffix in path.suffixes[-2:]):
        bed = read_bed(path)
        for contig in bed.names.names:
            edges = bed.on(contig, bed.names).edges.clip(max=LAST_POSITION + 1)
            spans[contig] = [Span(start, end - 1) for start, end in edges.reshape(-1, 2).tolist()]
        return Regions.of(str(path), spans)
    rows, columns = _table(read_rows(path, ()), (0, 1) if ".vcf" in path.suffixes else (0, 1, 2))
    for number, _, cells in rows:
        contig, first, last = [*(cells[column] if column < len(cells) else "" for column in columns), ""][:3]
        if len(cells) == 1:
            spans[contig].append(WHOLE_CONTIG)
            continue
        span = Span(as_position(first), as_position(last if last[:1].isdigit() else first))
        if not (contig and 0 <= span.first <= span.last <= LAST_POSITION):
            raise InputError(
                f"{path} line {number} is not a chromosome and a position, or a first and a last, in whole bases; "
                "correct or remove it"
            )
        spans[contig].append(span)
    if not spans:
        raise InputError(f"{path} lists no region; correct it")
    return Regions.of(str(path), spans)


def _table(rows: list[Row], columns: tuple[int, ...]) -> tuple[list[Row], tuple[int, ...]]:
    """Drop the titles and headings, which lie above the first position. Headings may name other `columns`."""
    first = next((place for place, row in enumerate(rows) if _has_position(row)), 0)
    for row in rows[:first]:
        words = [re.sub(r"[^a-z]", "", word.lower()) for word in row.words]
        named = [[words.index(name) for name in names if name in words] for names in _HEADINGS]
        if named[0] and named[1]:
            columns = tuple(places[0] for places in named if places)
    # A lone name is a whole chromosome, and a row that is like the first with a position is a spoilt one.
    kept = [row for row in rows[:first] if len(row.words) == 1 or row.words[0] == rows[first].words[0]]
    return [row for row in kept + rows[first:] if not is_comment(row.words[0], ())], columns


def _has_position(row: Row) -> bool:
    return not is_comment(row.words[0], ()) and any(as_position(word) >= 0 for word in row.words[1:])
