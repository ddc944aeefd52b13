"""csd-trees: write the local trees of a file as a tree sequence, or as Newick."""

from dataclasses import dataclass

from csdtools.base.choices import TreeMethod
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import name_some
from csdtools.data.regions import Regions
from csdtools.io.outputs import open_output
from csdtools.io.tables.table import Table, open_table
from csdtools.io.tables.trees import as_newick, as_tree_sequence
from csdtools.methods.trees.local_trees import check_tree_samples, local_trees
from csdtools.pipelines.inputs import Inputs
from csdtools.pipelines.pairs import TimesJob


@dataclass(frozen=True, kw_only=True)
class TreesJob(TimesJob):
    method: TreeMethod
    draws: int | None
    at: Regions | None


def write_trees(job: TreesJob, runtime: Runtime) -> None:
    is_sequence = job.output.suffix.lower() == ".trees"
    if is_sequence and (job.draws or 1) > 1:
        raise UsageError("a .trees file has one tree at each position; give --draws 1, or write Newick")
    runtime.summary.facts["method"] = f"{job.method}, {'drawn' if job.draws else 'estimated'}"
    inputs = Inputs(job.files, runtime)
    samples = inputs.source.samples
    check_tree_samples(len(samples))
    output = runtime.keep(open_output(job.output)).file if is_sequence else runtime.keep(open_table(job.output))
    study = job.read_pair_study(inputs, runtime, across_samples=True)
    batches = local_trees(study, job.method, job.draws, job.at, runtime)
    if isinstance(output, Table):
        for batch in batches:
            output.write_text("\n".join(as_newick(batch, samples, job.in_generations)) + "\n")
    elif len(study.contigs) > 1:
        raise InputError(
            f"a .trees file is of one chromosome, and {study.name} has {name_some(study.contigs)}; "
            "choose with --regions"
        )
    else:
        as_tree_sequence(batches, samples, job.in_generations).dump(output)
