"""The audit of a prior that a user has written, which comes before any fit with it."""
