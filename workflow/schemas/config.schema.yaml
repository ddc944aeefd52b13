$schema: "https://json-schema.org/draft/2020-12/schema"
description: The settings of the csdtools workflow. A setting that is left out takes the command's own default.
type: object
additionalProperties: false
properties:
  target:
    type: string
    description: >-
      The study, as VCF or BCF, or one BAM or CRAM file, or the .bed or .pgen file of a PLINK fileset, which plink2
      converts. With an index, each job reads only its chromosome.
  bam_list: {type: string, description: "A file that lists BAM or CRAM files, in place of a target."}
  fasta: {type: string, description: The indexed genome that CRAM files were made with.}
  deaminated: {type: boolean, default: false, description: "Expect the damage of ancient DNA, as for --deaminated."}
  ignore_likelihoods: {type: boolean, default: false, description: "Take GT for certain, whatever PL or GL says."}
  plink_options: {type: string, default: "", description: "More options for plink2, such as --cow or --geno 0.05."}
  reference:
    type: string
    description: >-
      A phased panel, as .csdp, VCF or BCF, or a pattern such as panel.chr{chrom}.bcf. Without one, nothing is imputed.
  map: {type: string, description: "A genetic map of the whole genome, or a pattern such as chr{chrom}.map."}
  sexes: {type: string, description: "The sexes, as for --sexes. By default, those of a PLINK fileset are used."}
  pedigree: {type: string, description: A pedigree that csd-phase uses to phase children from their parents.}
  results: {type: string, default: results, description: The folder that receives all outputs and logs.}
  regions: {type: string, description: "The regions to process, as for --regions. A chromosome may have at most one."}
  cm: {type: number, minimum: 0, description: "The minimum length of a chunk, in cM."}
  markers: {type: integer, minimum: 2, description: The minimum number of markers in a chunk.}
  overlap_cm: {type: number, minimum: 0, description: "The minimum overlap of two chunks, in cM."}
  overlap_markers: {type: integer, minimum: 2, description: The minimum number of markers that two chunks share.}
  fields: {type: string, description: "The FORMAT fields of the imputed file, such as GT,DS,GP."}
  report: {type: boolean, default: true, description: Write the report of csd-qc.}
  rho: {type: boolean, default: false, description: Also estimate a recombination map.}
  tmrca:
    type: boolean
    default: false
    description: Also estimate the coalescence times of each sample's two haplotypes. This needs sequence data,
      and one map for the whole genome.
  demes:
    type: string
    description: A table of the reference's samples and their demes, with which local ancestry is inferred. The
      reference and any map must each be one file for the whole genome.
  deme_column: {type: [integer, string], description: "The column of that table that has the demes, as for --deme-column."}
  mutation_rate: {type: [number, string], description: "The mutation rate per base and generation, for rho and tmrca."}
  mask: {type: string, description: "A BED file of the bases that were not observed, for rho and tmrca."}
  seed: {type: integer, minimum: 0, description: The seed for random choices.}
