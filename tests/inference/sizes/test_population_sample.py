import numpy as np

from csdtools.api.study import study_of
from csdtools.api.variants import as_variants
from csdtools.base.choices import DataKind
from csdtools.base.runtime import Runtime
from csdtools.inference.sizes.sample import PopulationSample
from csdtools.qc.linked import Coverage, LinkedStudy


def test_a_child_and_a_poorly_called_sample_are_left_out():
    genotypes = np.random.default_rng(1).integers(2, size=(80_000, 6, 2), dtype=np.int8)
    genotypes[:, 1, 0] = genotypes[:, 0, 1]
    genotypes[::2, 5] = -1
    with Runtime() as runtime:
        study = study_of(as_variants(genotypes, 100 * np.arange(1, len(genotypes) + 1)), runtime)
        linked = LinkedStudy(study, Coverage(DataKind.SEQUENCE), runtime.summary)
        sample = PopulationSample(linked, np.arange(6), "them", runtime, counting=True)
    assert runtime.summary.counts["copies_and_close_relatives_left_out"] == 1
    assert runtime.summary.counts["samples_with_few_calls_left_out"] == 1
    assert (sample.haplotypes, sample.is_inbred) == (8, False)
