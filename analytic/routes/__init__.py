"""Ways to a posterior and its evidence that owe nothing to MCMC. `choice` lists them."""
