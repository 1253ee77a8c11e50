"""Where the exact models and their PyMC twins meet."""
