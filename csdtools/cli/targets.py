"""The target of a command that takes either genotypes or reads."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from csdtools.base.errors import UsageError
from csdtools.cli import groups
from csdtools.cli.ligate import listed_in

if TYPE_CHECKING:
    from csdtools.pipelines.inputs import StudyFiles


@dataclass(frozen=True)
class TargetFiles:
    targets: Annotated[
        list[Path] | None,
        Argument(
            metavar="TARGET...",
            help="The study, as one VCF or BCF file (- is standard input), or as indexed BAM or CRAM files.",
        ),
    ] = None
    bam_list: Annotated[
        Path | None, Option("--bam-list", metavar="FILE", help="A file that lists BAM or CRAM files, one on each line.")
    ] = None
    fasta: Annotated[
        Path | None, Option("--fasta", metavar="FILE", help="The indexed genome that CRAM files were made with.")
    ] = None

    def within(self, study: StudyFiles, execution: groups.RunOptions) -> StudyFiles:
        """Make these files the target of a study."""
        from csdtools.pipelines.inputs import Alignments

        paths = [*(self.targets or []), *listed_in(self.bam_list, execution)]
        if not paths:
            raise UsageError("there is no target; name a VCF or BCF file, or BAM or CRAM files, or give --bam-list")
        if self.bam_list or any(path.suffix.lower() in (".bam", ".cram") for path in paths):
            if not study.reference:
                raise UsageError("BAM and CRAM files are read at the SNPs of a panel; give a --reference")
            return replace(study, target=paths[0], alignments=Alignments(paths, self.fasta))
        if self.fasta:
            raise UsageError("--fasta and --deaminated need BAM or CRAM files as the target")
        if len(paths) > 1:
            raise UsageError("give one VCF or BCF target; join several with bcftools merge or bcftools concat")
        return replace(study, target=paths[0])


@dataclass(frozen=True)
class WeighedTarget(TargetFiles):
    """These options say how to weigh the reads."""

    deaminated: Annotated[
        bool,
        Option(
            "--deaminated", help="Expect the damage of ancient DNA in BAM or CRAM files, even if few reads show it."
        ),
    ] = False
    ignore_likelihoods: Annotated[
        bool, Option("--ignore-likelihoods", help="Take GT for certain, even if PL or GL shows it to be doubtful.")
    ] = False

    def within(self, study: StudyFiles, execution: groups.RunOptions) -> StudyFiles:
        study = super().within(study, execution)
        if study.alignments:
            if self.ignore_likelihoods:
                raise UsageError("--ignore-likelihoods needs a VCF or BCF target, since reads have no GT")
            return replace(study, alignments=study.alignments._replace(is_deaminated=self.deaminated))
        if self.deaminated:
            raise UsageError("--fasta and --deaminated need BAM or CRAM files as the target")
        return replace(study, ignore_likelihoods=self.ignore_likelihoods)
