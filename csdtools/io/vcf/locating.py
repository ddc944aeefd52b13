"""Find a file's index, and recognise the files of other programs that are given in place of a VCF."""

import shlex
from pathlib import Path

_PLINK = b"\x6c\x1b"
_BREF3 = (2055763188).to_bytes(4)
_ZSTD = b"\x28\xb5\x2f\xfd"


def find_index(path: Path) -> Path | None:
    """Find an index that is no older than the file, beside its name or beside the file that a link leads to."""
    indexes = (Path(f"{place}{suffix}") for place in (path.absolute(), path.resolve()) for suffix in (".csi", ".tbi"))
    return next((index for index in indexes if index.is_file() and index.stat().st_mtime >= path.stat().st_mtime), None)


def conversion_advice(path: Path) -> str | None:
    """Say what a file is and how to make a VCF of it, if its format is one that we know."""
    with path.open("rb") as file:
        start = file.read(32)
    name = shlex.quote(str(path))
    prefix = shlex.quote(str(path.with_suffix("")))
    export = "--export vcf bgz id-paste=iid --out converted"
    if start.startswith((_PLINK + b"\0", _PLINK + b"\1")) or path.suffix in {".bim", ".fam"}:
        return f"is part of a PLINK 1 fileset; convert it with plink2 --bfile {prefix} {export}"
    if start.startswith(_PLINK) or path.suffix in {".pgen", ".pvar", ".psam"}:
        return f"is part of a PLINK 2 fileset; convert it with plink2 --pfile {prefix} {export}"
    if start.startswith(_BREF3) or path.suffix == ".bref3":
        return f"is a bref3 file of Beagle; convert it with java -jar unbref3.jar {name} > converted.vcf"
    if start.startswith(b"##fileformat=M3VCF") or ".m3vcf" in path.suffixes:
        return f"is an M3VCF file of Minimac; convert it with m3vcftools convert {name} -o converted.vcf.gz"
    if path.suffix == ".msav":
        return (
            f"is an msav file of Minimac4, which sav export {name} converts only to blocks without genotypes; "
            "give the VCF that it was made from, or convert its M3VCF file with m3vcftools convert"
        )
    if path.suffix == ".sav":
        return f"is a SAV file; convert it with sav export {name} > converted.vcf"
    if start.startswith(_ZSTD):
        return f"is compressed with zstd; unpack it with zstd -d {name}, or with sav export if it is a SAV file"
    return None
