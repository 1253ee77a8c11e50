"""ArviZ's diagnostic plots of a stored trace."""

import warnings
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_base.labels import NoVarLabeller

from validation.core.colours import MUTED, SAMPLED
from validation.core.text import shortened
from validation.report.page import data_uri, panel_grid, plot_style

_LEAST_DRAWS = 20
_TRACED_DRAWS = 2000
_RANKED_DRAWS = 250  # the rank test assumes independent draws, and its cost grows with them

# ArviZ 0.8 simulates its band in a Python loop, for half a minute a plot at its defaults.
_RANK_OPTIONS = (
    {"stats": {"ecdf_pit": {"n_simulations": 300}}} if arviz_plots.__version__ < "1" else {}
)
Figure = dict[str, str]


def diagnostic_figures(draws: xr.DataArray, trace: xr.DataTree) -> list[Figure]:
    """Trace and rank plots of `draws`, (chain, draw, quantity), then what else `trace` allows."""
    if draws.sizes["draw"] < _LEAST_DRAWS:
        return []
    count = draws.sizes["quantity"]
    labels = [shortened(label, 30) for label in draws["quantity"].values]
    if len(set(labels)) == count:
        draws = draws.assign_coords(quantity=labels)
    row: dict[str, Any] = {"labeller": NoVarLabeller(), "col_wrap": count}
    figures = [
        _figure(
            "Trace",
            "The chains should overlap, with no drift and no flat stretch.",
            arviz_plots.plot_trace,
            _thinned(draws, _TRACED_DRAWS),
            2.7 * count,
            **row,
        ),
        _figure(
            "Rank",
            "Each chain's ranks, thinned, against uniform. Lines should stay close to zero. "
            "ArviZ flags one healthy panel in a hundred; the verdict does not use its test.",
            arviz_plots.plot_rank,
            _thinned(draws, _RANKED_DRAWS),
            2.7 * count,
            **row | _RANK_OPTIONS,
        ),
    ]
    if "energy" in trace.children.get("sample_stats", {}):
        caption = "The two curves should be alike; if not, the sampler explores the tails slowly."
        figures.append(_figure("Energy", caption, arviz_plots.plot_energy, trace, 5.3))
    if "observed_data" in trace.children and trace["observed_data"].sizes["row"] > 1:
        responses = min(4, trace["observed_data"].sizes["response"])
        groups = ("observed_data", "posterior_predictive")
        data = {g: trace[g].to_dataset().isel(response=slice(responses)) for g in groups}
        caption = (
            "The observed y (dark) among replicates. "
            "This judges the model's fit, which the verdict does not."
        )
        options = {
            "kind": "ecdf",
            "num_samples": min(20, data[groups[1]].sizes["draw"]),
            "cols": ["response"],
            "labeller": NoVarLabeller(),
        }
        figures.append(
            _figure(
                "Posterior predictive",
                caption,
                arviz_plots.plot_ppc_dist,
                xr.DataTree.from_dict(data),
                5.3,
                **options,
            )
        )
    return figures


def divergence_figure(draws: xr.DataArray, trace: xr.DataTree) -> Figure:
    """Of two quantities. A positive one is on a log scale, where a funnel shows."""
    x, y = draws.values.reshape(-1, 2).T
    divergent = trace["sample_stats"].to_dataset()["diverging"].values.ravel().astype(bool)
    with plot_style():
        figure, axes = panel_grid(1)
        figure.set_size_inches(5.3, 2.8)
        axes.scatter(x, y, s=4, color=SAMPLED, alpha=0.3, linewidths=0)
        axes.scatter(x[divergent], y[divergent], s=12, color="#b3261e", linewidths=0)
        for axis, values, label in zip("xy", (x, y), draws["quantity"].values, strict=True):
            scale = "log" if 0 < 10 * values.min() < values.max() else "linear"
            axes.set(**{f"{axis}label": shortened(label, 30), f"{axis}scale": scale})
        caption = "The divergent draws (red), in the two quantities in which they stand out most."
        return {"title": "Divergences", "caption": caption, "src": data_uri(figure)}


def predictive_figures(trace: xr.DataTree) -> list[Figure]:
    """For each observed variable, replicates from the prior and from the posterior."""
    figures = []
    for key, observed in trace.children.get("observed_data", xr.DataTree()).to_dataset().items():
        name = shortened(observed.attrs["name"], 30)
        for source in ("prior", "posterior"):
            if key in trace.children.get(group := f"{source}_predictive", ()) and observed.size > 1:
                data = {
                    g: trace[g].to_dataset()[[key]].rename({key: name.replace("/", "∕")})
                    for g in ("observed_data", group)
                }
                options: dict[str, Any] = {
                    "kind": "ecdf",
                    "num_samples": 20,
                    "group": group,
                    "visuals": {"observed_dist": {}},
                }
                caption = f"The observed {name} (dark) among data simulated from the {source}."
                tree = xr.DataTree.from_dict(data)
                figures.append(
                    _figure(
                        f"{source.title()} predictive",
                        caption,
                        arviz_plots.plot_ppc_dist,
                        tree,
                        5.3,
                        **options,
                    )
                )
    return figures


def learning_figure(posterior: xr.DataArray, prior: xr.DataArray) -> Figure:
    """As CDFs, so that a vague prior does not flatten the picture."""
    count, levels = posterior.sizes["quantity"], np.linspace(0.002, 0.998, 200)
    down = -(-count // 4)
    with plot_style():
        figure, panels = panel_grid(4, down, 1.5 * down, sharey=True, squeeze=False)
        for k, axes in enumerate(panels.flat):
            axes.set_visible(k < count)
            if k < count:
                before, after = (np.quantile(each[..., k], levels) for each in (prior, posterior))
                axes.plot(before, levels, color=MUTED)
                axes.plot(after, levels, color=SAMPLED)
                reach = after[-1] - after[0]
                limits = (
                    max(after[0] - reach, min(before[0], after[0])),
                    min(after[-1] + reach, max(before[-1], after[-1])),
                )
                axes.set(title=shortened(str(posterior["quantity"].values[k]), 30), xlim=limits)
                axes.locator_params(nbins=4)
        caption = (
            "Cumulative distributions of the prior (grey) and the posterior "
            "(blue), about the posterior."
        )
        return {"title": "Prior and posterior", "caption": caption, "src": data_uri(figure)}


def _thinned(draws: xr.DataArray, most: int) -> xr.DataTree:
    step = -(-draws.sizes["draw"] // most)
    return xr.DataTree.from_dict({"posterior": draws[:, ::step].to_dataset(name="value")})


def _figure(
    title: str,
    caption: str,
    plot: Any,
    data: Any,
    width: float,
    **options: Any,
) -> Figure:
    with plot_style(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        layout = {"figsize": (width, 2.3), "layout": "constrained"}
        try:
            drawn = plot(data, backend="matplotlib", figure_kwargs=layout, **options)
        except (ValueError, ZeroDivisionError, OverflowError) as error:
            # Broken draws, such as a chain that never moves, are just when the report is needed.
            return {"title": title, "caption": f"ArviZ could not draw this: {error}", "src": ""}
        return {"title": title, "caption": caption, "src": data_uri(drawn.viz["figure"].item())}
