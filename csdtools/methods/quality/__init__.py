"""The statistics of csd-qc, by site, sample and region."""
