"""Join the files of overlapping chunks into one."""

from collections.abc import Sequence
from pathlib import Path

from csdtools.base.runtime import Runtime
from csdtools.io.vcf.chunks import ChunkWriter, open_chunks
from csdtools.io.vcf.joined import JoinedFile
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.chunks.joining import join


def ligate_files(paths: Sequence[Path], output: VcfOptions, runtime: Runtime) -> None:
    file = runtime.keep(open_vcf(output, runtime.workers.count))
    chunks, header, samples = open_chunks(paths)
    joined = JoinedFile(file, header, samples, not all(chunk.is_binary for chunk in chunks), runtime)
    writer = ChunkWriter(joined, runtime)
    runtime.summary.counts.update(chunks=len(paths), empty_chunks=len(paths) - len(chunks), samples=len(samples))
    for chunk, batches, swapped in join(chunks, runtime):
        writer.write(chunk, batches, swapped)
    joined.finish()
