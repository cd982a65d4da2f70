"""The plots. Each returns a Matplotlib figure, and shows names as they are spelt."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter
from scipy.cluster.hierarchy import leaves_list, linkage

from dela_tf.support.errors import printable

BLUE, ORANGE, GREY = "#2166ac", "#c4560c", "#777777"
_WIDTH, _LONGEST_NAME = 11, 44

_LOGARITHMIC_FROM = 20  # The ratio of the largest value to the smallest.


def learning_curves(history: Mapping[str, Sequence[float]]) -> Figure:
    """The losses and the validation score by epoch, from `Classifier.history_`."""
    curves = {"loss": "training loss", "val_loss": "validation loss"}
    curves["val_cross_entropy"] = "validation cross entropy"
    scores = {k: k[4:].replace("_", " ") for k in history if k[:4] == "val_" and k not in curves}
    figure, panels = _figure(_WIDTH, 3.4, columns=1 + bool(scores))
    for axes, lines in zip(panels, (curves, scores), strict=False):
        for key, colour in zip([k for k in lines if k in history], (BLUE, ORANGE), strict=False):
            title = lines[key] if lines is curves else f"validation {lines[key]}"
            values = np.array(history[key], float)
            axes.plot(np.arange(len(values)) + 1, values, ".-", color=colour, label=title)
        if "best_epoch" in history:
            axes.axvline(history["best_epoch"][-1], color=GREY, linestyle=":", label="epoch kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch")
        axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure


def calibration_plot(bins: Sequence[Mapping[str, float]]) -> Figure:
    """How often a label holds against its score, from `metrics.calibration`."""
    cells, score, share = (np.array([b[key] for b in bins]) for key in ("cells", "score", "share"))
    figure, (axes, counts) = _figure(_WIDTH, 3.2, columns=2)
    axes.plot((0, 1), (0, 1), ":", color=GREY, label="perfect")
    error = 2 * np.sqrt(score * (1 - score) / cells)
    axes.errorbar(score, share, error, fmt="o-", color=BLUE, label="model, ± 2 standard errors")
    axes.set(xlabel="score", ylabel="share of labels that hold", xlim=(0, 1), ylim=(0, 1.03))
    axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    counts.bar(np.minimum(np.floor(score * 10), 9) / 10 + 0.05, cells, 0.09, color=BLUE, log=True)
    counts.set(xlabel="score", ylabel="row and label pairs", xlim=(0, 1), ylim=(0.8, None))
    return figure


def automation_plot(points: Sequence[Mapping[str, float]]) -> Figure:
    """The precision of the applied tags against the share of rows that are tagged, surest first."""
    share, precision = (np.array([p[key] for p in points], float) for key in ("share", "precision"))
    figure, (axes,) = _figure(_WIDTH, 3.2)
    axes.plot(share, precision, "o-", color=BLUE, clip_on=False)
    axes.set(
        xlabel="share of rows tagged without a person, surest first",
        ylabel="precision",
        xlim=(0, 1),
    )
    axes.set_ylim(max(0, min(0.9, np.nanmin([*precision, 1]) - 0.03)), 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(alpha=0.3)
    return figure


def confusion_plot(pairs: Sequence[Mapping[str, Any]]) -> Figure:
    """The labels most often confused, from `metrics.confusions`."""
    names = [f"{_short(pair['missed'])}  →  {_short(pair['given'])}" for pair in pairs]
    figure, (axes,) = _figure(_WIDTH, 0.8 + 0.25 * len(pairs))
    axes.bar_label(axes.barh(range(len(pairs)), [p["rows"] for p in pairs], color=BLUE), padding=3)
    _name_rows(axes, names)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("rows (missed label → label applied instead)")
    return figure


def drivers_plot(
    drivers: Sequence[tuple[str, float]], title: str = "", unit: str = "effect"
) -> Figure:
    """One label's entry of `label_drivers` or `row_drivers`."""
    figure, (axes,) = _figure(5.2, 1 + 0.25 * max(1, len(drivers)))
    effects = [effect for _, effect in drivers]
    axes.barh(range(len(effects)), effects, color=[BLUE if e > 0 else ORANGE for e in effects])
    axes.axvline(0, color=GREY, linewidth=0.8)
    _name_rows(axes, [_short(name) for name, _ in drivers])
    figure.suptitle(_short(title), parse_math=False, fontsize="medium", fontweight="bold")
    axes.set_xlabel(unit)
    return figure


