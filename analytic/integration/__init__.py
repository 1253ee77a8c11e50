"""Posteriors that are integrated numerically over a few dimensions, with no Markov chain."""
