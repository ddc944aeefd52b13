"""Decide what each pass of phasing does.

Relatives confirm each other's mistakes, and more passes seldom undo that. Chains of passes that start from different
guesses make different mistakes, so their votes together are better than those of one long chain.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

_SHORT_CHAIN = 7
_LONG_CHAIN = 14
_BURN_IN = 0.35  # This part of a chain does not vote.
_EARLY_FULL_PASSES = 3
_MANY_SAMPLES = 1500


class Pass(NamedTuple):
    starts_chain: bool
    is_full: bool  # It looks at every link.
    is_voting: bool
    is_learning: bool


def schedule(passes: int, samples: int, haplotypes: int, has_rare_alleles: bool) -> Iterator[Pass]:
    """Plan for so many `samples` that are to be phased, among so many `haplotypes` that may be copied."""
    # Without rare alleles or a panel to point them out, the long matches in a large cohort come to light slowly.
    is_slow = samples > max(_MANY_SAMPLES, haplotypes / 4) and not has_rare_alleles
    chains = max(passes // (_LONG_CHAIN if is_slow else _SHORT_CHAIN), 1)
    full = list(accumulate(range(passes if is_slow else _EARLY_FULL_PASSES)))  # These are 0, 1, 3, 6, 10 and so on.
    for chain in range(chains):
        length = (passes + chain) // chains
        burn_in = round(length * _BURN_IN)
        for done in range(length):
            yield Pass(done == 0, done in full, done >= burn_in, chain == 0 and done <= burn_in)
