"""Evidence, probabilities and averages over several models of the same responses."""
