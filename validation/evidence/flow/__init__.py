"""An invertible map that carries the posterior to a standard normal, fitted layer by layer.

Bridging to a fitted flow follows Jia and Seljak (2019), "Normalizing constant estimation with
Gaussianized bridge sampling". A greedy `search` picks the layers that make the log importance
weights most nearly constant. Each is fitted in closed form, to gradients where that helps, which
removes most sampling noise. With no gradient, finite differences stand in if they are affordable.
"""
