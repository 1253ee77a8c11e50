"""The twins of the conjugate models, and the bases of those that are put together from parts."""
