"""Local trees along the genome."""
