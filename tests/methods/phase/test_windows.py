import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.base.choices import OutputType
from csdtools.base.runtime import Runtime
from csdtools.io.vcf.writer import VcfOptions
from csdtools.methods.phase.phaser import PhaseOptions
from csdtools.methods.phase.windows import PhaseLimits, plan_phasing
from csdtools.pipelines.inputs import StudyFiles
from csdtools.pipelines.phase import PhaseJob, phase_files
from tests.vcf_text import DATA, Vcf, switches


@given(st.integers(0, 2**32))
def test_windows_hold_each_site_once_and_stay_within_their_limits(seed):
    rng = np.random.default_rng(seed)
    positions = np.sort(rng.integers(1, 10 ** rng.integers(3, 9), rng.integers(1, 100_000)))
    heterozygosities = (rng.random(len(positions)) ** rng.integers(1, 30) / 2).astype(np.float32)
    windows = plan_phasing(positions, heterozygosities, positions / 1e6, 20_000, PhaseLimits())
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
        with Runtime() as runtime:
            phase_files(
                PhaseJob(StudyFiles(path, panel, DATA / "chr1.map"), output, PhaseOptions(limits=limits)), runtime
            )
        result = Vcf.read(output.path)
        errors[runtime.summary.counts["windows_phased"]] = switches(result.haplotypes(), truth.haplotypes())[0].sum()
    one, many = errors
    assert (one, many >= 6) == (1, True)
    assert errors[many] <= errors[one] + 12  # with no care, half of the 20 samples would switch at each seam


def test_parents_and_phase_sets_hold_across_seams_and_at_sites_that_the_panel_lacks(tmp_path, reference, target):
    rng, parents = np.random.default_rng(1), target.haplotypes()
    truth = np.concatenate([parents, np.stack([parents[:, 0, 0], parents[:, 1, 1]], axis=1)[:, None]], axis=1)
    study, given = target.with_haplotypes(truth).unphased(), rng.permuted(truth[:, 5], axis=1)
    for i, row in enumerate(study.rows):
        row.format, row.cells[5] = "GT:PS", f"{given[i, 0]}|{given[i, 1]}:{i // 100}"
    lacking = {row.pos for row in target.rows[::5]}
    panel = reference.with_rows([row for row in reference.rows if row.pos not in lacking]).write(tmp_path / "panel.vcf")
    (tmp_path / "trio").write_text("S20 S0 S1\n")
    output, limits = (
        VcfOptions(tmp_path / "out.vcf", OutputType.VCF),
        PhaseLimits(heterozygotes=(20, 20), flank_heterozygotes=(15, 20)),
    )
    job = PhaseJob(
        StudyFiles(study.write(tmp_path / "in.vcf"), panel, pedigree=tmp_path / "trio"),
        output,
        PhaseOptions(limits=limits),
    )
    with Runtime() as runtime:
        phase_files(job, runtime)
    assert runtime.summary.counts["windows_phased"] >= 4
    result = Vcf.read(output.path).haplotypes()
    assert np.array_equal(np.sort(result), np.sort(truth))
    settled = (np.diff(truth[:, :2]) == 0).any(axis=(1, 2))
    assert np.array_equal(result[settled, 20], truth[settled, 20])
    for part in np.split(np.arange(300), 3):
        assert len(set((result[part, 5] != given[part])[given[part, 0] != given[part, 1], 0])) == 1
