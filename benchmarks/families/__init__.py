"""Measurements of the likelihood families."""
