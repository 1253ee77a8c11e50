"""Integrate out the many effects of a model given its few other parameters, from gradients.

A few thousand draws cannot show how dozens of effects depend on their scales, but the gradient can.
Its differences `split` the coordinates into a few *outer* ones, θ, and many *inner* ones. The inner
are integrated out at each θ, and only the outer are bridged. Given θ, the inner may be jointly
`gaussian`, `independent`, or nearly Gaussian (`laplace`). Each method tests that structure against
the density itself, and if it fails, the whole posterior is bridged.
"""
