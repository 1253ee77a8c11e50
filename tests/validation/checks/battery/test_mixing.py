import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from validation.checks.battery.health import mixing
from validation.fit.truth import Quantity


@pytest.mark.parametrize("length", [301, 1000])
def test_r_hat_and_effective_sizes_are_those_of_arviz(length, rng):
    sticky = signal.lfilter([1], [1, -0.8], rng.normal(size=(4, length)))
    apart, wider = sticky + np.arange(4)[:, None], sticky * np.arange(1, 5)[:, None]
    series = np.stack([sticky, np.exp(sticky), sticky.round(), 1.0 * (sticky > 0), apart, wider])
    r_hat, bulk, tail = mixing(series)
    assert r_hat == pytest.approx(array_stats.rhat(series), rel=1e-9)
    # Where chains disagree the autocorrelations never fall, and ArviZ leaves out the last 4 lags.
    slack = np.where(r_hat > 1.1, 4 / (length // 2), 1e-9)
    assert (abs(bulk / array_stats.ess(series, method="bulk") - 1) <= slack).all()
    assert (
        abs(tail / array_stats.ess(series, method="tail", prob=(0.05, 0.95)) - 1) <= slack
    ).all()


@pytest.mark.parametrize("shape", [(), (3,), (3, 2)])
def test_a_quantitys_quantiles_are_those_of_numpy(shape, rng):
    sample, levels = rng.normal(size=(50, *shape)), [0, 0.013, 0.5, 0.99, 1]
    found = Quantity([], None, sample).quantiles(levels)
    assert found == pytest.approx(np.quantile(sample, levels, axis=0), abs=1e-14)
