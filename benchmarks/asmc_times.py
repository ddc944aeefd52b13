"""Score ASMC (asmc-asmc on PyPI) on the coalescence times of all pairs, given the true rates.

The trees must come from a constant population of 10,000 that recombines at 1 cM/Mb. tmrca.py keeps such trees in the
cache for its scenario `flat`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import tskit
from tmrca import log_time_scores, true_times

HAPLOID_SIZE = 20_000
PAIRS_AT_ONCE = 64


def write_inputs(prefix, positions, alleles):
    from asmc.preparedecoding import prepare_decoding

    num_haplotypes = alleles.shape[1]
    quantiles = [0, 0.001, 0.003, 0.01, *np.arange(1, 29) / 29]
    frequency_lines = [
        f"1 v{position} A G {min(frequency, 1 - frequency)} {num_haplotypes}"
        for position, frequency in zip(positions, alleles.mean(axis=1), strict=True)
    ]
    lines_by_suffix = {
        "demo": [f"0\t{HAPLOID_SIZE}"],
        "disc": [f"{-HAPLOID_SIZE * np.log1p(-quantile):.1f}" for quantile in quantiles],
        "hap": [
            f"1 v{position} {position} A G " + " ".join(map(str, row))
            for position, row in zip(positions, alleles, strict=True)
        ],
        "map": [f"1\tv{position}\t{position / 1e6:.6f}\t{position}" for position in positions],
        "samples": ["ID_1 ID_2 missing", "0 0 0", *(f"S{i} S{i} 0" for i in range(num_haplotypes // 2))],
        "frq": ["CHR SNP A1 A2 MAF NCHROBS", *frequency_lines],
    }
    for suffix, lines in lines_by_suffix.items():
        Path(f"{prefix}.{suffix}").write_text("\n".join(lines) + "\n")
    quantities = prepare_decoding(
        demography=f"{prefix}.demo",
        discretization=f"{prefix}.disc",
        frequencies=f"{prefix}.frq",
        samples=num_haplotypes,
        mutation_rate=1.25e-8,
    )
    quantities.save_decoding_quantities(prefix)


def decode(prefix, first, second, sites):
    """Return the posterior mean log time as [site, pair], for the pairs of haplotypes `first` and `second`."""
    from asmc.asmc import ASMC, DecodingParams

    quantities = f"{prefix}.decodingQuantities.gz"
    decoder = ASMC(DecodingParams(prefix, quantities, decoding_mode_string="sequence", use_ancestral=True))
    decoder.set_store_per_pair_posterior(True)
    log_times = []
    for batch in np.array_split(np.arange(len(first)), len(first) // PAIRS_AT_ONCE + 1):
        decoder.decode_pairs(first[batch].tolist(), second[batch].tolist())
        for whole_posterior in decoder.get_ref_of_results().per_pair_posteriors:
            posterior = whole_posterior[:, sites]
            assert np.allclose(posterior.sum(axis=0), 1, atol=0.01), posterior.sum(axis=0)[:5]
            log_times.append(np.log(decoder.get_expected_times()) @ posterior)
    return np.transpose(log_times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", help="the true genealogy, as a tskit file")
    trees = tskit.load(parser.parse_args().trees)
    alleles = trees.genotype_matrix()
    is_biallelic = alleles.max(axis=1) == 1
    positions = trees.sites_position[is_biallelic].astype(int) + 1
    scored_positions = np.arange(10_000, positions[-1], 10_000)
    nearest_sites = np.interp(scored_positions, positions, np.arange(len(positions))).round().astype(int)
    first, second = np.triu_indices(trees.num_samples, 1)
    with tempfile.TemporaryDirectory() as folder:
        prefix = f"{folder}/in"
        write_inputs(prefix, positions, alleles[is_biallelic])
        start = time.process_time()
        log_times = decode(prefix, first, second, nearest_sites)
        seconds = time.process_time() - start
    truth = true_times(trees, scored_positions)[:, first, second]
    r_squared, rmse, bias = log_time_scores(log_times.ravel(), np.log(truth).ravel())
    print(f"r² {r_squared:.3f}, RMSE {rmse:.3f}, bias {bias:.2f}, {seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
