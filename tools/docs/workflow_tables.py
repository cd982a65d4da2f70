"""Like `result_tables`, for the figures on serving, many labels, tuning and decisions."""

import statistics

from dela_tf.reports.tables import Table, markdown, number
from dela_tf.support.files import read_json
from tools.benchmarks.measure import RESULTS
from tools.docs.result_tables import AP, benchmarks, figures


def latency() -> Table:
    """The times of whole commands."""
    found = read_json(RESULTS / "latency.json")
    formats = dict.fromkeys(("training_seconds", "export_seconds", "predict_seconds"), ".0f")
    titles = {"now": "this version", "all layers": "with --layers all", "release": "0.3.0"}
    versions = {title: found["versions"][name] for name, title in titles.items()}
    return figures(versions, {**formats, "one_row_ms": ".1f", AP: ".4f"})


def students() -> str:
    """For each data set, every model's accuracy and speed."""
    formats = {"layers": ".0f", "megabytes": ".0f", AP: ".4f", "stated_loss": ".4f"}
    formats |= {"one_row_ms": ".2f", "rows_per_second": ",.0f"}
    titles = {"all": "all layers", "auto": "`auto`"}
    records = {
        f"{case}: {titles.get(name, name)}": dict.fromkeys(formats) | models[name]
        for case, models in read_json(RESULTS / "students.json")["cases"].items()
        for name in ("all", "auto", "student", "model2vec", "ONNX Runtime")
        if name in models
    }
    return markdown(figures(records, formats))


def depths() -> Table:
    """The depths that `auto` chose, and its accuracy beside that of all layers."""
    rows = [["labelled rows", "layers chosen", "`auto`", "all layers", "difference"]]
    for name, case in read_json(RESULTS / "depths.json")["cases"].items():
        chosen = f"{', '.join(map(str, case['layers']))} of {case['of']}"
        gain = f"{case['auto'] - case['all']:+.4f}"
        rows.append([name, chosen, number(case["auto"]), number(case["all"]), gain])
    return rows


def server_load() -> str:
    """The minute under load."""
    found = read_json(RESULTS / "server_load.json")
    memory = found["resident_megabytes"]
    return (
        f"It answered {found['requests_per_second']:.0f} requests a second, with a median of "
        f"{found['median_ms']:.0f} ms and a 99th percentile of {found['p99_ms']:.0f} ms. Of "
        f"{found['requests']:,} valid requests {found['failed']} failed, beside "
        f"{sum(found['malformed'].values()):,} malformed ones. Its memory lay between "
        f"{min(memory)} and {max(memory)} MB, and ended at {memory[-1]}. Version 0.3.0, "
        f"with its six layers, answered {found['release']['requests_per_second']:.0f} a second.\n"
    )


def cluster_shards() -> str:
    """The three ways to tag the shards."""
    found = read_json(RESULTS / "cluster_shards.json")
    table = figures(
        {name: {"seconds": s} for name, s in found["seconds"].items()}, {"seconds": ".0f"}
    )
    verdict = "identical" if found["identical"] else "different"
    return f"{markdown(table)}\nThe outputs of {found['rows']:,} rows are {verdict}.\n"


def tuned() -> Table:
    """What each search kept, and its score on the test folds."""
    rows = [["dataset", "kept", AP]]
    for result in benchmarks("tuned"):
        kept = ", ".join(f"{key} {value:.2g}" for key, value in result["tuned"].items())
        rows.append([result["dataset"], kept, number(result["mean"][AP])])
    return rows


def poor_start() -> Table:
    """The share of a poor start's loss that the search wins back."""
    cases = read_json(RESULTS / "poor_start.json")["cases"]
    for case in cases.values():
        case["recovered"] = (case["tuned"] - case["poor"]) / (case["default"] - case["poor"])
    return figures(cases, {"default": ".4f", "poor": ".4f", "tuned": ".4f", "recovered": ".0%"})


def search() -> str:
    """The cost of one search."""
    found = read_json(RESULTS / "search.json")
    train, tune = found["train"], found["tune"]
    return (
        f"The search took {tune['seconds']:.0f} seconds and {tune['peak_gb']:.1f} GB, which is "
        f"{tune['seconds'] / train['seconds']:.1f} times as long as the training. It went on to "
        f"train {len(found['confirmations'])} of its trials on other splits.\n"
    )


def targets() -> Table:
    """How often each target was met, and with how many tags."""
    cases = read_json(RESULTS / "targets.json")["cases"]
    records = {f"{name}, {way}": found for name in cases for way, found in cases[name].items()}
    return figures(records, {"met": ".1%", "tags": ",.0f"})


