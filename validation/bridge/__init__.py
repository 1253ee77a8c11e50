"""Evidence by bridge sampling: an estimator on plain arrays, and an adapter for PyMC models."""
