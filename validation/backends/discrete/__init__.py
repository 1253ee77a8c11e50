"""Discrete latent variables, summed out of a model of any framework.

`grid` finds the values that they take, `structure` which terms each entry acts on, and `tables`
those terms at every combination. `elimination` does the sum, `terms` shares it among the model's
other terms, and `summed` is the resulting continuous back end.
"""
