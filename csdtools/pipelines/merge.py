"""Merge the files of imputed batches of samples into one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from csdtools._core.vcf.merging import Merger
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.io.vcf.batches import open_batches, prepare_merger
from csdtools.io.vcf.joined import JoinedFile
from csdtools.io.vcf.reader import as_bytes
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.chunks.batches import AlignedSites, align


def merge_files(paths: Sequence[Path], output: VcfOptions, runtime: Runtime) -> None:
    file = runtime.keep(open_vcf(output, runtime.workers.count))
    batches, header, samples = open_batches(paths)
    sources = [batch.source for batch in batches]
    joined = JoinedFile(file, header, samples, not all(source.is_binary for source in sources), runtime)
    counts = runtime.summary.counts
    counts.update(batches=len(batches), samples=len(samples))

    def encode(merger: Merger, sites: AlignedSites) -> bytes:
        try:
            return merger.encode(as_bytes(sites.contig), sites.originals, sites.chosen, sites.present)
        except LookupError as fault:
            site, lacking = fault.args
            raise InputError(
                f"{batches[lacking].name} lacks {sites.contig}:{sites.positions[site]}, which another batch imputed; "
                "impute every batch from the same panel over the same regions, and filter only after merging"
            ) from None
        except ValueError as fault:
            raise InputError(
                f"a record at {sites.contig}:{sites.positions[fault.args[0]]} has a value that does not fit its "
                "field's type, such as an integer above 2,147,483,647; remove that field with bcftools annotate -x"
            ) from None

    runtime.stage("merging the batches")
    for sites in joined.write(align(batches), partial(prepare_merger, batches, joined), encode, lambda: sources):
        counts["records"] += len(sites.positions)
        counts["records_that_some_batch_lacks"] += int(np.count_nonzero(~sites.present.all(axis=1)))
    joined.finish()
    if header.left_out:
        runtime.summary.facts["info_left_out"] = ", ".join(sorted(header.left_out))
