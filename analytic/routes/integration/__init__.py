"""Importance sampling by randomised quasi-Monte Carlo, with no Markov chain."""
