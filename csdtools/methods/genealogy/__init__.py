"""The genealogy of a sample along the genome, and the long segments that its haplotypes share."""
