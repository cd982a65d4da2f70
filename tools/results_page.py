"""Fills the tables of `docs/results.md` from `docs/results/`: `python -m tools.results_page`."""

import re
from collections.abc import Callable
from typing import Any

from dela_tf.files import read_json, write_text
from dela_tf.metrics import PAPER_METRICS, direction
from dela_tf.reports.tables import Table, markdown, number, spread, summary_table
from tools.measure import RESULTS

PAGE = RESULTS.with_suffix(".md")
AP = "average_precision"


def benchmarks(pattern: str) -> list[dict[str, Any]]:
    """The results that `dela benchmark --out` wrote into the matching folders."""
    files = sorted(RESULTS.glob(f"{pattern}/results.json"))
    return [result for path in files for result in read_json(path)["results"]]


def default_recipe() -> str:
    """The six metrics, and how many of them are as good as the paper's at its four decimals."""
    results = benchmarks("default")
    cells = [(round(r["mean"][m], 4), r["paper"][m], m) for r in results for m in PAPER_METRICS]
    good = sum(a >= b if direction(metric) == "max" else a <= b for a, b, metric in cells)
    verdict = f"{good} of these {len(cells)} cells are as good as the paper's or better."
    return f"{markdown(summary_table(results, times=False))}\n{verdict}\n"


def sampling() -> Table:
    """The sampled path against the exact one, on the folds that both ran."""
    ((exact,), (sampled,)) = benchmarks("exact-tmc2007"), benchmarks("paper-tmc2007")
    count = len(exact["folds"])
    rows = [["objective", *(f"fold {n + 1}" for n in range(count)), "mean"]]
    for name, result in (("sampled", sampled), ("exact", exact)):
        scores = [fold[AP] for fold in result["folds"][:count]]
        rows.append([name, *map(number, scores), number(sum(scores) / count)])
    return rows


def ablations() -> Table:
    """Each tuned variant, with what its search chose."""
    rows = [["dataset", "model", "folds", AP, "ranking_loss", "chosen", "paper"]]
    for result in benchmarks("ablations-*"):
        chosen = ", ".join(f"{key} {value:.2g}" for key, value in result["tuned"].items())
        start = [result["dataset"], result["model"], str(len(result["folds"]))]
        figures = [spread(result, metric) for metric in (AP, "ranking_loss")]
        rows.append([*start, *figures, chosen, number(result["paper"][AP])])
    return rows


def gate_study() -> Table:
    """Average precision with little data."""
    cases = read_json(RESULTS / "gate_study.json")["cases"]

    def cell(result: dict[str, Any]) -> str:
        return spread(result, AP) + ("" if result["beta"] is None else f" (β {result['beta']:g})")

    header = ["a quarter of the rows", *next(iter(cases.values()))]
    return [header, *([name, *map(cell, models.values())] for name, models in cases.items())]


def figures(records: dict[str, dict[str, Any]], formats: dict[str, str]) -> Table:
    """One row per record, and one column for each key of `formats`."""

    def cells(record: dict[str, Any]) -> list[str]:
        return ["" if record[k] is None else format(record[k], f) for k, f in formats.items()]

    header = ["", *(key.replace("_", " ") for key in formats)]
    return [header, *([name, *cells(record)] for name, record in records.items())]


def speed() -> Table:
    """Data sets across, since there are many figures."""
    runs = {k: v for k, v in read_json(RESULTS / "speed.json").items() if k != "machine"}
    formats = {key: ".2f" if value < 10 else ".0f" for key, value in runs["corel5k"].items()}
    return [list(column) for column in zip(*figures(runs, formats), strict=True)]


def exports() -> Table:
    """Every form of one model."""
    formats = {"megabytes": ".2f", "largest_difference": ".1e", AP: ".4f", "one_row_ms": ".3f"}
    formats |= {"speedup": ".0f", "rows_per_second": ",.0f"}
    return figures(read_json(RESULTS / "exports.json")["forms"], formats)


def raw_files() -> Table:
    """One command per file."""
    formats = {"scored_on": "", AP: ".4f", "macro_f1": ".4f", "macro_auc": ".4f", "peak_gb": ".2f"}
    return figures(read_json(RESULTS / "raw_files.json")["runs"], formats)


def search() -> str:
    """The cost and the gain of one search."""
    result = read_json(RESULTS / "search.json")
    trials = result["trials"]
    return (
        f"{len(trials)} trials and the final fit took {result['minutes']:.1f} minutes. Resident "
        f"memory was {trials[2]['resident_gb']:.2f} GB after trial 3 and "
        f"{trials[-1]['resident_gb']:.2f} GB after the last ({result['memory_growth']:.2f} times). "
        f"Validation average precision went from {trials[0]['score']:.4f} with the defaults to "
        f"{max(trial['score'] or 0 for trial in trials):.4f}.\n"
    )


SECTIONS: dict[str, Callable[[], Table | str]] = {
    "paper_recipe": lambda: summary_table(benchmarks("paper-*"), times=False),
    **{f.__name__: f for f in (default_recipe, sampling, ablations, gate_study)},
    **{f.__name__: f for f in (speed, exports, raw_files, search)},
}


def refreshed(page: str) -> str:
    """The page with everything between `<!-- name -->` and `<!-- end -->` written anew."""

    def fill(match: re.Match[str]) -> str:
        content = SECTIONS[match[1]]()
        text = content if isinstance(content, str) else markdown(content)
        return f"<!-- {match[1]} -->\n{text}<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", fill, page, flags=re.DOTALL)


if __name__ == "__main__":
    write_text(PAGE, refreshed(PAGE.read_text("utf-8")))
