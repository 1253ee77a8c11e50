"""Autocorrelation and agreement of chains, on (chain, draw, series) arrays."""

import numpy as np
from scipy import fft

from validation.bridge.flow.base import Array


def autocorrelation_time(series: Array) -> Array:
    """Draws per effective draw of each series, at least 1: Geyer's initial monotone sequence.

    Deviations are from the mean of all chains, so chains that disagree count as correlated.
    """
    length = series.shape[1]
    shifted = series - series[0, 0]  # so that a constant series is exactly zero, not rounding
    centred = np.moveaxis(shifted - shifted.mean(axis=(0, 1)), 1, -1)
    size = fft.next_fast_len(length + length // 2, real=True)
    spectrum = fft.rfft(centred, size)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    lags = 2 * max(length // 4, 1)
    covariance = fft.irfft(power, size)[:, :lags] / (length - np.arange(lags))
    correlation = covariance / np.where(covariance[:, :1] > 0, covariance[:, :1], 1.0)
    pairs = np.minimum.accumulate(correlation[:, 0::2] + correlation[:, 1::2], axis=1)
    return np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1, 1.0)


def split_r_hat(series: Array) -> Array:
    """Potential scale reduction of each series, with every chain cut in two."""
    half = series.shape[1] // 2
    parts = np.concatenate([series[:, :half], series[:, -half:]])
    within, between = parts.var(axis=1, ddof=1).mean(axis=0), parts.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((half - 1) / half + between / within)