def gates_plot(probabilities: np.ndarray, names: Sequence[str] | None = None) -> Figure:
    """The probability that each latent feature is useless for each label, (labels, latent).

    Labels with like gates are neighbours, and so are like features. With `names`, the figure
    grows so that every one can be read; without, it keeps to one screen.
    """
    rows, columns = _clustered(probabilities), _clustered(probabilities.T)
    height = 5.0 if names is None else 1.3 + 0.17 * len(rows)
    figure, (axes,) = _figure(_WIDTH, height)
    shown = probabilities[np.ix_(rows, columns)]
    image = axes.imshow(shown, "RdBu_r", aspect="auto", interpolation="none", vmin=0, vmax=1)
    bar = figure.colorbar(image, location="top", aspect=50, fraction=0.4 / height, pad=0.1 / height)
    bar.set_label("probability that the latent feature is non-informative for the label")
    axes.set(xlabel=f"{len(columns)} latent features", xticks=[])
    if names is None:
        axes.set(ylabel=f"{len(rows)} labels", yticks=[])
    else:
        _name_rows(axes, [_short(names[row]) for row in rows], fontsize=8)
    return figure


def panel_grid(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, three to a row."""
    columns = min(3, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(6.5, 4.6 * columns), 0.4 + 3.2 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _clustered(values: np.ndarray) -> np.ndarray:
    return leaves_list(linkage(values, "ward")) if len(values) > 1 else np.arange(len(values))


def _figure(width: float, height: float, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _name_rows(axes: Axes, names: list[str], **style: Any) -> None:
    axes.set_yticks(range(len(names)), names, parse_math=False, usetex=False, **style)
    axes.set_ylim(max(1, len(names)) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _short(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


class Trial(Protocol):
    """What is drawn of a trial."""

    @property
    def number(self) -> int: ...
    @property
    def options(self) -> Mapping[str, object]: ...
    @property
    def score(self) -> float | None: ...
    @property
    def pruned(self) -> bool: ...


def search_plot(trials: Sequence[Trial], best: Trial, objective: str) -> Figure:
    """Draw one panel for each searched option, from the fields of a `SearchResult`."""
    scored, names = [trial for trial in trials if trial.score is not None], list(best.options)
    kinds = (
        ("stopped early", [t for t in scored if t.pruned], "x", GREY, 30),
        ("trained in full", [t for t in scored if not t.pruned], "o", BLUE, 30),
        ("defaults", [t for t in scored if t.number == 1], "s", "black", 70),
        ("kept", [best], "*", ORANGE, 110),
    )
    figure, panels = panel_grid(len(names))
    for axes, name in zip(panels, names, strict=True):
        numbers = [v for t in scored if isinstance(v := t.options[name], int | float)]
        for title, chosen, marker, colour, size in kinds:
            drawn = [t for t in chosen if not numbers or t.options[name] is not None]
            values = [t.options[name] if numbers else str(t.options[name]) for t in drawn]
            axes.scatter(values, [t.score for t in drawn], size, colour, marker=marker, label=title)  # type: ignore[arg-type]
        if numbers and 0 < min(numbers) * _LOGARITHMIC_FROM < max(numbers):
            axes.set_xscale("log")
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set(
            xlabel="β" if name == "beta" else name.replace("_", " "),
            ylabel=objective.replace("_", " "),
        )
        axes.grid(alpha=0.3)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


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
