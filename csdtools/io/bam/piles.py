"""The bases that were read at a panel's SNPs. They wait in temporary storage, by run of sites and by sample."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from csdtools._core.vcf.pileup import BASE, weigh_bases
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, Int64, offsets
from csdtools.data.read_bases import ReadBases, snp_keys
from csdtools.data.sections import pack_section, pack_sites, unpack_section, unpack_sites
from csdtools.data.sites import Sites
from csdtools.data.spans import Span
from csdtools.io.bam.file import Pile, Snps

_SITES, _SNPS, _FIRST_SAMPLE = range(3)  # These are the numbers of a run's sections.


class _Run(NamedTuple):
    first: int
    last: int
    places: Int64  # Each section begins here in the file.


class PileStore:
    damage: Float64  # These rates of each read group must be set before any bases are weighed.

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._runs = defaultdict[str, list[_Run]](list)

    def add(self, contig: str, sites: Sites, snps: Snps, piles: list[list[Pile]]) -> None:
        """Each sample has some piles."""
        sections = [pack_sites(sites), pack_section([snp_keys(sites), snps.first_allele, snps.alleles])]
        sections += [pack_section([np.concatenate([np.empty(0, BASE), *of_sample])]) for of_sample in piles]
        places = self._file.seek(0, os.SEEK_END) + offsets([len(section) for section in sections])
        self._file.writelines(sections)
        self._runs[contig].append(_Run(int(sites.positions[0]), int(sites.positions[-1]), places))

    def likelihoods(self, workers: Workers) -> Iterator[tuple[str, Sites, Float32]]:
        """Yield each run's contig, its sites, and Phred-scaled likelihoods as [allele, sample, copies]."""
        for contig, runs in self._runs.items():
            for run in runs:
                weighed = workers.map(partial(self._weigh, run), range(len(run.places) - 1 - _FIRST_SAMPLE))
                phreds = np.stack([of_sample for of_sample, _ in weighed], axis=1)
                yield contig, unpack_sites(self._read(run, _SITES)), phreds

    def bases(self, contig: str, span: Span, sample: int) -> ReadBases:
        runs = (run for run in self._runs.get(contig, []) if run.last >= span.first and run.first <= span.last)
        return ReadBases.join([self._weigh(run, sample)[1] for run in runs])

    def _weigh(self, run: _Run, sample: int) -> tuple[Float32, ReadBases]:
        keys, first_allele, alleles = unpack_section(self._read(run, _SNPS), ["i8", "i8", "u1"])
        pile = unpack_section(self._read(run, _FIRST_SAMPLE + sample), ["u1"])[0].view(BASE)
        phreds, shares = weigh_bases(pile, first_allele, alleles, self.damage)
        has_one_alt = (np.diff(first_allele) == 2)[pile["site"]]
        return phreds, ReadBases(keys[pile["site"][has_one_alt]], pile["molecule"][has_one_alt], shares[has_one_alt])

    def _read(self, run: _Run, section: int) -> bytes:
        start, end = run.places[section : section + 2].tolist()
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)
