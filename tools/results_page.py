"""Fills the tables of `docs/results.md` from `docs/results/`: `python -m tools.results_page`."""

import re
import statistics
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


def rivals() -> Table:
    """Average precision beside the paper's."""
    rows = [["dataset", "model", "folds", AP, "paper", "difference", "macro_auc", "ranking_loss"]]
    for result in benchmarks("rivals"):
        start, paper = (
            [result["dataset"], result["model"], str(len(result["folds"]))],
            result["paper"][AP],
        )
        beside = [spread(result, AP), number(paper), f"{result['mean'][AP] - paper:+.4f}"]
        rows.append([*start, *beside, *(number(result["mean"][key]) for key in rows[0][-2:])])
    return rows


def set_figures(result: dict[str, Any]) -> list[str]:
    """Precision, recall and their harmonic mean, per class and then overall."""
    values = []
    for average in ("macro", "micro"):
        pairs = [(f[f"{average}_precision"], f[f"{average}_recall"]) for f in result["folds"]]
        triples = [(*pair, statistics.harmonic_mean(pair)) for pair in pairs]
        values += map(statistics.mean, zip(*triples, strict=True))
    return [number(value, 3) for value in values]


def baselines() -> Table:
    """The figures that the C2AE comparison uses."""
    rows = [["dataset", "model", AP, "C-P", "C-R", "C-F1", "O-P", "O-R", "O-F1"]]
    return rows + [
        [r["dataset"], r["model"], spread(r, AP), *set_figures(r)] for r in benchmarks("baselines")
    ]


def latent_ratio() -> Table:
    """Ratios down, and data sets across."""
    cells: dict[str, dict[str, str]] = {}
    for result in benchmarks("ratio-*"):
        ratio = str(result["params"]["options"]["latent_ratio"])
        cells.setdefault(ratio, {})[result["dataset"]] = " / ".join(set_figures(result)[2::3])
    header = ["latent ratio", *next(iter(cells.values()))]
    return [header, *([ratio, *row.values()] for ratio, row in cells.items())]


def peers() -> str:
    """Every peer and `auto`, and `auto` on all ten folds of corel5k."""
    found = read_json(RESULTS / "peers.json")["datasets"]
    rows = [["dataset", "folds", *found["corel5k"]["peers"], "auto", "auto less the best peer"]]
    for name, entry in found.items():
        means = [result["mean"] for result in (*entry["peers"].values(), entry["auto"])]
        lead = means[-1][AP] - max(mean[AP] for mean in means[:-1])
        cells = [f"{mean[AP]:.4f} ({mean['seconds']:.0f})" for mean in means]
        rows.append([name, str(len(entry["auto"]["folds"])), *cells, f"{lead:+.4f}"])
    whole = spread(found["corel5k"]["auto_all_folds"], AP)
    return f"{markdown(rows)}\nOver all ten folds of corel5k, `auto` reaches {whole}.\n"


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
    **{f.__name__: f for f in (rivals, baselines, latent_ratio, peers)},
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
