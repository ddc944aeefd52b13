"""Work out what the columns of a genetic map mean, from its header or else from its numbers."""

import re

import numpy as np

from csdtools.base.choices import MapFormat
from csdtools.data.arrays import Bool, Float64
from csdtools.io.text.numbers import as_number

type Roles = tuple[str, ...]  # Each column holds chr, bp, cm, start, end, rate (cM/Mb), per_bp, or nothing of use.
ROLES: dict[MapFormat, Roles] = {
    MapFormat.PLINK: ("chr", "", "cm", "bp"),
    MapFormat.SHAPEIT: ("bp", "chr", "cm"),
    MapFormat.HAPMAP: ("chr", "bp", "rate", "cm"),
    MapFormat.RELATE: ("bp", "rate", "cm"),
    MapFormat.MINIMAC: ("chr", "bp", "cm"),
    MapFormat.BEDGRAPH: ("chr", "start", "end", "rate"),
    MapFormat.PYRHO: ("start", "end", "per_bp"),
}
_HEADINGS = {  # These are tried in order, on a heading's letters alone.
    "rate": r".*cm(per)?mb",
    "cm": r"(.*(map|pos|position|dist|distance|genetic))?cm|geneticmap|g(en(etic)?)?pos(ition)?",
    "start": r"(chrom)?start|left|begin",
    "end": r"(chrom)?end|right|stop",
    "chr": r"chr|chrom|chromosome|contig",
    "bp": r"(p|phys|physical|bp)?(pos|position)(bp)?|bp",
}
_MAX_RATE_PER_BP = 1e-4  # This is 10,000 cM/Mb.


def roles_from_header(headings: list[str]) -> Roles | None:
    letters = [re.sub("[^a-z]", "", heading.lower()) for heading in headings]
    roles = tuple(next((role for role, form in _HEADINGS.items() if re.fullmatch(form, text)), "") for text in letters)
    named = [role for role in roles if role]
    complete = {"bp", "cm"} <= set(named) or {"start", "end", "rate"} <= set(named)
    return roles if complete and len(set(named)) == len(named) else None


def plausible_formats(columns: list[list[str]]) -> list[MapFormat]:
    """List the layouts that most rows fit. A few bad rows are allowed, so that they can be reported by line."""
    numbers = [np.array([as_number(cell) for cell in column]) for column in columns]
    return [
        layout
        for layout, roles in ROLES.items()
        if len(roles) == len(columns)
        and _fits(dict(zip(roles, columns, strict=True)), dict(zip(roles, numbers, strict=True)))
    ]


def _fits(texts: dict[str, list[str]], values: dict[str, Float64]) -> bool:
    def mostly(holds: Bool) -> bool:
        return len(holds) == 0 or bool(np.mean(holds) >= 0.7)

    if not all(mostly(column >= 0) for role, column in values.items() if role not in ("", "chr")):
        return False
    if not all(mostly(values[role] % 1 == 0) for role in ("bp", "start", "end") if role in values):
        return False
    place = values["bp" if "bp" in values else "start"]
    within = np.ones(len(place) - 1, bool)
    if "chr" in texts:
        names = np.array(texts["chr"])
        within = names[1:] == names[:-1]
        numbered = values["chr"][~np.isnan(values["chr"])]
        if not within.any() or np.mean(within) < 0.5 or np.any(numbered % 1 != 0):
            return False
    steps = np.diff(place)[within]
    if not len(steps) or np.mean(steps > 0) < 0.5:
        return False
    if "end" in values:
        tiled = mostly(values["end"] > place) and mostly((place[1:] >= values["end"][:-1] - 1)[within])
        # Small whole numbers in a column of cM would pass for starts; its intervals would then overlap.
        return tiled and ("per_bp" not in values or mostly(values["per_bp"] < _MAX_RATE_PER_BP))
    gains = np.diff(values["cm"])[within]
    if not mostly(gains >= 0) or np.nanmedian(gains) > 100 * _MAX_RATE_PER_BP * np.nanmedian(steps):
        return False
    if "rate" not in values:
        return True
    if not values["cm"].any():
        return len(np.unique(values["rate"])) > 1  # Some maps leave their cM to be worked out from their rates.
    # A column of rates, for the step before or the step after, must give the steps in cM, up to rounding.
    implied = [rates[within] * steps / 1e6 for rates in (values["rate"][:-1], values["rate"][1:])]
    return any(mostly(np.isclose(gains, expected, rtol=0.1, atol=2e-6)) for expected in implied)
