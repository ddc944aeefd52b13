"""The page and the tables of csd-qc."""
