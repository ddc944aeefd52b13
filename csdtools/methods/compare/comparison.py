"""Choose the variants that a result shares with the truth, and line up what the two say about them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csdtools._core.bits.agreement import carrying
from csdtools.data.arrays import Float32, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.pedigree import Pedigree
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.methods.compare.frequencies import PanelFrequencies
from csdtools.methods.compare.scores import ComparedVariants
from csdtools.qc.matching import shared_variants


class RecordFields(NamedTuple):
    """The FORMAT and INFO fields of these names in a record of the result. Numbers come as arrays."""

    ds: object
    pp: object
    r2: object
    dr2: object
    info: object
    typed: object
    imputed: object
    imp: object

    @property
    def is_imputed(self) -> bool:
        return not self.typed and bool(self.imputed or self.imp)

    def claimed_r2(self, allele: int) -> float:
        for values in self.r2, self.dr2, self.info:
            if isinstance(values, np.ndarray):
                return float(values[min(max(allele - 1, 0), len(values) - 1)])
        return np.nan


@dataclass(frozen=True)
class Comparison:
    truth: GenotypeStore | None  # Without it, the truth is the phase that parents in the result give their children.
    pedigree: Pedigree | None
    frequencies: PanelFrequencies | None
    marks_imputed: bool  # The result says which of its sites are imputed.
    in_result: Int64  # These are the places of the shared samples among the result's chosen ones,
    in_truth: Int64  # among the truth's,
    in_fields: Int64  # and among all of the result's, since its fields have values for everyone.
    samples_in_fields: int

    def variants(
        self, contig: str, true_contig: str | None, batch: Genotypes, fields: list[RecordFields], span: Span
    ) -> Iterator[ComparedVariants]:
        """Compare the records of a batch that lie in a span. `true_contig` is the truth's name for the contig."""
        if self.truth:
            truths = list(self.truth.batches(true_contig, span)) if true_contig else []
        else:
            truths = [batch[batch.sites.between(*span)]]
        for truth in truths:
            if len(truth.sites):
                part = batch.sites.between(*truth.sites.positions[[0, -1]])
                if len(links := shared_variants(batch.sites[part], truth.sites)):
                    yield self._line_up(contig, batch[part], fields[part], truth, links)

    def _line_up(
        self, contig: str, result: Genotypes, fields: list[RecordFields], truth: Genotypes, links: Int64
    ) -> ComparedVariants:
        sites, alleles, true_sites, true_alleles = links.T
        records = [fields[site] for site in sites.tolist()]
        true_calls, truth_is_phased = (
            self.pedigree.phase(truth.calls) if self.pedigree else (truth.calls, ~truth.unphased)
        )
        result_is_phased = ~result.unphased[sites].take(self.in_result, axis=1)
        phase_sets = None if self.pedigree else truth.phase_sets
        carried, _ = carrying(np.ascontiguousarray(result.calls), sites, alleles, self.in_result)
        truly_carried, frequencies = carrying(np.ascontiguousarray(true_calls), true_sites, true_alleles, self.in_truth)
        if self.frequencies:
            frequencies = self.frequencies.of(contig, truth.sites, true_sites, true_alleles)
        is_imputed = np.array([record.is_imputed for record in records])
        dosages = self._per_sample([record.ds for record in records], (alleles - 1).clip(0))
        if dosages is not None:
            is_swapped = alleles == 0  # The truth's ALT is the result's REF.
            dosages[is_swapped] = 1 + (carried[is_swapped, 1::2] >= MISSING) - dosages[is_swapped]
        return ComparedVariants(
            result=carried,
            truth=truly_carried,
            is_phased=truth_is_phased[true_sites].take(self.in_truth, axis=1) & result_is_phased,
            phase_sets=None if phase_sets is None else phase_sets[np.ix_(true_sites, self.in_truth)],
            dosages=dosages,
            claimed_pp=self._per_sample([record.pp for record in records], np.zeros_like(alleles)),
            claimed_r2=np.array(list(map(RecordFields.claimed_r2, records, alleles.tolist(), strict=True)), np.float32),
            frequencies=np.minimum(frequencies, 1 - frequencies).round(7),
            scores_phase=~is_imputed,
            scores_genotypes=(is_imputed | (not self.marks_imputed)) & bool(self.truth),
        )

    def _per_sample(self, fields: list[object], columns: Int64) -> Float32 | None:
        """Take one of each sample's values in each record, as [variant, sample]. Return None if no record has any."""
        if not any(isinstance(field, np.ndarray) for field in fields):
            return None
        values = np.full((len(fields), self.samples_in_fields), np.nan, np.float32)
        for row, field, column in zip(values, fields, columns.tolist(), strict=True):
            if isinstance(field, np.ndarray) and column < len(field) // len(row):
                row[:] = field[column :: len(field) // len(row)]
        return values.take(self.in_fields, axis=1)
