"""Tables and sentences from `docs/results/`. A page names the function that fills each block."""

import statistics
from typing import Any

from dela_tf.metrics import PAPER_METRICS, direction
from dela_tf.models import registry
from dela_tf.reports.tables import Table, markdown, number, spread, summary_table
from dela_tf.support.files import read_json
from tools.benchmarks.measure import RESULTS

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
    values: list[float] = []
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
    """Ratios down, and data sets across. The baselines hold the default ratio."""
    cells: dict[str, dict[str, str]] = {}
    defaults = [result for result in benchmarks("baselines") if result["model"] == "c2ae"]
    for result in benchmarks("ratio-*") + defaults:
        options = registry.options("c2ae") | (result["params"].get("options") or {})
        ratio = str(options["latent_ratio"])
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
    runs = {
        k: v
        for k, v in read_json(RESULTS / "speed.json").items()
        if k not in ("machine", "measured")
    }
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


def paper_recipe() -> Table:
    """The six metrics beside the paper's."""
    return summary_table(benchmarks("paper-*"), times=False)


def headline() -> Table:
    """What the README repeats: test figures beside a peer's."""
    texts = read_json(RESULTS / "text.json")["cases"]
    encoded = read_json(RESULTS / "pretrained.json")["cases"]
    rows = [["Data", "Metric", "dela_tf", "Peer"]]

    def add(data: str, metric: str, ours: float, peer: str, theirs: float) -> None:
        rows.append([data, metric.replace("_", " "), number(ours, 3), f"{theirs:.3f}, {peer}"])

    few = read_json(RESULTS / "few_rows.json")["cases"]
    taught = read_json(RESULTS / "teacher.json")["cases"]["banking"][AP]
    add(
        "Banking messages, a teacher's labels",
        AP,
        taught,
        "all of people's labels",
        few["banking, 1658"][AP],
    )
    add(
        "Banking messages, 50 labelled",
        AP,
        few["banking, 50"][AP],
        "SetFit",
        few["SetFit"]["50"][AP],
    )
    theirs, peer = max((encoded[f"corel5k, siglip, {name}"][AP], name) for name in ("bce", "warp"))
    add(
        "Photographs (corel5k), SigLIP",
        AP,
        encoded["corel5k, siglip"][AP],
        f"{peer} with the same embeddings and companions",
        theirs,
    )
    for name, data, metric in (
        ("banking_train", "Banking messages, no encoder", AP),
        ("makupalat", "Finnish text, 1,179 tags", "precision_at_1"),
    ):
        (_, ours), (peer, theirs) = texts[name].items()
        add(data, metric, ours[metric], peer, theirs[metric])
    finna, metric = read_json(RESULTS / "extreme.json")["cases"], "precision_at_1"
    ours, theirs = (finna[name][metric] for name in ("dela", "napkinXC"))
    add("Library titles, 24,997 tags", metric, ours, "napkinXC", theirs)
    (corel,) = (result for result in benchmarks("default") if result["dataset"] == "corel5k")
    add("corel5k's features, DELA", AP, corel["mean"][AP], "DELA's paper", corel["paper"][AP])
    models = read_json(RESULTS / "students.json")["cases"]["banking"]
    ours, theirs = (models[name]["one_row_ms"] for name in ("student", "ONNX Runtime"))
    peer = f"{theirs:.1f}, ONNX Runtime's encoder alone"
    rows.append(["One banking message, a distilled student", "milliseconds", f"{ours:.1f}", peer])
    return rows


def scale() -> Table:
    """Each size, and the growth from one to the next."""
    result = read_json(RESULTS / "scale.json")
    costs = [(stage, key) for stage in ("train", "predict") for key in ("seconds", "peak_gb")]
    rows = [["rows", "labels", *(f"{stage}, {key}" for stage, key in costs), f"validation {AP}"]]
    for run in result["runs"]:
        cells = [number(run[stage][key], 0 if key == "seconds" else 2) for stage, key in costs]
        rows.append([f"{run['rows']:,}", f"{run['labels']:,}", *cells, number(run[AP])])
    small, large = result["runs"]
    growth = (f"{large[stage][key] / small[stage][key]:.2f} times" for stage, key in costs)
    return [*rows, ["growth", "", *growth, ""]]


def workers() -> str:
    """Two workers against one process, and the loss of each."""
    result = read_json(RESULTS / "workers.json")
    folds = {f"fold {number}": fold for number, fold in enumerate(result["folds"], 1)}
    losses = {key.replace("_", " "): result[key] for key in ("chief_killed", "other_killed")}
    tables = (
        figures(folds, {"one_process": ".4f", "two_workers": ".4f", "identical_weights": ""}),
        figures(losses, {"seconds_to_exit": ".1f", "exit_code": "", "both_resumed": ""}),
    )
    return "\n".join(map(markdown, tables))


