"""Imputed batches of samples as files, and the one file that they are merged into."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from csdtools._core.vcf import merging
from csdtools.base.errors import InputError
from csdtools.data.sites import Genotypes
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.imputed import INFO_FIELDS
from csdtools.io.vcf.joined import JoinedFile, JoinedHeader
from csdtools.io.vcf.reader import VariantFile
from csdtools.io.vcf.writer import header_text

_RECOMPUTED = {name: INFO_FIELDS[name] for name in ("AF", "R2", "AC", "AN", "TYPED", "IMPUTED")}
_OF_THE_VARIANT = "END", "SVLEN", "SVTYPE", "PR"


class BatchFile:
    def __init__(self, path: Path) -> None:
        self.source = VariantFile(path, SampleChoice(), keeping=True, calls_from_hds=True)
        self.name = self.source.name
        self._batches = self.source.batches()
        self._first = next(self._batches, None)
        self.declared = list(self.source.header().definitions["contig"])

    def batches(self) -> Iterator[tuple[str, Genotypes]]:
        return chain([self._first] if self._first else [], self._batches)


def open_batches(paths: Sequence[Path]) -> tuple[list[BatchFile], JoinedHeader, list[str]]:
    """Return the batches, and the header and samples of the merged file."""
    batches = []
    header = JoinedHeader(_RECOMPUTED, _OF_THE_VARIANT)
    homes: dict[str, str] = {}
    for path in paths:
        batch = BatchFile(path)
        for sample in filter(homes.__contains__, batch.source.samples):
            raise InputError(
                f"sample {sample} is in both {homes[sample]} and {batch.name}; batches must hold different samples, "
                "and chunks of the same samples are joined by csd-ligate"
            )
        homes |= dict.fromkeys(batch.source.samples, batch.name)
        header.add(batch.source, batch.source.header())
        batches.append(batch)
    return batches, header, list(homes)


def prepare_merger(batches: Sequence[BatchFile], file: JoinedFile) -> Callable[[], merging.Merger]:
    """Text is parsed by the merged header's types, and by its own for the INFO that is left out."""
    sources = [batch.source for batch in batches]
    headers = [
        header_text(
            source.header_lines(numbered=True)
            if source.is_binary
            else [*file.header.lines(), *source.header().lines("INFO").values()],
            source.samples,
        )
        for source in sources
    ]
    is_binary = [source.is_binary for source in sources]
    return partial(merging.Merger, headers, is_binary, file.header_text(), file.is_binary)
