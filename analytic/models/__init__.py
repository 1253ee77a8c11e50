"""The conjugate models, one to a file, and the bases of those that are put together from parts."""
