"""Write the local ancestry of a study."""

from csdtools.base.runtime import Runtime
from csdtools.io.tables.haplotypes import AncestryTable
from csdtools.io.tables.table import open_table
from csdtools.methods.ancestry.posterior import infer_ancestry
from csdtools.pipelines.demes import DemesJob, read_demes


def write_ancestry(job: DemesJob, step: int, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    study = read_demes(job, runtime)
    rows = AncestryTable(table, study.linked.samples, study.membership.names)
    for block in infer_ancestry(study, step, runtime):
        rows.add(*block)
