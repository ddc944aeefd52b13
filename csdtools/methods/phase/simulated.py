"""Give a simulated sample the errors of phase that a real one gets."""

from dataclasses import replace

import numpy as np

from csdtools.base.choices import DEFAULT_PASSES
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int64, unpack_words
from csdtools.data.markers import MarkerMap
from csdtools.data.sites import Sites
from csdtools.methods.phase.calls import MarkerCalls
from csdtools.methods.phase.sets import NO_SETS
from csdtools.methods.phase.stages import StagedPhasing


def phase_again(positions: Int64, alleles: Int8, contigs: Int64, runtime: Runtime) -> Int8:
    """Forget the phase of [site, haplotype] alleles and infer it. `contigs` numbers each site's contig."""
    samples = alleles.shape[1] // 2
    genotypes = np.sort(alleles[:, : 2 * samples].reshape(len(alleles), -1, 2)).reshape(len(alleles), -1)
    markers = MarkerMap(Sites.unnamed(positions, np.full(len(positions), 2, np.int16)))
    everywhere = np.ones(len(positions), bool)
    # As for real contigs that are phased together, the gaps between them add nothing to the map.
    centimorgans = np.append(0, np.cumsum(np.diff(positions) * (np.diff(contigs) == 0))) / 1e6
    calls = MarkerCalls.empty(samples, centimorgans)
    calls.put(0, markers.pack(genotypes.astype(np.int16)))
    phasing = StagedPhasing(DEFAULT_PASSES, False, np.random.default_rng(runtime.seed), runtime.workers)
    phasing.phase(replace(calls, contigs=contigs), everywhere, [], NO_SETS, lambda _: None)
    phased = alleles.copy()
    phased[:, : 2 * samples] = np.where(genotypes < 0, genotypes, unpack_words(calls.carriers, 2 * samples))
    return phased
