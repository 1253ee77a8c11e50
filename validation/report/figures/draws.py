"""Plots of stored draws. Each holds only the few draws that it shows."""

import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from validation.core.arrays import Array
from validation.core.text import shortened
from validation.report.blocks import Plot
from validation.report.figures import (
    ALARM,
    HALF_WIDTH,
    MUTED,
    SAMPLED,
    UndrawableError,
    subplots,
    wrapped,
)
from validation.report.wording import number

Quantities = Mapping[str, Array]
"""Each one's draws, shaped (chain, draw), by its label."""

TRACED = 4  # quantities
_LEAST_DRAWS = 20
_TRACED_DRAWS = 2000
_RANKED_DRAWS = 250  # the rank test assumes independent draws, and its cost grows with them
_BINS = 36


def chains(quantities: Quantities, trace: Any) -> Iterator[Plot]:
    """Trace and rank plots of the quantities, and the energy if the sampler recorded it."""
    import xarray as xr

    values = np.dstack(list(quantities.values()))
    count, length, across = values.shape
    if length < _LEAST_DRAWS:
        return
    labels = [shortened(label, 30) for label in quantities]
    coords = {"chain": range(count), "draw": range(length)}
    draws = xr.DataArray(
        values, coords | {"quantity": labels if len({*labels}) == across else [*quantities]}
    )

    def row(function: str, most: int) -> Any:
        thinned = {"posterior": draws[:, :: -(-length // most)].to_dataset(name="value").copy(True)}
        return partial(_arviz, function, thinned, 2.7 * across, col_wrap=across)

    caption = "The chains should overlap, with no drift and no flat stretch."
    yield Plot("Trace", caption, row("plot_trace", _TRACED_DRAWS))
    caption = (
        "Each chain's ranks, thinned, against uniform. Lines should stay close to zero. "
        "ArviZ flags one healthy panel in a hundred; the verdict does not use its test."
    )
    yield Plot("Rank", caption, row("plot_rank", _RANKED_DRAWS))
    if "energy" in trace.children.get("sample_stats", {}):
        caption = "The two curves should be alike; if not, the sampler explores the tails slowly."
        groups = {"sample_stats": trace["sample_stats"].to_dataset()}
        yield Plot("Energy", caption, partial(_arviz, "plot_energy", groups), wide=False)


def replicates(trace: Any) -> Iterator[Plot]:
    """Of a regression, with a panel for each of its first four responses."""
    if "observed_data" in trace.children and trace["observed_data"].sizes["row"] > 1:
        names = ("observed_data", "posterior_predictive")
        groups = {name: trace[name].to_dataset().isel(response=slice(4)) for name in names}
        caption = (
            "The observed y (dark) among replicates. This judges the model's fit, which the "
            "verdict does not."
        )
        yield _predictive("posterior", groups, caption, cols=["response"])


def simulated(trace: Any) -> Iterator[Plot]:
    """For each observed variable, replicates from the prior and from the posterior."""
    for key, observed in trace.children.get("observed_data", {}).items():
        if observed.size < 2:
            continue
        name = shortened(observed.attrs["name"], 30)
        for source in ("prior", "posterior"):
            if key in trace.children.get(group := f"{source}_predictive", ()):
                groups = {
                    each: trace[each][key].to_dataset(name=name.replace("/", "∕"))
                    for each in ("observed_data", group)
                }
                caption = f"The observed {name} (dark) among data simulated from the {source}."
                yield _predictive(source, groups, caption, visuals={"observed_dist": {}})


def _predictive(source: str, groups: dict[str, Any], caption: str, **options: Any) -> Plot:
    group = f"{source}_predictive"
    options |= {"kind": "ecdf", "group": group, "num_samples": min(20, groups[group].sizes["draw"])}
    draw = partial(_arviz, "plot_ppc_dist", groups, **options)
    return Plot(f"{source.title()} predictive", caption, draw, wide=False)


def _arviz(function: str, groups: dict[str, Any], width: float = HALF_WIDTH, **options: Any) -> Any:
    import arviz_plots
    import xarray as xr
    from arviz_base.labels import NoVarLabeller

    if function == "plot_rank" and arviz_plots.__version__ < "1":
        # It simulates its band in a Python loop, for half a minute a plot at its defaults.
        options["stats"] = {"ecdf_pit": {"n_simulations": 300}}
    options["figure_kwargs"] = {"figsize": (width, 2.3), "layout": "constrained"}
    draw, data = getattr(arviz_plots, function), xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            drawn = draw(data, backend="matplotlib", labeller=NoVarLabeller(), **options)
        except (ValueError, ZeroDivisionError, OverflowError) as error:
            # Broken draws, such as a chain that never moves, are just when the page is needed.
            raise UndrawableError(f"ArviZ could not draw this: {error}") from None
    return drawn.viz["figure"].item()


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
