"""Priors that PyMC lacks, and the way to add one."""
