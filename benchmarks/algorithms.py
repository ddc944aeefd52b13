"""Time the forward algorithms on one thread: python benchmarks/algorithms.py table|peers|costs|donors.

table   Table 4.2 of the thesis, with the time to choose and build each partition.
peers   Li-Stephens against lshmm and tskit, on the same 5,000 haplotypes.
costs   The constants of the cost model in csdtools/model/partition.py.
donors  Whether a partition would speed up the HMMs of phasing and imputation.
"""

import os
import sys
import time
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from coalescent import polymorphic, trees

from csdtools._core.hmm import forward, haploid
from csdtools._core.pbwt.donors import DonorChooser, MatchIndex
from csdtools.api import Loci, Model, Panel
from csdtools.data.arrays import pack_words
from csdtools.inference.csd.terms import Partitioner, ScaledRates
from csdtools.model.chain import Chain, emissions
from csdtools.model.partition import END, FIRST, INNER, INNER_END, SIZE, Costs, Partition, best_limits
from csdtools.model.times import TimeGrid

LOCI = 200_000
THETA = 0.005
RHO = 0.001
THESIS = {  # seconds per 100,000 loci, at 100, 2,000 and 5,000 haplotypes
    (2, "trivial"): (45, 870, 2153),
    (4, "trivial"): (3.5, 21, 54),
    (5, "trivial"): (0.63, 18, 49),
    (3, "C*"): (3.8, 7.8, 10.3),
    (4, "C*"): (3.0, 3.5, 3.9),
    (5, "C*"): (0.14, 0.68, 1.17),
    (5, "nested"): None,
}


def timed(call, *arguments):
    """The median seconds of the calls that fit in a second, and the result."""
    times = []
    while sum(times) < 1 and len(times) < 200:
        start = time.perf_counter()
        result = call(*arguments)
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def sample(size, seed=1):
    """A haplotype, a panel of this size, and their sites, which reach both ends."""
    haplotypes, positions = polymorphic(trees(size + 1, LOCI, THETA, RHO, seed))
    every = np.union1d(positions, [0, LOCI - 1])
    whole = np.zeros((len(every), size + 1), np.int8)
    whole[np.searchsorted(every, positions)] = haplotypes
    return whole[:, 0].copy(), whole[:, 1:].copy(), every


def table():
    print(
        "haplotypes", "algorithm", "partition", "limits", "ms", "times", "thesis ms", "choice ms", "build ms", sep="\t"
    )
    per_100k = 1e3 * 100_000 / LOCI
    for column, size in enumerate((100, 2000, 5000)):
        query, donors, positions = sample(size)
        loci = Loci(positions, sequence=True)
        slowest = None
        for (algorithm, kind), thesis in THESIS.items():
            choice, limits = (0, ()) if kind == "trivial" else timed(best_limits, donors, 16, kind == "nested")
            build, panel = timed(Panel, donors, loci, Model(algorithm=algorithm, limits=limits))
            seconds, value = timed(panel.conditional, query, THETA, RHO)
            slowest = slowest or (seconds, value)
            expected = slowest[1]
            assert abs(value - expected) < 1e-8
            figures = f"{seconds * per_100k:.2f}", f"{slowest[0] / seconds:.0f}", thesis and thesis[column] * 1000
            print(
                size, algorithm, kind, limits, *figures, f"{choice * per_100k:.0f}", f"{build * per_100k:.0f}", sep="\t"
            )


def peers():
    import _tskit
    import lshmm

    warnings.filterwarnings("ignore", "A scalar mutation")
    size = 5000
    theta = 1.0
    simulated = trees(size + 1, LOCI, THETA, RHO, 1)
    panel_trees = simulated.simplify(np.arange(1, size + 1), filter_sites=False)
    haplotypes = simulated.genotype_matrix(alleles=("0", "1")).astype(np.int8)
    varies = np.ptp(haplotypes[:, 1:], axis=1) > 0
    panel_trees = panel_trees.delete_sites(np.flatnonzero(~varies))
    haplotypes = haplotypes[varies]
    query = haplotypes[:, 0].copy()
    donors = haplotypes[:, 1:].copy()
    positions = panel_trees.sites_position.astype(int)
    switches = -np.expm1(-RHO * np.diff(positions, prepend=positions[0]) / size)
    changes = np.full(len(positions), theta / (size + theta))

    def by_lshmm():
        return lshmm.forwards(donors, query[None], 1, switches, prob_mutation=changes[0], scale_mutation_rate=False)[2]

    def by_lshmm_kernel():
        emitted = np.column_stack([changes, 1 - changes])
        given = size, len(query), donors, query[None], emitted, switches
        return lshmm.fb_haploid.forwards_ls_hap(*given)[2]

    def by_tskit(precision):
        model = _tskit.LsHmm(panel_trees._ll_tree_sequence, switches, changes, precision=precision)
        matrix = _tskit.CompressedMatrix(panel_trees._ll_tree_sequence)
        model.forward_matrix(query.astype(np.int32), matrix)
        return np.log10(matrix.normalisation_factor).sum()

    loci = Loci(positions, sequence=False)
    build, panel = timed(Panel, donors, loci, Model("ls"))
    print(f"{len(positions)} sites; choosing and building our partition takes {build * 1e3:.0f} ms")
    ours, value = timed(panel.conditional, query, theta, RHO)
    print(f"csdtools\t{ours * 1e3:.2f} ms\t1\t{value:.6f}")
    tools = {"lshmm": (by_lshmm,), "lshmm's kernel alone": (by_lshmm_kernel,)}
    tools |= {f"tskit, to {precision} decimals": (by_tskit, precision) for precision in (23, 12, 8)}
    for name, call in tools.items():
        call[0](*call[1:])  # numba compiles
        seconds, value = timed(*call)
        print(f"{name}\t{seconds * 1e3:.1f} ms\t{seconds / ours:.0f}\t{value * np.log(10):.6f}")


