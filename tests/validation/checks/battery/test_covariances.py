import pytest

import analytic
from validation.checks.battery.covariances import check_covariances
from validation.data import Design
from validation.fit.truth import Draws, Truth


@pytest.mark.slow
def test_the_spread_of_many_weights_is_judged_without_bias(rng):
    """Whitening that is fitted and scored on one sample would put exact draws at z = +6."""
    X, y = rng.normal(size=(600, 250)), rng.normal(size=600)
    posterior = analytic.KnownNoise(precision=1, noise_precision=1).fit(X, y)
    truth = Truth(posterior, Design.from_arrays(X, y), rng)
    w = rng.multivariate_normal(posterior.mean, posterior.covariance, (4, 4000))

    def spread(scale):
        draws = Draws(truth, {"w": posterior.mean + scale * (w - posterior.mean)})
        return check_covariances(draws, 1e-3).z_scores["spread of all weights"]

    assert abs(spread(1)) < 3.3
    assert spread(1.005) > 6  # it adds 2.5 to a sum whose standard error is 0.21
