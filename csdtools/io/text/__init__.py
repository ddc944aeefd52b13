"""Text inputs: genetic maps, masks, pedigrees, demes, sample lists and alignments."""