def kernel_run(query, donors, loci, intervals, limits):
    """Seconds in the kernel alone, and the partition."""
    csd = Model(intervals=intervals).csd
    size = donors.shape[1]
    window = Partitioner(loci.layout, intervals, limits).block(loci.positions, donors, query[:, None])
    tables = csd.tables(window, size, ScaledRates(THETA, RHO))
    kernel = forward.Forward(window.donors, tables)
    values = tables.start(size)
    given = np.arange(size, dtype=np.int32), np.full(size, 1 / size), query, 0, len(query)
    return timed(kernel.advance, values, *given)[0], window.donors


def work_in(partition):
    """How often each of the costs is met, and then the sites."""
    blocks = partition.blocks
    sites = partition.blocks[0, END]
    last = blocks[np.flatnonzero(blocks[:, FIRST] == 0)[-1] :]
    edges = (blocks[:, SIZE] * (blocks[:, INNER_END] - blocks[:, INNER]))[: -len(last)]
    cells = len(partition.cells)
    is_trivial = len(blocks) == 1
    return cells * is_trivial, cells * (not is_trivial), edges[:1].sum(), edges[1:].sum(), len(blocks) - 1, sites


def costs():
    ways = [(), (4,), (16,), (64,), (64, 4), (64, 16), (256, 32), (256, 64, 16, 4), (128, 64, 32, 16, 8, 4)]
    samples = [sample(size) for size in (30, 300, 3000)]
    for intervals in 4, 16:
        runs = [
            kernel_run(query, donors, Loci(positions, sequence=True), intervals, limits)
            for query, donors, positions in samples
            for limits in ways
        ]
        work = np.array([np.divide(work_in(partition), seconds * 1e9) for seconds, partition in runs])
        fitted = np.linalg.lstsq(work, np.ones(len(work)))[0]
        print(intervals, "intervals:", Costs(*fitted[:-1].round(1).tolist()), f"and {fitted[-1]:.0f} a site;", end=" ")
        print(f"the fit is within {np.abs(work @ fitted - 1).max():.0%}")


def donors():
    """One forward pass at the array markers of a biobank, with the three intervals and 95 donors of imputation."""
    haplotypes, positions = polymorphic(trees(10_001, 5_000_000, 0.0005, 0.0005, 1))
    typed = np.flatnonzero(np.abs(haplotypes.mean(axis=1) - 0.5) < 0.48)[::5]
    query = haplotypes[typed, 0].copy()
    panel = haplotypes[typed, 1:].copy()
    positions = positions[typed]
    words = pack_words(panel.T > 0)
    query_words = pack_words(query[None] > 0)
    chosen = np.empty((words.shape[1], 96), np.int32)
    markers = len(query)
    DonorChooser(MatchIndex(words, None, np.arange(10_000, dtype=np.int32), query_words, 0 * query_words), 96).choose(
        0, -1, chosen
    )
    emitted = emissions(np.full(markers, 0.5), np.array([0.99]))
    decoder = haploid.Decoder(words, None, Chain.build(TimeGrid.by_quadrature(3), np.full(markers, 1e-3), emitted), 96)
    slots = timed(decoder.log_likelihood, query.view(np.uint8), chosen, np.full(len(chosen), 96, np.int32))[0]
    print(f"chosen donors, in slots\t{slots * 1e9 / markers:.0f} ns a marker")
    few = np.vstack([panel[32 * block : 32 * block + 32, donors.clip(0)] for block, donors in enumerate(chosen)])
    for name, given in ("chosen donors", np.ascontiguousarray(few)), ("all haplotypes", panel):
        seconds, _ = kernel_run(query, given, Loci(positions, sequence=False), 3, None)
        build = timed(Partition.build, given, best_limits(given, 3))[0]
        print(f"{name}, partitioned\t{seconds * 1e9 / markers:.0f} ns, after {build * 1e9 / markers:.0f} to build")


if __name__ == "__main__":
    {"table": table, "peers": peers, "costs": costs, "donors": donors}[sys.argv[1]]()
