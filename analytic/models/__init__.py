"""One file per Bayesian model."""