def lifecycle() -> str:
    """One item for each study."""
    tree, update, paired, rounds = read_json(RESULTS / "lifecycle.json")["cases"].values()
    ahead = sum(a > b for a, b in zip(rounds["suggested"], rounds["random"], strict=True))
    items = (
        f"**Hierarchy.** Of {tree['rows']} test rows of hallmarks, {tree['orphan rows, without']} "
        f"get a child without its parent, and with `--hierarchy` {tree['orphan rows, with']} do. "
        f"Average precision is {tree[f'{AP}, without']:.4f} without the flag and "
        f"{tree[f'{AP}, with']:.4f} with it.",
        "**Update.** Two GoEmotions tags are withheld from 4,000 rows and present in 500 more. "
        f"They reach an F1 of {' and '.join(f'{f1:.2f}' for f1 in update['new F1'])}, and the old "
        f"tags' average precision changes by {update['change of old tags']:+.4f}. That takes "
        f"{update['epochs']} epochs, against {update['epochs anew']} for training anew.",
        "**Compare.** On 2,000 GoEmotions rows, it names a winner between two noisy copies of the "
        f"same scores in {paired['winners among copies']:.1%} of 200 tries, and sees a planted "
        f"loss of {paired['planted loss']:.3f} in {paired['loss seen']:.0%} of 50. Between four "
        "seeds of one recipe, which differ by up to "
        f"{max(paired['seeds']) - min(paired['seeds']):.4f}, "
        f"it names one in {paired['winners among seeds']:.0%} of 60.",
        "**Suggest.** From 200 banking rows, three rounds of 100 suggested ones give an average "
        f"precision of {statistics.mean(rounds['suggested']):.4f}, and random ones "
        f"{statistics.mean(rounds['random']):.4f}. It is ahead in {ahead} of "
        f"{len(rounds['random'])} seeds.",
    )
    return "".join(f"- {item}\n" for item in items)


def extreme() -> Table:
    """finna's test rows, with processor seconds."""
    cases = read_json(RESULTS / "extreme.json")["cases"]
    formats = dict.fromkeys(("precision_at_1", "precision_at_5", "ps_precision_at_5"), ".4f")
    formats |= {"training_seconds": ".0f", "prediction_seconds": ".1f", "peak_gb": ".1f"}
    return figures({name: dict.fromkeys(formats) | case for name, case in cases.items()}, formats)


def promises() -> Table:
    """How often a precision target was broken where rows could leak."""
    cases = read_json(RESULTS / "promises.json")["cases"]
    records = {f"{name}, {way}": found for name in cases for way, found in cases[name].items()}
    return figures(records, {"broken": ".0%", "any_tag": ".0%"})


def few_rows() -> Table:
    """Test figures by the number of labelled rows, beside the peers'."""
    cases = read_json(RESULTS / "few_rows.json")["cases"]
    for rows, found in cases["SetFit"].items():
        cases[f"banking, {rows}"]["SetFit"] = found[AP]
    formats = dict.fromkeys(
        (AP, "micro_f1", "tags_per_true_tag", "logistic_regression", "SetFit"), ".3f"
    )
    return figures(
        {name: dict.fromkeys(formats) | case for name, case in cases.items() if AP in case}, formats
    )


def few_row_intervals() -> str:
    """What the RUN reports from 50 rows."""
    found = read_json(RESULTS / "few_rows.json")["cases"]["intervals"]
    return (
        "From 50 rows, the interval that the RUN reports held the test average precision in "
        f"{found['held']} of {found['draws']} draws, and its figure was off by "
        f"{found['mean_error']:+.3f} on average.\n"
    )


def updates() -> Table:
    """The change after each update of a chain."""
    turns, records = ("first", "second", "third"), {}
    for name, case in read_json(RESULTS / "updates.json")["cases"].items():
        for size in (key for key in case if key != "before"):
            changes = dict(zip(turns, case[size]["mean"], strict=True))
            records[f"{name}; {size} more"] = {"before": case["before"], **changes, **case[size]}
    return figures(records, {"before": ".3f", **dict.fromkeys((*turns, "worst"), "+.4f")})


def simulations() -> str:
    """How often promises broke, and how often intervals held."""
    cases = read_json(RESULTS / "simulations.json")["cases"]
    promised = {
        "tries": ".0f",
        "promised": ".0%",
        "broken": ".1%",
        "broken_if_taken_as_even": ".1%",
    }
    held = dict.fromkeys(("macro_precision", "macro_recall", "macro_f1"), ".1%")
    return "\n".join(
        markdown(figures({n: dict.fromkeys(own) | c for n, c in cases.items() if key in c}, own))
        for key, own in (("broken", promised), ("width", {"tries": ".0f", **held, "width": ".2f"}))
    )


def server_limits() -> str:
    """The largest requests, a crowd, and the page's reasons."""
    found = read_json(RESULTS / "server_limits.json")
    text, picture, crowd, why = (found[key] for key in ("text", "picture", "crowd", "reasons"))
    return (
        f"- A text of 500,000 characters took {text['seconds']:.0f} seconds, at a peak of "
        f"{text['peak_mb']:.0f} MB.\n"
        f"- A picture of 8,900 by 8,900 pixels took {picture['seconds']:.1f} seconds, at a peak of "
        f"{picture['peak_mb']:.0f} MB.\n"
        "- Beside 1,000 idle connections and six abandoned long requests, a short one took "
        f"{crowd['short_request_seconds']:.2f} seconds. With a long one under way, SIGTERM ended "
        f"the server in {crowd['stop_seconds']:.0f} seconds.\n"
        f"- For 3,000 words, the page's tags and reasons took {why['with_reasons_seconds']:.2f} "
        f"seconds, and the prediction alone {why['prediction_seconds']:.2f}.\n"
    )
