"""Local ancestry."""
