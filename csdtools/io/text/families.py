"""Find samples by the names that PLINK gives them: a family, and an ID that need only be unique within it."""

from collections import defaultdict
from collections.abc import Iterable


class FamilyIndex:
    """In a VCF, PLINK names a sample FAMILY_ID, or ID, or ID_ID."""

    def __init__(self, places: dict[str, int], members: Iterable[tuple[str, str]]) -> None:
        """`members` are the family and the ID of each row of the table."""
        self._places = places
        self._families = defaultdict[str, set[str]](set)
        for family, name in members:
            self._families[name].add(family)
        self._joined = {f"{family}_{name}" for name, families in self._families.items() for family in families}
        self._has_families = any(families != {name} for name, families in self._families.items())

    def find(self, family: str | None, name: str) -> int | None:
        if family is None:
            return self._places.get(name)
        if (place := self._places.get(f"{family}_{name}")) is not None:
            return place
        if self._has_families and self._families.get(name, {family}) != {family}:
            return None  # This ID belongs to another family too, so it does not say who is meant.
        doubled = f"{name}_{name}"
        is_taken = self._has_families and doubled in self._joined
        return self._places.get(name, None if is_taken else self._places.get(doubled))
