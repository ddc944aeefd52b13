$schema: "https://json-schema.org/draft/2020-12/schema"
description: Settings of the csdtools workflow. One that is left out has the command's default.
type: object
additionalProperties: false
required: [target]
properties:
  target: {type: string, description: "The study, as VCF or BCF. With an index, each job reads only its chromosome."}
  reference: {type: string, description: "A phased panel, as .csdp, VCF or BCF. Without one, nothing is imputed."}
  map: {type: string, description: A genetic map of the whole genome.}
  pedigree: {type: string, description: For phasing.}
  results: {type: string, default: results, description: The folder for all that is made.}
  regions: {type: string, description: "As for --regions, with one part of each chromosome at most."}
  cm: {type: number, minimum: 0, description: The least length of a chunk.}
  markers: {type: integer, minimum: 2, description: The fewest markers of a chunk.}
  overlap_cm: {type: number, minimum: 0}
  overlap_markers: {type: integer, minimum: 2}
  fields: {type: string, description: "Of the imputed file, such as GT,DS,GP."}
  rho: {type: boolean, default: false, description: Also estimate a recombination map.}
  tmrca: {type: boolean, default: false, description: "Also estimate each sample's times. It needs sequence data."}
  mutation_rate: {type: [number, string], description: For those two.}
  mask: {type: string, description: "For those two, as BED."}
  seed: {type: integer, minimum: 0}
