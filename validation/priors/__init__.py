"""The prior lab: audit a shrinkage prior, and sweep it over scales beside others."""
