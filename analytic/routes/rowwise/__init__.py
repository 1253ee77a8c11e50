"""The route for any likelihood, under any prior and with any groups.

Group effects that nest are integrated out level by level (`nest`), and any others are whitened
(`crossed`). That leaves a density of a few parameters (`outer`), whose modes are found (`search`)
and about which quasi-Monte Carlo integrates (`route`). A prior on the slopes that is not Gaussian
is met by a change of variables (`shrunk`).
"""
