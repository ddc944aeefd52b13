"""Score a result against the truth."""
