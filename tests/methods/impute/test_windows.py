import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.base.choices import OutputType
from csdtools.base.runtime import Runtime
from csdtools.data.genetic_map import ONE_CM_PER_MB
from csdtools.data.panel import PanelChunk
from csdtools.data.spans import WHOLE_CONTIG, overlapping
from csdtools.data.windows import Flanks
from csdtools.io.vcf.writer import VcfOptions
from csdtools.methods.impute.windows import WindowLimits, plan_windows
from csdtools.pipelines.impute import ImputeJob, impute_files
from csdtools.pipelines.inputs import StudyFiles
from tests.vcf_text import DATA, Row, Vcf, accuracy


@given(st.integers(0, 2**32))
def test_windows_hold_each_chunk_once_and_stay_within_their_limits(seed):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.integers(1, 2**18, (rng.integers(1, 900), 2))).reshape(-1, 2).tolist()
    chunks = [
        PanelChunk(*pair, rng.integers(1, 9000), rng.integers(10**5), pair[0] // 10**8, 0, 0, 0) for pair in edges
    ]
    typed = np.sort(rng.integers(1, edges[-1][1], rng.integers(1, 50_000)))
    limits = WindowLimits()
    windows = list(plan_windows(chunks, WHOLE_CONTIG, typed, ONE_CM_PER_MB, 100, limits))
    cores = [overlapping(chunks, window.core) for window in windows]
    assert [chunk for core in cores for chunk in core] == chunks
    for window, core in zip(windows, cores, strict=True):
        assert len({chunk.presence for chunk in core}) == 1
        assert sum(chunk.memory for chunk in core[:-1]) <= 100 * limits.bytes_per_haplotype
        assert sum(chunk.sites for chunk in core[:-1]) <= limits.sites
        before = typed[typed < window.core.first]
        assert min(len(before), 128) <= np.sum(before >= window.reach.first) <= 4096


def test_nothing_is_lost_or_repeated_at_the_seams(tmp_path, panel, target, truth, clean):
    extra = [Row("chr1", position, "extra", "A", "AT", ["0|1"] * 20) for position in (2**18 - 1, 2**18, 2**19)]
    path = target.with_rows(target.rows + extra).write(tmp_path / "target.vcf")
    limits = WindowLimits(chunks=1, flanks=Flanks(0.15, (40, 60)))
    output = VcfOptions(tmp_path / "out.vcf", OutputType.VCF)
    with Runtime() as runtime:
        impute_files(ImputeJob(StudyFiles(path, panel, DATA / "chr1.map"), output, limits=limits), runtime)
    result = Vcf.read(output.path)
    assert runtime.summary.counts["windows"] == 4
    assert [row.key for row in result.rows] == [row.key for row in clean.with_rows(clean.rows + extra).rows]
    near = [
        accuracy(vcf.with_rows([row for row in vcf.rows if (row.pos + 20_000) % 2**18 < 40_000]), truth)
        for vcf in (result, clean)
    ]
    assert near[0] > near[1] - 0.005


def test_a_very_large_panel_or_target_has_fewer_markers_in_a_window():
    sizes = (800, 200), (2**19, 200), (800, 2**18), (800, 2**24)
    assert [WindowLimits().for_haplotypes(*pair).markers for pair in sizes] == [16_384, 2048, 1024, 512]
