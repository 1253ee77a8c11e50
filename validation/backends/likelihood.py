from validation.backends.premises.likelihood import LikelihoodMass as Likelihood
from validation.backends.premises.likelihood import likelihood_of

__all__ = ["Likelihood", "likelihood_of"]
