"""The varying sites of one locus, from an aligned FASTA or from genotypes."""

import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csdtools.base.choices import MOST_SEQUENCES
from csdtools.base.errors import InputError
from csdtools.data.arrays import Int16, Int64
from csdtools.data.contigs import ContigNames
from csdtools.data.haplotypes import MISSING
from csdtools.data.regions import Regions
from csdtools.io.text.lines import read_text
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.ancestral import AncestralAlleles
from csdtools.io.vcf.reader import VariantFile

_BASES = np.full(256, MISSING, np.int16)
_BASES[list(b"ACGTU")] = 0, 1, 2, 3, 3
_UNKNOWN = b"NRYSWKMBDHVX-?*"
_MOST_CALLS = 2**27


class Alignment(NamedTuple):
    source: str
    contig: str | None
    names: list[str]
    positions: Int64
    alleles: Int16  # [site, sequence]
    ancestral: Int16 | None = None  # for INFO/AA: 0 for REF, and 1 for an ALT


def is_fasta(path: Path) -> bool:
    """By its first line, if it is a file that can be read twice."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"\x1f\x8b"):
        start = zlib.decompressobj(31).decompress(start)
    return start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b">", b";")


def read_fasta(path: Path, choice: SampleChoice) -> Alignment:
    """A dot stands for the first sequence's base."""
    names, lines = list[str](), list[list[bytes]]()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.lstrip().startswith(">"):
            names.append(line.strip()[1:].strip())
            lines.append([])
        elif not line.startswith(";") and (bases := "".join(line.split()).upper().encode()):
            if not lines or (odd := bases.translate(None, b"ACGTU." + _UNKNOWN)):
                what = f"has {odd.decode()[0]!r}, which is no base" if lines else "comes before any name"
                raise InputError(f"{path} line {number} {what}; give an alignment of DNA as FASTA")
            lines[-1].append(bases)
    sequences, words = [b"".join(own) for own in lines], [(name.split() or [""])[0] for name in names]
    names = words if len(set(words)) == len(words) else names
    if not sequences or not sequences[0]:
        raise InputError(f"{path} starts with no sequence; give an alignment of DNA as FASTA")
    for name, sequence in zip(names, sequences, strict=True):
        if len(sequence) != len(sequences[0]):
            raise InputError(
                f"{path} is not aligned: {name} has {len(sequence):,} bases and {names[0]} {len(sequences[0]):,}; "
                "align it first, as with MAFFT"
            )
    letters = np.frombuffer(b"".join(sequences), np.uint8).reshape(len(names), -1)
    chosen = choice.among(names, str(path))
    alleles = _BASES[np.where(letters == ord("."), letters[0], letters)[chosen].T]
    sites = np.flatnonzero(np.ptp(alleles, axis=1))
    return Alignment(str(path), None, [names[i] for i in chosen], sites + 1, alleles[sites])


def read_genotypes(
    path: Path, choice: SampleChoice, regions: Regions, with_ancestral: bool, counts: Counter[str]
) -> Alignment:
    """Where nobody is heterozygous, as when mitochondria are called as diploid, each sample is one sequence."""
    file = VariantFile(path, choice)
    source, contigs = AncestralAlleles(file) if with_ancestral else file, ContigNames(file.header().lines("contig"))
    if len(file.samples) > MOST_SEQUENCES:
        raise InputError(f"{file.name} has over {MOST_SEQUENCES:,} samples; choose some with --samples-file")
    used, met, positions, calls, total = list[str](), list[str](), [], [], 0
    for contig, batch in source.batches():
        contigs.add(contig)
        met.append(contig)
        for part in (batch[batch.sites.between(*span)] for span in regions.on(contig, contigs)):
            if not len(part.sites):
                continue
            used += [contig] * (contig not in used)
            kept = part.calls.max(axis=1) > 0
            if len(used) > 1 or (total := total + part.calls[kept].size) > _MOST_CALLS:
                raise InputError(f"{file.name} has more than one short locus; choose one with --regions")
            for site, sample in np.argwhere(part.unphased_heterozygotes())[:1].tolist():
                raise InputError(
                    f"{file.name}: {file.samples[sample]} has an unphased heterozygote at "
                    f"{contig}:{part.sites.positions[site]}; phase it, or if it is heteroplasmy set it to missing"
                )
            positions.append(part.sites.positions[kept])
            calls.append(part.calls[kept])
    if met and not used:
        raise regions.nothing_found(file.name, list(dict.fromkeys(met)))
    where, alleles = (
        np.concatenate([np.empty(0, np.int64), *positions]),
        np.vstack(calls or [np.empty((0, 2 * len(file.samples)), np.int16)]),
    )
    first, second = alleles[:, ::2], alleles[:, 1::2]
    is_diploid = np.any(second >= 0, axis=0) & np.any((first != second) & (first >= 0) & (second >= 0))
    counts["homozygous_samples_taken_as_haploid"] = int(np.sum(np.any(second >= 0, axis=0) & ~is_diploid))
    first[:, ~is_diploid] = np.maximum(first, second)[:, ~is_diploid]
    names = [
        f"{name}.{hap}" if both else name
        for name, both in zip(file.samples, is_diploid, strict=True)
        for hap in (1, 2)[: 1 + int(both)]
    ]
    alleles = alleles[:, np.column_stack([np.ones_like(is_diploid), is_diploid]).ravel()].clip(MISSING)
    where, alleles = _joined(where, alleles)
    ancestral = (
        source.at(used[0], where).astype(np.int16) if isinstance(source, AncestralAlleles) and source.count() else None
    )
    return Alignment(file.name, used[0] if used else None, names, where, alleles, ancestral)


def _joined(positions: Int64, alleles: Int16) -> tuple[Int64, Int16]:
    """Records that share a position are one site. A later one's ALT is a new allele, unless it repeats an earlier."""
    places, firsts, owners = np.unique(positions, return_index=True, return_inverse=True)
    joined = alleles[firsts]
    for record in np.setdiff1d(np.arange(len(positions)), firsts).tolist():
        site, more = joined[owners[record]], alleles[record]
        site[:] = np.where(
            (more > 0) & (site <= 0), more + max(site.max(), 0), np.where(site == 0, more.clip(None, 0), site)
        )
    return places, joined
