"""Bayes factors for restrictions of one model: points, directions, intervals and orders."""
