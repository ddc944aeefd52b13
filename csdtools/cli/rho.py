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
        float | None,
        Option("--mutation-rate", metavar="MU", help="Turn ρ into cM by this rate per base and generation."),
    ] = None,
    effective_size: Annotated[
        float | None, Option("--ne", metavar="N", help="Turn ρ into cM by this effective number of diploids.")
    ] = None,
    map_length: Annotated[
        float | None, Option("--map-length", metavar="CM", help="Scale the map to this known length in cM.")
    ] = None,
    selfing: Annotated[
        float | None,
        Option(
            "--selfing",
            metavar="RATE",
            help="The population selfs at this rate. cM for an inbred sample need it; give 0 for lines inbred by hand.",
        ),
    ] = None,
    method: Annotated[
        RhoMethod,
        Option("--method", help="map gives a fine-scale map; the others give each region one rate by that likelihood."),
    ] = RhoMethod.MAP,
    uncalibrated: Annotated[
        bool, Option("--uncalibrated", help="Report the likeliest single rate, as the thesis does. It is biased.")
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
        Path | None,
        Option("--plot", metavar="FILE", help="Also draw the map and the check of the fit, as .png, .svg or .pdf."),
        WRITTEN,
    ] = None,
    selection: groups.Selection,
    most_samples: Annotated[
        int | None,
        Option(
            "--most-samples",
            metavar="N",
            min=2,
            max=2000,
            help="Use at most this many samples, drawn at random. The default is 256 for a map, 32 for pac or lcl, "
            "and 16 for pcl.",
        ),
    ] = None,
    execution: groups.SeededRun,
) -> None:
    """Estimate a fine-scale recombination map from one population, phased or not, with no tuning.

    The output is a table of #chrom, start and end as in BED; rho, which is 4Ne·r per base; cm_per_mb; and lower and
    upper, a 95% interval for rho. Scale and intervals are calibrated on simulations that match the sample.
    """
    from csdtools.methods.recombination.regions import RhoSettings
    from csdtools.methods.recombination.scale import MapScale
    from csdtools.pipelines.rho import RhoOutputs, estimate_rho

    scale = MapScale(mutation_rate, effective_size, map_length, selfing)
    if map_format and not write_map:
        raise UsageError("--map-format is the layout for --write-map; give both, or neither")
    if write_map and not scale:
        raise UsageError("a genetic map is in cM; with --write-map, give --mutation-rate, --ne or --map-length")
    if hotspots and method is not RhoMethod.MAP:
        raise UsageError(f"--method {method} gives one rate, which has no hotspots; leave out one of the options")
    by_name = MapOutput.SHAPEIT if write_map and ".gmap" in write_map.suffixes else MapOutput.PLINK
    outputs = RhoOutputs(output, write_map, map_format or by_name, hotspots, plot)
    with execution.start() as runtime:
        settings = RhoSettings(method, not uncalibrated, scale, coverage.read())
        estimate_rho(selection.of(target), outputs, settings, most_samples, runtime)
