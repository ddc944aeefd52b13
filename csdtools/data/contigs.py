"""Match the names that different files give to one chromosome."""

from collections.abc import Collection, Iterable

# Any of a row's names may stand for one chromosome. PLINK gives the pseudoautosomal regions of X their own name.
_SPELLINGS = ("X", "23", "XY", "25", "PAR1", "PAR2"), ("Y", "24"), ("MT", "26")
_PLINK_NUMBERS = "23", "24", "25", "26"  # PLINK and Eagle give these to the chromosomes of humans that have letters.


def bare_name(name: str) -> str:
    bare = name.upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


def is_unplaced(name: str) -> bool:
    """Say whether a contig is where PLINK, or a chip's maker, puts the markers that have no known place."""
    return bare_name(name) in ("0", "00", "UN", "UNKNOWN", "NA")


class ContigNames:
    """The contigs of one file."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: dict[str, None] = {}
        self._by_bare_name: dict[str, list[str]] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        if name not in self.names:
            self.names[name] = None
            self._by_bare_name.setdefault(bare_name(name), []).append(name)

    @property
    def numbers_autosomes(self) -> bool:
        """Whether 23 to 26 are autosomes here, as they are if the numbers go on, or if X has its own name beside 23."""
        return "27" in self._by_bare_name or self._by_bare_name.keys() >= {"23", "X"}

    def spellings(self, name: str, siblings: ContigNames | None = None) -> list[str]:
        """List our names for a chromosome of another file, whose contigs are `siblings`."""
        bare = bare_name(name)
        if bare in _PLINK_NUMBERS and bare in self._by_bare_name:
            return self._by_bare_name[bare]
        others = [other for row in _SPELLINGS if bare in row for other in row if other != bare]
        if self.numbers_autosomes or (siblings and siblings.numbers_autosomes):
            others = [other for other in others if other not in _PLINK_NUMBERS and bare not in _PLINK_NUMBERS]
        return [spelling for other in [bare, *others] for spelling in self._by_bare_name.get(other, [])]

    def find(self, name: str, siblings: ContigNames | None = None) -> str | None:
        return name if name in self.names else next(iter(self.spellings(name, siblings)), None)


def name_some(names: Collection[str]) -> str:
    """List a few of the names, for a message."""
    shown = ", ".join(list(names)[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown or "none"
