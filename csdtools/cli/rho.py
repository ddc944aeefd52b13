"""csd-rho."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import MapOutput, RhoMethod
from csdtools.base.errors import UsageError
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-rho sample.vcf.gz --mutation-rate 1.25e-8 -o rho.tsv --write-map sample.map --plot rho.png"


def run(
    *,
    target: options.Input,
    mutation_rate: Annotated[
        float | None, Option("--mutation-rate", metavar="MU", help="Per base and generation, to turn ρ into cM.")
    ] = None,
    effective_size: Annotated[
        float | None, Option("--ne", metavar="N", help="Or the effective number of diploid individuals.")
    ] = None,
    map_length: Annotated[
        float | None, Option("--map-length", metavar="CM", help="Or the known length, in cM, of what is mapped.")
    ] = None,
    method: Annotated[
        RhoMethod,
        Option("--method", help="map: a fine-scale map. pac, lcl, pcl: one rate for each region, by that likelihood."),
    ] = RhoMethod.MAP,
    uncalibrated: Annotated[
        bool, Option("--uncalibrated", help="With one rate: give the likeliest, as the thesis does. It is biased.")
    ] = False,
    coverage: groups.CoverageOptions,
    output: options.Output = Path("-"),
    write_map: Annotated[
        Path | None,
        Option("--write-map", metavar="FILE", help="Also write a genetic map for phasing and imputation."),
        WRITTEN,
    ] = None,
    map_format: Annotated[
        MapOutput | None,
        Option("--map-format", help="plink suits Beagle. The default is shapeit for a .gmap, and otherwise plink."),
    ] = None,
    hotspots: Annotated[
        Path | None, Option("--hotspots", metavar="BED", help="Also write the hotspots, with their support."), WRITTEN
    ] = None,
    plot: Annotated[
        Path | None, Option("--plot", metavar="FILE", help="Also draw the map, as .png, .svg or .pdf."), WRITTEN
    ] = None,
    selection: groups.Selection,
    most_samples: Annotated[
        int | None,
        Option(
            "--most-samples",
            metavar="N",
            min=2,
            max=2000,
            help="Of more samples, use so many at random. The default is 256 for a map, 32 for pac or lcl, 16 for pcl.",
        ),
    ] = None,
    execution: groups.SeededRun,
) -> None:
    """Estimate a fine-scale recombination map from one population, phased or not, with no tuning.

    The output is a table of #chrom, start and end as in BED; rho, which is 4Ne·r per base; cm_per_mb; and lower and
    upper, a 95% interval for rho. Scale and intervals are calibrated on simulations that match the sample.
    """
    from csdtools.pipelines.rho import RhoJob, RhoOutputs, Scale, estimate_rho

    options.check_mutation_rate(mutation_rate)
    options.check_range("--ne", effective_size, 1, 1e12)
    options.check_range("--map-length", map_length, 1e-6, 1e6)
    if map_format and not write_map:
        raise UsageError("--map-format is the layout for --write-map; give both, or neither")
    by_name = MapOutput.SHAPEIT if write_map and ".gmap" in write_map.suffixes else MapOutput.PLINK
    files = RhoOutputs(output, write_map, map_format or by_name, hotspots, plot)
    scale = Scale(mutation_rate, effective_size, map_length)
    with execution.start() as runtime:
        estimate_rho(
            RhoJob(selection.of(target), files, method, not uncalibrated, scale, coverage.read(), most_samples), runtime
        )
