import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.choices import OutputType
from csdtools.formats.vcf_file import VcfOptions
from csdtools.pipelines.inputs import Study
from csdtools.pipelines.monitor import Monitor
from csdtools.pipelines.phase import PhaseJob, phase_files
from csdtools.pipelines.phase_windows import PhaseLimits, plan_phasing
from tests.vcf_text import DATA, Vcf, switches


@given(st.integers(0, 2**32))
def test_windows_hold_each_site_once_and_stay_within_their_limits(seed):
    rng = np.random.default_rng(seed)
    positions = np.sort(rng.integers(1, 10 ** rng.integers(3, 9), rng.integers(1, 100_000)))
    heterozygosities = (rng.random(len(positions)) ** rng.integers(1, 30) / 2).astype(np.float32)
    windows = list(plan_phasing(positions, heterozygosities, positions / 1e6, 20_000, PhaseLimits()))
    cores = [(positions >= core.first) & (positions <= core.last) for core, _ in windows]
    assert np.all(np.sum(cores, axis=0) == 1)
    for (core, reach), inside in zip(windows, cores, strict=True):
        assert reach.first <= core.first <= core.last <= reach.last
        assert heterozygosities[inside].sum() < 2200
        flank = heterozygosities[(positions >= reach.first) & (positions < core.first)].sum()
        assert min(heterozygosities[positions < core.first].sum(), 60) * 0.99 <= flank < 450


def test_seams_add_no_switch_errors(tmp_path, panel, truth):
    path, output = truth.unphased().write(tmp_path / "in.vcf"), VcfOptions(tmp_path / "out.vcf", OutputType.VCF)
    errors = {}
    for limits in PhaseLimits(), PhaseLimits(heterozygotes=(60, 60), flank_heterozygotes=(64, 100)):
        summary = phase_files(PhaseJob(Study(path, panel, DATA / "chr1.map"), output, limits=limits), Monitor())
        result = Vcf.read(output.path)
        errors[summary.counts["windows_phased"]] = switches(result.haplotypes(), truth.haplotypes())[0].sum()
    one, many = errors
    assert (one, many >= 6) == (1, True)
    assert errors[many] <= errors[one] + 12  # with no care, half of the 20 samples would switch at each seam
