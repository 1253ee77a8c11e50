"""Point estimates. Penalties add to the residual sum of squares and spare the intercept."""
