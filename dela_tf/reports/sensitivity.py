"""The paper's plot of a metric against beta."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from dela_tf.reports.plots import panel_grid


def sensitivity_plot(
    results: Sequence[dict[str, Any]], metric: str = "average_precision"
) -> Figure:
    """One panel per data set and one line per model, from results that each carry a `beta`."""
    names = list(dict.fromkeys(result["dataset"] for result in results))
    betas = sorted({result["beta"] for result in results})
    figure, panels = panel_grid(len(names))
    for axes, name in zip(panels, names, strict=True):
        own = sorted((r for r in results if r["dataset"] == name), key=lambda r: r["beta"])
        for model in dict.fromkeys(result["model"] for result in own):
            line = [result for result in own if result["model"] == model]
            mean, std = ([result[part][metric] for result in line] for part in ("mean", "std"))
            places = [betas.index(result["beta"]) for result in line]  # 0 has no logarithm.
            axes.errorbar(places, mean, std, marker="o", capsize=3, label=model)
        axes.set_xticks(range(len(betas)), [f"{beta:g}" for beta in betas], fontsize=8)
        axes.set_title(f"{name} ({len(own[0]['folds'])} of 10 folds)", parse_math=False)
        axes.set(xlabel="β", ylabel=metric.replace("_", " "))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
