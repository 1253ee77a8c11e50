"""Comparing models: likelihoods, averages, empirical Bayes and every subset of terms."""
