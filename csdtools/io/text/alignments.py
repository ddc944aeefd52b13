"""Read the varying sites of an aligned FASTA file."""

import zlib
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.haplotypes import MISSING
from csdtools.io.text.lines import read_text
from csdtools.io.text.samples import SampleChoice
from csdtools.qc.alignment import Alignment

_BASES = np.full(256, MISSING, np.int16)
_BASES[list(b"ACGTU")] = 0, 1, 2, 3, 3
_UNKNOWN = b"NRYSWKMBDHVX-?*"


def is_fasta(path: Path) -> bool:
    """Judge by the first line. A pipe cannot be read twice, and so is never taken for FASTA."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"\x1f\x8b"):
        start = zlib.decompressobj(31).decompress(start)
    return start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b">", b";")


def read_fasta(path: Path, choice: SampleChoice) -> Alignment:
    """A dot stands for the first sequence's base."""
    names: list[str] = []
    lines: list[list[bytes]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.lstrip().startswith(">"):
            names.append(line.strip()[1:].strip())
            lines.append([])
        elif not line.startswith(";") and (bases := "".join(line.split()).upper().encode()):
            if not lines or (odd := bases.translate(None, b"ACGTU." + _UNKNOWN)):
                what = f"has {odd.decode()[0]!r}, which is no base" if lines else "comes before any name"
                raise InputError(f"{path} line {number} {what}; give an alignment of DNA as FASTA")
            lines[-1].append(bases)
    sequences = [b"".join(parts) for parts in lines]
    words = [(name.split() or [""])[0] for name in names]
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
