"""Measure how close imputed dosages come to the truth, and how well R2 predicts that."""

import cyvcf2
import numpy as np

# Each bin ends at this minor allele frequency in the reference.
BINS = {"rare": 0.005, "low": 0.05, "common": np.inf}
R2_BAND_EDGES = [0.1, 0.3, 0.5, 0.7, 0.9]

# Beagle writes no contig lines, and htslib would warn about that.
cyvcf2.cyvcf2.set_htslib_log_level(1)


def site(record):
    return record.POS, record.REF, record.ALT[0]


def reference_counts(folder):
    """Map each site of a study's reference to its AC and AN."""
    records = cyvcf2.VCF(folder / "reference.bcf", samples=[])
    return {site(record): (record.INFO["AC"], record.INFO["AN"]) for record in records}


def site_sums(result, folder):
    """Summarise each untyped site of an imputed file in one row.

    The row has the position, the minor allele frequency, the claimed R2, and the sums over samples of 1, x, y, x², y²
    and xy. Here x is the true count of the minor allele, and y is its dosage.
    """
    typed = {site(record) for record in cyvcf2.VCF(folder / "array_phased.bcf", samples=[])}
    counts = reference_counts(folder)
    imputed = cyvcf2.VCF(result)
    rows = []
    for truth, estimate in zip(cyvcf2.VCF(folder / "truth.bcf", samples=imputed.samples), imputed, strict=True):
        assert site(truth) == site(estimate), f"{site(truth)} is missing from the result"
        if site(truth) in typed:
            continue
        x = truth.genotype.array()[:, :2].sum(axis=1).astype(float)
        y = estimate.format("DS")[:, 0].astype(float)
        count, total = counts[site(truth)]
        if 2 * count > total:
            x = 2 - x
            y = 2 - y
            count = total - count
        claimed = estimate.INFO.get("R2", estimate.INFO.get("DR2"))
        rows.append((truth.POS, count / total, claimed, x.size, x.sum(), y.sum(), x @ x, y @ y, x @ y))
    return np.array(rows)


def r_squared(sums):
    n, x, y, xx, yy, xy = sums.T
    with np.errstate(invalid="ignore", divide="ignore"):
        return (n * xy - x * y) ** 2 / ((n * xx - x * x) * (n * yy - y * y))


def accuracy(sites):
    """Return the r² pooled over the sites of each frequency bin, from the rows of `site_sums`."""
    bins = np.digitize(sites[:, 1], list(BINS.values()))
    return {f"r2_{name}": r_squared(sites[bins == i, 3:].sum(axis=0)) for i, name in enumerate(BINS)}


def calibration(sites):
    """For each band of claimed R2, yield the mean claim, the true r² and the number of sites.

    Before the sites are pooled, each is centred on its own mean and scaled by its variance, so that it counts equally
    whatever its frequency.
    """
    n, x, y, xx, yy, xy = sites[:, 3:].T
    centred = np.column_stack([n, 0 * x, 0 * y, xx - x * x / n, yy - y * y / n, xy - x * y / n])
    variance = y / n * (2 - y / n)
    weighted = centred / np.where(variance > 0, variance, np.inf)[:, None]
    bands = np.digitize(sites[:, 2], R2_BAND_EDGES)
    for band in np.unique(bands[variance > 0]):
        in_band = (bands == band) & (variance > 0)
        yield sites[in_band, 2].mean(), r_squared(weighted[in_band].sum(axis=0)), in_band.sum()
