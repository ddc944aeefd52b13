"""Times to common ancestors along the genome."""