def kills() -> str:
    """What the kills left, and how the resumed runs ended."""
    found = read_json(RESULTS / "kills.json")["kills"]
    killed, torn = (sum(k[key] for k in found) for key in ("killed", "left_half_written_file"))
    gap = max(kill["largest_score_difference"] for kill in found)
    return (
        f"Of {len(found)} runs, {killed} were killed before they ended, and {torn} of those left a "
        "half-written file. Each resumed, and the\nlargest difference in any score from the "
        f"uninterrupted run's was {gap:g}.\n"
    )


def candidates() -> Table:
    """Average precision of every method, and the option's gain."""
    found = read_json(RESULTS / "noisy_labels.json")["candidates"]
    names = list(found["scene"]["50%"])
    rows = [["dataset", "false labels", *names, "its gain", "its gain in micro_f1"]]
    for dataset, levels in found.items():
        for level, results in levels.items():
            means = {name: result["mean"] for name, result in results.items()}
            gains = (
                means["dela, candidates"][key] - means["dela"][key] for key in (AP, "micro_f1")
            )
            cells = [number(means[name][AP]) if name in means else "" for name in names]
            rows.append([dataset, level, *cells, *(f"{gain:+.4f}" for gain in gains)])
    return rows


def hidden_labels() -> Table:
    """Masked against read as negative."""
    keys = (AP, "micro_f1", "macro_f1")
    rows = [["dataset", "model", *(f"{key}, masked / negative" for key in keys)]]
    for dataset, ways in read_json(RESULTS / "noisy_labels.json")["hidden"].items():
        for model in ways["masked"]:
            pairs = ([number(way[model]["mean"][key]) for way in ways.values()] for key in keys)
            rows.append([dataset, model, *map(" / ".join, pairs)])
    return rows


def audit() -> str:
    """The planted labels at the top of the list."""
    found = read_json(RESULTS / "noisy_labels.json")["audit"]
    return f"Of the first {found['planted']} entries, {found['share']:.0%} are planted ones.\n"


def known_drivers() -> Table:
    """The share of true features among each label's top five."""
    seeds = read_json(RESULTS / "known_drivers.json")["seeds"]
    records = {f"seed {seed}": shares for seed, shares in enumerate(seeds)}
    return figures(records, {"with_data": ".0%", "without_data": ".0%"})


def pretrained() -> Table:
    """Test figures with pretrained encoders, and the command's memory."""
    keys = (AP, "micro_f1", "macro_f1")
    rows = [["", *keys, "peak_gb"]]
    for name, case in read_json(RESULTS / "pretrained.json")["cases"].items():
        rows.append([name, *(number(case[key]) for key in keys), f"{case['peak_gb']:.1f}"])
    return rows


def encoder_parity() -> Table:
    """Each listed encoder against its original in PyTorch."""
    rows = [["encoder", "rows", "lowest cosine", "rows per second", "in PyTorch"]]
    for name, found in read_json(RESULTS / "encoder_parity.json")["encoders"].items():
        speeds = (f"{found[key]:.1f}" for key in ("rows_per_second", "in_pytorch"))
        rows.append([name, str(found["rows"]), f"{found['lowest_cosine']:.6f}", *speeds])
    return rows


def reading_memory() -> Table:
    """The memory of reading, beyond that of a file of two rows."""
    found = read_json(RESULTS / "reading_memory.json")
    rows = [["file", "rows", "MB", "peak GB", "extra bytes per byte", "extra bytes per row"]]
    for name, file in found["files"].items():
        extra = (file["peak_gb"] - found["base_gb"]) * 1e9
        size = [f"{file['rows']:,}", f"{file['megabytes']:.0f}", f"{file['peak_gb']:.2f}"]
        ratios = (extra / file["megabytes"] / 1e6, extra / file["rows"])
        rows.append([name, *size, *(f"{ratio:,.0f}" for ratio in ratios)])
    return rows


def text() -> Table:
    """The default without a pretrained encoder, and a peer, on each test file."""
    keys = (AP, "precision_at_1", "precision_at_5")
    rows = [["dataset", "model", *keys]]
    for name, models in read_json(RESULTS / "text.json")["cases"].items():
        rows += [
            [name, model, *(number(found[k]) for k in keys)] for model, found in models.items()
        ]
    return rows


def sparse_step() -> Table:
    """A sparse step's time, also as a multiple of that at the smallest shape."""
    steps = read_json(RESULTS / "sparse_step.json")["step_seconds"]
    first = next(iter(steps.values()))
    rows = [
        [name, f"{1000 * seconds:.1f}", f"{seconds / first:.2f}"] for name, seconds in steps.items()
    ]
    return [["", "ms", "times the first"], *rows]
