"""The evidence estimator against R's bridgesampling and PyMC's SMC, on exact targets."""
