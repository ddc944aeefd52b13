"""ASMC (asmc-asmc on PyPI) on all pairs, given the true rates: python benchmarks/asmc_times.py TRUE.trees

The trees are of a constant population of 10,000 at 1 cM/Mb, as tmrca.py keeps them for the scenario `flat`.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tskit
from asmc.asmc import ASMC, DecodingParams
from asmc.preparedecoding import prepare_decoding
from tmrca import true_times

SIZE, PAIRS_AT_ONCE = 20_000, 64


def write_inputs(root, positions, alleles):
    count = alleles.shape[1]
    texts = {
        "demo": [f"0\t{SIZE}"],
        "disc": [f"{-SIZE * np.log1p(-share):.1f}" for share in [0, 0.001, 0.003, 0.01, *np.arange(1, 29) / 29]],
        "hap": [f"1 v{at} {at} A G " + " ".join(map(str, own)) for at, own in zip(positions, alleles, strict=True)],
        "map": [f"1\tv{at}\t{at / 1e6:.6f}\t{at}" for at in positions],
        "samples": ["ID_1 ID_2 missing", "0 0 0", *(f"S{i} S{i} 0" for i in range(count // 2))],
        "frq": ["CHR SNP A1 A2 MAF NCHROBS"]
        + [f"1 v{at} A G {min(own, 1 - own)} {count}" for at, own in zip(positions, alleles.mean(axis=1), strict=True)],
    }
    for ending, lines in texts.items():
        Path(f"{root}.{ending}").write_text("\n".join(lines) + "\n")
    files = (f"{root}.{ending}" for ending in ("demo", "disc", "frq"))
    settings = dict(zip(("demography", "discretization", "frequencies"), files, strict=True))
    prepare_decoding(**settings, samples=count, mutation_rate=1.25e-8).save_decoding_quantities(root)


def main():
    trees = tskit.load(sys.argv[1])
    alleles = trees.genotype_matrix()
    positions, alleles = (
        trees.sites_position[alleles.max(axis=1) == 1].astype(int) + 1,
        alleles[alleles.max(axis=1) == 1],
    )
    wanted, (first, second) = np.arange(10_000, positions[-1], 10_000), np.triu_indices(trees.num_samples, 1)
    nearest = np.interp(wanted, positions, np.arange(len(positions))).round().astype(int)
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(root := f"{folder}/in", positions, alleles)
        start, logs = time.process_time(), []
        files = root, f"{root}.decodingQuantities.gz"
        decoder = ASMC(DecodingParams(*files, decoding_mode_string="sequence", use_ancestral=True))
        decoder.set_store_per_pair_posterior(True)
        for part in np.array_split(np.arange(len(first)), len(first) // PAIRS_AT_ONCE + 1):
            decoder.decode_pairs(first[part].tolist(), second[part].tolist())
            for own in decoder.get_ref_of_results().per_pair_posteriors:
                chances = own[:, nearest]
                assert np.allclose(chances.sum(axis=0), 1, atol=0.01), chances.sum(axis=0)[:5]
                logs.append(np.log(decoder.get_expected_times()) @ chances)
        seconds = time.process_time() - start
    found, true = np.transpose(logs).ravel(), np.log(true_times(trees, wanted)[:, first, second]).ravel()
    errors = found - true
    print(f"r² {np.corrcoef(found, true)[0, 1] ** 2:.3f}, RMSE {np.sqrt(np.mean(errors**2)):.3f}, ", end="")
    print(f"bias {errors.mean():.2f}, {seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
