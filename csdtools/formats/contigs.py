"""Match the names that different files give to one chromosome."""

from collections.abc import Collection

_NUMBERED = {"23": "X", "24": "Y", "26": "MT"}  # PLINK's and Eagle's human codes


def _bare(name: str) -> str:
    bare = name.upper().removeprefix("CHR")
    return "MT" if bare == "M" else bare


def find_contig(name: str, candidates: Collection[str], siblings: Collection[str] = ()) -> str | None:
    """The candidate that is the same chromosome as `name`, which stands among `siblings` in its own file."""
    if name in candidates:
        return name
    bare = _bare(name)
    same = next((other for other in candidates if _bare(other) == bare), None)
    if same is not None:
        return same
    # Many species have both a 23 and an X; a file that names both is not using PLINK's codes.
    taken = {_bare(sibling) for sibling in siblings}
    for other in candidates:
        if _bare(other) not in taken and (_NUMBERED.get(bare) == _bare(other) or _NUMBERED.get(_bare(other)) == bare):
            return other
    return None


def name_some(names: Collection[str]) -> str:
    """A few of the names, for a message."""
    shown = ", ".join(list(names)[:5])
    return f"{shown} and {len(names) - 5} more" if len(names) > 5 else shown or "none"
