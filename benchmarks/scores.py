"""How close imputed dosages come to the truth, and how well R2 foretells it."""

import cyvcf2
import numpy as np

BINS = {"rare": 0.005, "low": 0.05, "common": np.inf}  # upper ends of minor allele frequency in the reference

cyvcf2.cyvcf2.set_htslib_log_level(1)  # Beagle writes no contig lines


def site(record):
    return record.POS, record.REF, record.ALT[0]


def site_sums(result, folder):
    """Per untyped site: position, minor allele frequency, claimed R2, and the sums of 1, x, y, x², y² and xy,
    where x is the true count of the minor allele and y its dosage."""
    typed = {site(record) for record in cyvcf2.VCF(folder / "array_phased.bcf", samples=[])}
    counts = {site(r): (r.INFO["AC"], r.INFO["AN"]) for r in cyvcf2.VCF(folder / "reference.bcf", samples=[])}
    imputed = cyvcf2.VCF(result)
    rows = []
    for true, guess in zip(cyvcf2.VCF(folder / "truth.bcf", samples=imputed.samples), imputed, strict=True):
        assert site(true) == site(guess), f"{site(true)} is missing from the result"
        if site(true) not in typed:
            x, y = true.genotype.array()[:, :2].sum(axis=1).astype(float), guess.format("DS")[:, 0].astype(float)
            count, total = counts[site(true)]
            if 2 * count > total:
                x, y, count = 2 - x, 2 - y, total - count
            claimed = guess.INFO.get("R2", guess.INFO.get("DR2"))
            rows.append((true.POS, count / total, claimed, x.size, x.sum(), y.sum(), x @ x, y @ y, x @ y))
    return np.array(rows)


def r_squared(sums):
    n, x, y, xx, yy, xy = sums.T
    with np.errstate(invalid="ignore", divide="ignore"):
        return (n * xy - x * y) ** 2 / ((n * xx - x * x) * (n * yy - y * y))


def accuracy(sites):
    """Aggregate r² in each bin of frequency."""
    bins = np.digitize(sites[:, 1], list(BINS.values()))
    return {f"r2_{name}": r_squared(sites[bins == i, 3:].sum(axis=0)) for i, name in enumerate(BINS)}


def calibration(sites):
    """For bands of claimed R2: its mean, the r² of those sites' dosages pooled about their own means, and the sites."""
    n, x, y, xx, yy, xy = sites[:, 3:].T
    centred = np.column_stack([n, 0 * x, 0 * y, xx - x * x / n, yy - y * y / n, xy - x * y / n])
    bands = np.digitize(sites[:, 2], [0.1, 0.3, 0.5, 0.7, 0.9])
    # Each site counts alike, whatever its frequency.
    variance = y / n * (2 - y / n)
    weighted = centred / np.where(variance > 0, variance, np.inf)[:, None]
    return [
        (sites[band, 2].mean(), r_squared(weighted[band].sum(axis=0)), band.sum())
        for i in range(6)
        if (band := (bands == i) & (variance > 0)).any()
    ]
