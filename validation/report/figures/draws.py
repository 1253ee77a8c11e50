"""Plots of stored draws. Each holds only the few draws that it shows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from validation.core.arrays import Array
from validation.core.chains import autocorrelation_time
from validation.core.text import shortened
from validation.report.blocks import Plot
from validation.report.figures import (
    ALARM,
    EXACT,
    HALF_WIDTH,
    MUTED,
    PALETTE,
    SAMPLED,
    subplots,
    wrapped,
)
from validation.report.figures.curves import Curve, Panel, band, plot
from validation.report.wording import number

Quantities = Mapping[str, Array]
"""Each one's draws, shaped (chain, draw), by its label."""

TRACED = 4  # quantities
_LEAST_DRAWS = 20
_STRETCHES = 150  # of a trace, each shown by its lowest and highest draw
_RANKED_DRAWS = 250
_RANK_LEVELS = np.linspace(0, 1, 41)
_RANK_ALARMS = 0.01
_REPLICATES = 20
_BINS = 36


def chains(quantities: Quantities, trace: Any) -> Iterator[Plot]:
    """Trace and rank plots of the quantities, and the energy if the sampler recorded it."""
    if min(values.shape[1] for values in quantities.values()) < _LEAST_DRAWS:
        return
    labels = [shortened(label, 30) for label in quantities]
    labels = labels if len({*labels}) == len(labels) else [*quantities]
    values = [np.asarray(each, float) for each in quantities.values()]
    caption = "The chains should overlap, with no drift and no flat stretch."
    yield plot("Trace", caption, [*map(_trace, labels, values)])
    caption = (
        "Each chain's ranks, thinned, against uniform. Fewer than one healthy panel in a hundred "
        "has a line that leaves the band. The verdict does not use this test."
    )
    yield plot("Rank", caption, [*map(_ranks, labels, values)])
    if "energy" in trace.children.get("sample_stats", {}):
        caption = "The two curves should be alike; if not, the sampler explores the tails slowly."
        yield plot("Energy", caption, [_energy(trace["sample_stats"]["energy"].values)], wide=False)


def _colour(chain: int) -> str:
    return PALETTE[chain % len(PALETTE)]


