"""Exact mathematics on arrays."""
