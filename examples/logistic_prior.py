"""Your own prior: crosscheck prototype diabetes --formula 'y ~ .' --prior THIS_FILE:Logistic"""

import pytensor.tensor as pt

from pymc_models import Prior


class Logistic(Prior):
    def logp(self, w):  # at unit scale, with its normalising constant
        return -pt.softplus(w) - pt.softplus(-w)

    def random(self, rng, size):
        return rng.logistic(size=size)
