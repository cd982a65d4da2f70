"""Benchmark results as tables: for the terminal, and as CSV, Markdown and LaTeX."""

import io
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dela_tf.data.writers import write_csv
from dela_tf.metrics import PAPER_METRICS
from dela_tf.metrics.comparison import FEWEST_DATASETS
from dela_tf.support.files import write_json, write_text

Table = list[list[str]]  # The first row is the header.
Results = Sequence[dict[str, Any]]

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\n": " ",
}


def number(value: float | None, digits: int = 4) -> str:
    """A figure, or "n/a" where it is undefined."""
    return "n/a" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def span(interval: Sequence[float | None] | None, digits: int = 4) -> str:
    """An interval as "low to high", or nothing where there is none."""
    return " to ".join(number(end, digits) for end in interval) if interval else ""


def spread(result: dict[str, Any], metric: str, digits: int = 4) -> str:
    """Mean ± deviation over the folds."""
    return f"{number(result['mean'][metric], digits)} ± {number(result['std'][metric], digits)}"


def model_title(result: dict[str, Any]) -> str:
    """The model, with its beta if that was swept."""
    return result["model"] + (f" (beta {result['beta']:g})" if "beta" in result else "")


def summary_table(results: Results, times: bool = True) -> Table:
    """One row per result, followed by the paper's where there is one."""
    timed = ("training_seconds", "prediction_seconds") if times else ()
    rows = [["dataset", "model", "folds", *PAPER_METRICS, *timed]]
    for result in results:
        start = [result["dataset"], model_title(result), str(len(result["folds"]))]
        seconds = [number(result["mean"][name], 2) for name in timed]
        rows.append([*start, *(spread(result, name) for name in PAPER_METRICS), *seconds])
        if paper := result["paper"]:
            figures = [number(paper.get(name)) for name in PAPER_METRICS]
            rows.append(["", f"{result['model']}, paper", "10", *figures, *[""] * len(timed)])
    return rows


def tests_table(tests: Results) -> Table:
    """The Wilcoxon tests."""
    rows = [["model", "against", "metric", "wins/ties/losses", "p", "verdict"]]
    for test in tests:
        record = f"{test['wins']}/{test['ties']}/{test['losses']}"
        names = [test[key] for key in ("model", "against", "metric")]
        rows.append([*names, record, number(test["p"]), test["verdict"]])
    return rows


def tests_caveat(tests: Results) -> str:
    """A warning if the tests cannot mean anything, and otherwise nothing."""
    if all(test["verdict"] != "too few data sets" for test in tests):
        return ""
    return (
        f"Too few data sets: with under {FEWEST_DATASETS}, a Wilcoxon test cannot reach the 0.05 "
        "level, whatever the results."
    )


def markdown(table: Table) -> str:
    """A Markdown table whose cells stay text."""

    def line(cells: list[str]) -> str:
        special = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
        escaped = (re.sub(special, r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join([line(table[0]), "|---" * len(table[0]) + "|\n", *map(line, table[1:])])


def latex(table: Table) -> str:
    """A `tabular` whose cells stay text."""
    escape = str.maketrans(_LATEX)
    lines = [" & ".join(cell.translate(escape) for cell in row) + r" \\" for row in table]
    body = "\n".join([r"\hline", lines[0], r"\hline", *lines[1:], r"\hline"])
    return f"\\begin{{tabular}}{{{'l' * len(table[0])}}}\n{body}\n\\end{{tabular}}\n"


def _csv(results: Results) -> str:
    rows: list[list[Any]] = [["dataset", "model", "folds", "metric", "mean", "std", "paper"]]
    for result in results:
        start = [result["dataset"], model_title(result), len(result["folds"])]
        for metric, mean in result["mean"].items():
            paper = (result["paper"] or {}).get(metric, "")
            rows.append([*start, metric, mean, result["std"][metric], paper])
    write_csv(stream := io.StringIO(), rows)
    return stream.getvalue()


def write_tables(folder: Path, report: dict[str, Any]) -> None:
    """Write `results.json`, `.csv`, `.md` and `.tex` from a report's `results` and `wilcoxon`."""
    results, tests = report["results"], report["wilcoxon"]
    tables = [summary_table(results), *([tests_table(tests)] if tests else [])]
    write_json(folder / "results.json", report)
    write_text(folder / "results.csv", _csv(results))
    write_text(folder / "results.md", "\n".join([*map(markdown, tables), tests_caveat(tests)]))
    write_text(folder / "results.tex", "\n".join(map(latex, tables)))
