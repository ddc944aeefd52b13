"""Report on the quality of a study, as a page and as tables."""

from dataclasses import dataclass, replace
from pathlib import Path

from csdtools.base.runtime import Runtime
from csdtools.data.pedigree import Pedigree
from csdtools.data.quality import ImputationQuality, SiteQuality, StudyQuality
from csdtools.io.outputs import open_output
from csdtools.io.report import rows
from csdtools.io.tables.table import Table, open_table
from csdtools.methods.quality.imputation import bin_by_frequency
from csdtools.methods.quality.sequence import judge_sequence
from csdtools.methods.quality.survey import survey_study
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.qc.reference_blocks import expand_reference_blocks
from csdtools.qc.study import Study


@dataclass(frozen=True)
class ReportFiles:
    page: Path
    sites: Path | None = None
    samples: Path | None = None
    regions: Path | None = None


class ReportOutputs:
    """The files are opened before the work, so that one that cannot be written is refused at once."""

    def __init__(self, files: ReportFiles, runtime: Runtime) -> None:
        def table(path: Path | None, columns: tuple[str, ...]) -> Table | None:
            if path is None:
                return None
            opened = runtime.keep(open_table(path))
            opened.write([columns])
            return opened

        self.page = runtime.keep(open_output(files.page)).file
        self.sites = table(files.sites, rows.SITE_COLUMNS)
        self.samples = table(files.samples, rows.SAMPLE_COLUMNS)
        self.regions = table(files.regions, rows.REGION_COLUMNS)


def qc_files(study_files: StudyFiles, report_files: ReportFiles, runtime: Runtime) -> None:
    outputs = ReportOutputs(report_files, runtime)
    inputs = Inputs(study_files, runtime)
    study = inputs.read()
    counts = runtime.summary.counts
    runtime.stage("checking the spacing and frequencies of the variants")
    sequence = judge_sequence(study, runtime.seed)
    if study.panel:
        expand_reference_blocks(study, counts)
    quality = survey_into_tables(study, outputs, runtime, inputs.pedigree)
    write_page(replace(quality, sequence=sequence), outputs, runtime)
    if sequence and sequence.faults:
        runtime.summary.fits.append({**sequence.faults})
    counts["samples"] = len(quality.samples.names)
    counts["sites"] = quality.sites.total
    counts["regions_with_too_few_typed_sites"] = sum(region.has_too_few for region in quality.regions)
    for outcome, count in quality.sites.outcomes.items():
        counts[f"target_sites_{outcome}"] = count
    for warning, count in quality.sites.warnings.items():
        counts[f"site_warning_{warning}"] = count
    for warning, flags in quality.samples.warnings.items():
        counts[f"sample_warning_{warning}"] = int(flags.sum())


def survey_into_tables(
    study: Study, outputs: ReportOutputs, runtime: Runtime, pedigree: Pedigree | None
) -> StudyQuality:
    """The study must be as it was read, since phasing fills its missing calls."""

    def take_sites(sites: SiteQuality) -> None:
        if outputs.sites:
            outputs.sites.write(rows.site_rows(sites))

    quality = survey_study(study, runtime, pedigree, take_sites)
    if outputs.samples:
        outputs.samples.write(rows.sample_rows(quality.samples))
    if outputs.regions:
        outputs.regions.write(rows.region_rows(quality.regions))
    return quality


def write_page(
    quality: StudyQuality, outputs: ReportOutputs, runtime: Runtime, imputation: ImputationQuality | None = None
) -> None:
    """The page shows the counts that the run's summary has so far."""
    from csdtools.io.report.page import render_page  # A run that is refused is spared the time to load matplotlib.

    runtime.stage("writing the report")
    bins = bin_by_frequency(imputation) if imputation else None
    outputs.page.write(render_page(quality, runtime.summary.counts, bins))
    outputs.page.flush()  # A full disk then shows before any table takes its name.