def _trace(label: str, draws: Array) -> Panel:
    """A long chain is reduced to its extremes, which thinning would miss."""
    length = draws.shape[1]
    size = -(-length // _STRETCHES)
    stretches = np.pad(draws, ((0, 0), (0, -length % size)), "edge").reshape(len(draws), -1, size)
    starts, curves = np.arange(0, length, size), []
    for chain, own in enumerate(stretches):
        kept = np.unique(starts + np.stack([own.argmin(1), own.argmax(1)]))
        curves.append(Curve(kept, draws[chain, kept], _colour(chain), 0.6, 0.7))
    return Panel(label, "draw", curves)


@np.errstate(all="ignore")
def _ranks(label: str, draws: Array) -> Panel:
    """Each chain's share of draws below each pooled quantile, less its expectation.

    For independent draws that share is hypergeometric, and the band is Bonferroni's over it.
    """
    if len(draws) == 1:
        draws = draws[0, : draws.size // 2 * 2].reshape(2, -1)
    count, length = draws.shape
    centred = draws - draws.mean(1, keepdims=True)  # or chains that disagree would be thinned away
    step = max(length / _RANKED_DRAWS, 2 * autocorrelation_time(centred[..., None])[0])
    thinned = draws[:, :: int(np.ceil(min(step, length / _LEAST_DRAWS)))]
    # Draw by draw, so that ties are shared evenly among the chains.
    ranks = thinned.T.ravel().argsort(kind="stable").argsort().reshape(-1, count)
    cuts = np.rint(_RANK_LEVELS * ranks.size)
    levels, shares = cuts / ranks.size, (ranks[..., None] < cuts).mean(0)
    limit = -special.ndtri(_RANK_ALARMS / (2 * shares.size))
    sd = np.sqrt(levels * (1 - levels) * (count - 1) / (ranks.size - 1))
    lines = [Curve(levels, own - levels, _colour(chain)) for chain, own in enumerate(shares)]
    return Panel(label, "fractional rank", [band(levels, limit * sd), *lines])


@np.errstate(all="ignore")
def _energy(energy: Array) -> Panel:
    """With the Bayesian fraction of missing information of Betancourt (2016)."""
    level, change = energy - energy.mean(), np.diff(energy)
    fraction = ((change**2).mean(1) / energy.var(1)).min()
    curves = [
        Curve(*_smoothed(level), SAMPLED, 1.5, name="marginal"),
        Curve(*_smoothed(change), PALETTE[1], 1.5, name="transition"),
    ]
    return Panel(f"lowest E-BFMI of a chain: {fraction:.2f}", "energy, centred", curves)


def _smoothed(values: Array) -> tuple[Array, Array]:
    """A kernel density estimate, with Scott's bandwidth."""
    if not 0 < (width := values.std() * values.size**-0.2) < np.inf:
        return np.zeros(1), np.full(1, np.nan)
    counts, edges = np.histogram(values, 150, (values.min() - 2 * width, values.max() + 2 * width))
    x = (edges[:-1] + edges[1:]) / 2
    kernel = np.exp(-(((x[:, None] - x) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    return x, kernel @ counts / values.size


def replicates(trace: Any) -> Iterator[Plot]:
    """Of a regression, with a panel for each of its first four responses."""
    if "observed_data" in trace.children and trace["observed_data"].sizes["row"] > 1:
        observed, drawn = (trace[group]["y"] for group in ("observed_data", "posterior_predictive"))
        panels = [
            _distributions(str(name), observed.values[..., j], drawn.values[..., j])
            for j, name in enumerate(observed["response"].values[:4])
        ]
        caption = (
            "The observed y (dark) among replicates. This judges the model's fit, which the "
            "verdict does not."
        )
        yield plot("Posterior predictive", caption, panels, wide=len(panels) > 1)


def simulated(trace: Any) -> Iterator[Plot]:
    """For each observed variable, replicates from the prior and from the posterior."""
    for key, observed in trace.children.get("observed_data", {}).items():
        if observed.size < 2:
            continue
        name = shortened(observed.attrs["name"], 30)
        for source in ("prior", "posterior"):
            if key in trace.children.get(group := f"{source}_predictive", ()):
                caption = f"The observed {name} (dark) among data simulated from the {source}."
                panel = _distributions(name, observed.values, trace[group][key].values)
                yield plot(f"{source.title()} predictive", caption, [panel], wide=False)


def _distributions(name: str, observed: Array, drawn: Array) -> Panel:
    """The empirical CDFs of the data and of some (chain, draw, ...) replicates."""
    sets = [*drawn.reshape(-1, observed.size)[:_REPLICATES], observed.ravel()]
    finite = [np.sort(each[np.isfinite(each)].astype(float)) for each in sets]
    every = np.concatenate(finite)
    x = np.linspace(every.min(), every.max(), 200) if every.size else np.full(1, np.nan)
    *others, own = (np.searchsorted(each, x, "right") / observed.size for each in finite)
    curves = [*(Curve(x, each, opacity=0.3) for each in others), Curve(x, own, EXACT, 1.6)]
    return Panel("cumulative share", shortened(name, 30), curves)


def divergences(pair: Quantities, trace: Any) -> Plot:
    """A positive quantity is on a log scale, where a funnel shows."""
    divergent = trace["sample_stats"]["diverging"].values.astype(bool)

    def draw() -> Any:
        x, y = pair.values()
        figure, axes = subplots(height=2.3, width=HALF_WIDTH)
        axes.scatter(x, y, s=4, color=SAMPLED, alpha=0.3, linewidths=0)
        axes.scatter(x[divergent], y[divergent], s=12, color=ALARM, linewidths=0)
        for axis, (label, values) in zip("xy", pair.items(), strict=True):
            scale = "log" if 0 < 10 * values.min() < values.max() else "linear"
            axes.set(**{f"{axis}label": shortened(label, 30), f"{axis}scale": scale})
        return figure

    caption = "The divergent draws (red), in the two quantities in which they stand out most."
    return Plot("Divergences", caption, draw, wide=False)


def learning(prior: Quantities, posterior: Quantities) -> Plot:
    """As CDFs, so that a vague prior does not flatten the picture."""

    def draw() -> Any:
        levels = np.linspace(0.002, 0.998, 200)
        figure, panels = wrapped(len(posterior), 4, 1.4, 2.37, sharey=True)
        for axes, label in zip(panels, posterior, strict=True):
            before, after = (np.quantile(each[label], levels) for each in (prior, posterior))
            axes.plot(before, levels, color=MUTED)
            axes.plot(after, levels, color=SAMPLED)
            reach = after[-1] - after[0]
            low = np.clip(before[0], after[0] - reach, after[0])
            high = np.clip(before[-1], after[-1], after[-1] + reach)
            axes.set(title=shortened(label, 30), xlim=(low, high))
            axes.locator_params(nbins=4)
        return figure

    caption = "Cumulative distributions of the prior (grey) and the posterior (blue), zoomed in."
    return Plot("Prior and posterior", caption, draw)


def panel(label: str, draws: Array, x: Array, density: Array) -> dict[str, Any]:
    """A histogram of the draws and a curve, as SVG points in a box 100 wide and 40 high."""
    counts, edges = np.histogram(draws, np.linspace(x[0], x[-1], _BINS + 1))
    heights = counts / draws.size / np.diff(edges)
    top = max(heights.max(), density.max())

    def points(xs: Array, ys: Array) -> str:
        across, up = 100 * (xs - x[0]) / (x[-1] - x[0]), 40 - 38 * ys / top
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across, up, strict=True))

    digits = 2 + int(max(0, np.log10(np.abs(x).max() / (x[-1] - x[0])) + 1))
    return {
        "label": label,
        "bars": points(np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0]),
        "curve": points(x, density),
        "low": number(x[0], digits),
        "high": number(x[-1], digits),
        "outside": 1 - counts.sum() / draws.size,
    }
