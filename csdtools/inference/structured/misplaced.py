"""Find a sample that was put in the wrong deme. It would pass for strong migration, and the model would fit it well."""

from itertools import permutations

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.inference.structured.sites import StructuredStudy

_FEWEST_DIFFERENCES = 1000  # Over a shorter region, both haplotypes of a sample may come from migrants by chance.
_FEWEST_SAMPLES = 3
_NEARER = 0.7  # A misplaced sample lies this share of the way from its own deme to another,
_BEYOND_CHANCE = 8  # and this many standard deviations from its own.
_MAD_TO_SD = 1.48


def require_right_demes(study: StructuredStudy, haplotypes: Int64, alleles: Int8) -> None:
    """`alleles` is [site, haplotype], for these `haplotypes` of the study."""
    names, demes, _ = study.membership
    samples, owners = np.unique(haplotypes // 2, return_inverse=True)
    labels = demes[samples]
    distances = _distances(alleles, owners, labels)
    for home, other in permutations(range(len(names)), 2):
        leanings = distances[:, home] - distances[:, other]
        at_home = leanings[labels == home]
        abroad = leanings[labels == other]
        if len(at_home) < _FEWEST_SAMPLES or len(abroad) < 2:
            continue
        gap = np.median(abroad) - np.median(at_home)
        deviations = np.concatenate([group - np.median(group) for group in (at_home, abroad)])
        spread = _MAD_TO_SD * np.quantile(np.abs(deviations), 0.5 + 1 / len(deviations))
        diversity = distances[labels == home, home].mean()
        least = max(_NEARER * gap, _BEYOND_CHANCE * max(spread, np.sqrt(diversity) / 2))
        if diversity >= _FEWEST_DIFFERENCES and gap > 0 and at_home.max() - np.median(at_home) > least:
            sample = study.linked.samples[samples[labels == home][at_home.argmax()]]
            raise InputError(
                f"{sample} is in deme {names[home]} but resembles the samples of {names[other]}, which would pass for "
                "migration; correct its deme, or leave it out"
            )


def _distances(alleles: Int8, owners: Int64, labels: Int8) -> Float64:
    """Return the differences between a haplotype of a sample and one of another sample, as [sample, deme]."""
    members = np.eye(len(labels), dtype=np.float32)[owners]
    ones, zeros = ((alleles == allele) @ members for allele in (1, 0))
    differing = ones.T @ zeros + zeros.T @ ones
    compared = (ones + zeros).T @ (ones + zeros)
    others = (1 - np.eye(len(labels))) * len(alleles) * differing / compared.clip(1)
    in_deme = np.eye(labels.max() + 1)[labels]
    return np.asarray(others @ in_deme / (in_deme.sum(axis=0) - in_deme).clip(1))
