"""The picture of a search: the validation score against each option."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from dela_tf.reports.plots import BLUE, GREY, ORANGE, panel_grid

_LOGARITHMIC_FROM = 20  # The ratio of the largest value to the smallest.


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
