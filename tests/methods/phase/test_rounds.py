"""Records that fail FILTER, samples of other chips and other contigs do no harm to a sample's phase."""

from dataclasses import replace

import numpy as np
import pytest

from tests.vcf_text import Row, switch_rate


def phased_calls(rows, samples=slice(None)):
    return np.array([[genotype.split("|") for genotype in row.genotypes[samples]] for row in rows], int)


def on_scaffolds(vcf, length):
    rows = [replace(row, chrom=f"s{row.pos // length}", pos=row.pos % length + 1) for row in vcf.rows]
    return replace(vcf, rows=rows, header=[line for line in vcf.header if not line.startswith("##contig")])


@pytest.mark.parametrize("has_panel", [False, True])
def test_failing_records_are_phased_but_change_nothing_else(runner, target, has_panel):
    options = ["--reference", runner.panel] if has_panel else []
    study = target.unphased()
    for row in study.rows[5::6]:
        row.filter = "q10"
    sound = runner.phase(study, *options)
    assert switch_rate(sound.haplotypes(), target.haplotypes()) < (0.04 if has_panel else 0.2)
    rng = np.random.default_rng(1)
    for row in study.rows[5::6]:
        row.cells = rng.choice(["0/0", "0/1", "1/1", "./."], 20).tolist()
    spoilt = runner.phase(study, *options)
    passing = np.arange(len(study.rows)) % 6 != 5
    assert switch_rate(phased_calls(spoilt.rows)[passing], sound.haplotypes()[passing]) == 0


def test_unplaced_markers_pass_through(runner, target):
    study = target.unphased()
    cells = ["0/1", "./."] * 10
    unplaced = [Row(chrom, pos, ".", "A", "C", cells) for chrom, pos in [("0", 0), ("0", 5), ("0", 9), ("chr1", 0)]]
    result = runner.phase(replace(study, rows=unplaced + study.rows))
    assert result.rows == unplaced + runner.phase(study).rows
    assert result.counts["unplaced_records_left_unphased"] == 4


def test_genomes_among_arrays_are_phased_as_well_as_alone(runner, reference, target):
    region = reference.with_rows(reference.rows[:1500])
    truth = region.haplotypes()[:, :80]
    typed = {row.pos for row in target.rows}
    on_array = np.array([row.pos in typed for row in region.rows])
    merged = region.with_haplotypes(truth).unphased()
    for row in merged.rows:
        if row.pos not in typed:
            row.cells[15:] = ["./."] * 65
    alone = region.with_haplotypes(truth[:, :15]).unphased()
    array = region.with_rows([row for row in region.rows if row.pos in typed])
    array = array.with_haplotypes(truth[on_array, 15:]).unphased()
    rates = []
    array_rates = []
    for seed in range(1, 5):  # The errors of so few samples vary by a tenth from seed to seed.
        result = phased_calls(runner.phase(merged, "--seed", seed).rows)
        genomes = runner.phase(alone, "--seed", seed).haplotypes()
        rates.append([switch_rate(phased, truth[:, :15]) for phased in (result[:, :15], genomes)])
        arrays = runner.phase(array, "--seed", seed).haplotypes()
        array_rates.append([switch_rate(phased, truth[on_array, 15:]) for phased in (result[on_array, 15:], arrays)])
    among_arrays, by_themselves = np.mean(rates, axis=0)
    assert among_arrays < 1.15 * by_themselves
    among_genomes, by_themselves = np.mean(array_rates, axis=0)
    assert among_genomes < 1.15 * by_themselves


def test_short_contigs_share_a_window_and_lose_nothing(runner, truth):
    study = on_scaffolds(truth.unphased(), 100_000)
    result = runner.phase(study)
    assert result.counts["windows_phased"] == 1
    assert [row.key for row in result.rows] == [row.key for row in study.rows]
    contigs = np.array([row.chrom for row in study.rows])
    together = []
    alone = []
    for contig in dict.fromkeys(contigs.tolist()):
        expected = truth.haplotypes()[contigs == contig]
        together.append(switch_rate(result.haplotypes()[contigs == contig], expected))
        alone.append(switch_rate(runner.phase(study, "-r", contig).haplotypes(), expected))
    assert np.mean(together) < 1.1 * np.mean(alone)


def test_parents_and_phase_sets_hold_on_each_short_contig(runner, target):
    parents = target.haplotypes()
    truth = np.concatenate([parents, np.stack([parents[:, 0, 0], parents[:, 1, 1]], axis=1)[:, None]], axis=1)
    study = on_scaffolds(target.with_haplotypes(truth).unphased(), 100_000)
    given = np.random.default_rng(1).permuted(truth[:, 5], axis=1)
    for row, (first, second) in zip(study.rows, given, strict=True):
        row.format = "GT:PS"
        row.cells[5] = f"{first}|{second}:1"
    (runner.folder / "trio").write_text("S20 S0 S1\n")
    result = runner.phase(study, "--pedigree", runner.folder / "trio").haplotypes()
    settled = (np.diff(truth[:, :2]) == 0).any(axis=(1, 2))
    assert np.array_equal(result[settled, 20], truth[settled, 20])
    contigs = np.array([row.chrom for row in study.rows])
    for contig in set(contigs.tolist()):
        heterozygous = (contigs == contig) & (given[:, 0] != given[:, 1])
        assert len(set((result[:, 5, 0] != given[:, 0])[heterozygous])) <= 1
