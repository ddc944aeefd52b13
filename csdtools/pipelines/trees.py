"""csd-trees: write the genealogy of a file and its tables, or separate trees at chosen positions."""

from dataclasses import dataclass
from pathlib import Path

import tskit

from csdtools.base.choices import TreeMethod
from csdtools.base.errors import UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.regions import Regions
from csdtools.inference.pairwise.study import PairStudy
from csdtools.io.outputs import all_or_none, is_stream, open_output, refuse_overlap
from csdtools.io.tables.genealogies import AgeTable, SegmentTable, path_of_contig
from csdtools.io.tables.table import open_table
from csdtools.io.tables.trees import as_newick, as_tree_sequences
from csdtools.io.text.demes import DemeTable
from csdtools.io.text.lines import STANDARD_STREAM
from csdtools.methods.genealogy.ages import allele_ages
from csdtools.methods.genealogy.contigs import GenealogyJob
from csdtools.methods.genealogy.segments import shared_segments
from csdtools.methods.trees.local_trees import check_tree_samples, local_trees
from csdtools.pipelines.inputs import Inputs, phase_if_needed
from csdtools.pipelines.pairs import TimesJob


@dataclass(frozen=True, kw_only=True)
class TreesJob(TimesJob):
    method: TreeMethod
    draws: int | None
    at: Regions | None
    demes: DemeTable | None
    ages: Path | None
    ibd: Path | None
    ibd_length: float
    inputs: list[Path]  # The file of a contig must be none of the files that the command names.
    outputs: list[Path]
    command_line: list[str]

    @property
    def is_sequence(self) -> bool:
        return self.output.suffix.lower() == ".trees"

    @property
    def has_separate_trees(self) -> bool:
        if self.draws or self.at or self.method is not TreeMethod.PAIRWISE:
            return True
        has_only_tables = (self.ages or self.ibd) and str(self.output) == STANDARD_STREAM
        return not (self.is_sequence or has_only_tables)


def write_trees(job: TreesJob, runtime: Runtime) -> None:
    writes_genealogy = job.is_sequence and not job.has_separate_trees
    if job.is_sequence and (job.draws or 1) > 1:
        raise UsageError("a .trees file has one tree at each position; give --draws 1, or write Newick")
    if job.demes and not writes_genealogy:
        raise UsageError("--demes is for a whole genealogy; write a .trees file, without --at, --draws or --method")
    inputs = Inputs(job.files, runtime)
    samples = inputs.source.samples
    if job.has_separate_trees:
        check_tree_samples(len(samples))
    demes = job.demes.read(samples, inputs.source.name) if job.demes else None
    if job.is_sequence and not is_stream(job.output):
        _check_writable(job.output)
    newick = runtime.keep(open_table(job.output)) if job.has_separate_trees and not job.is_sequence else None
    ages = AgeTable(runtime.keep(open_table(job.ages)), job.in_generations) if job.ages else None
    segments = SegmentTable(runtime.keep(open_table(job.ibd)), samples) if job.ibd else None

    study, ancestral = job.read(inputs, runtime)
    files = _SequenceFiles(job, list(study.target.contigs))
    phase_if_needed(study, runtime)
    pair_study = PairStudy(study, job.settings, runtime, True, ancestral)
    regions = pair_study.fit()

    if job.has_separate_trees:
        runtime.summary.facts["method"] = f"{job.method}, {'drawn' if job.draws else 'estimated'}"
        batches = local_trees(pair_study, regions, job.method, job.draws, job.at, runtime)
        if newick:
            for batch in batches:
                newick.write_text("\n".join(as_newick(batch, samples, job.in_generations)) + "\n")
        else:
            for contig, trees in as_tree_sequences(batches, samples, job.in_generations):
                files.write(contig, trees)
    if writes_genealogy or ages:
        runtime.summary.facts.setdefault("method", "threading")
        genealogy = GenealogyJob(study, pair_study, demes, ancestral, {"args": job.command_line})
        for contig, trees in genealogy.tree_sequences(regions, runtime):
            if writes_genealogy:
                files.write(contig, trees)
            if ages:
                ages.add(contig, allele_ages(trees))
    if segments:
        for contig, shared in shared_segments(pair_study, regions, study.scope, job.ibd_length, runtime):
            segments.add(contig, shared)


def _check_writable(path: Path) -> None:
    """The names of the files are not known until the input has been read, so try this one and drop its draft."""
    with all_or_none() as pending:
        count = len(pending)
        with open_output(path) as output:
            del pending[count:]
            assert output.draft
            output.draft.unlink()


class _SequenceFiles:
    """One contig has the output's own name. Several have a file each."""

    def __init__(self, job: TreesJob, contigs: list[str]) -> None:
        self._paths = dict.fromkeys(contigs, job.output)
        if job.is_sequence and len(contigs) > 1:
            self._paths = {contig: path_of_contig(job.output, contig) for contig in contigs}
            for path in self._paths.values():
                refuse_overlap([*job.inputs], [*job.outputs, path])

    def write(self, contig: str, trees: tskit.TreeSequence) -> None:
        with open_output(self._paths[contig]) as output:
            trees.dump(output.file)
