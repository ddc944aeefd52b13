"""The discretised sequentially Markov conditional sampling distribution."""
