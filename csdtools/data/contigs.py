"""Match the names that different files give to one chromosome."""

from collections.abc import Collection, Iterable

_ALIASES = {"23": "X", "24": "Y", "26": "MT", "X": "23", "Y": "24", "MT": "26"}  # PLINK and Eagle use these.


def _bare(name: str) -> str:
    bare = name.upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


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
            self._by_bare_name.setdefault(_bare(name), []).append(name)

    def spellings(self, name: str, siblings: ContigNames | None = None) -> list[str]:
        """List our names for a chromosome of another file, whose contigs are `siblings`."""
        bare = _bare(name)
        other = _ALIASES.get(bare)
        # Many species have both a 23 and an X; a file that names both is not using PLINK's codes.
        if bare in self._by_bare_name or other is None or (siblings and other in siblings._by_bare_name):
            return self._by_bare_name.get(bare, [])
        return self._by_bare_name.get(other, [])

    def find(self, name: str, siblings: ContigNames | None = None) -> str | None:
        return name if name in self.names else next(iter(self.spellings(name, siblings)), None)


def name_some(names: Collection[str]) -> str:
    """List a few of the names, for a message."""
    shown = ", ".join(list(names)[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown or "none"
