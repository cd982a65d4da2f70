"""`dela benchmark`."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Reading, reads_new_data
from dela_tf.cli.loading import load_data
from dela_tf.cli.output import note, print_json, print_table, say
from dela_tf.support.errors import InputError

_BETAS = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)


@reads_new_data
def benchmark(
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Files or data set names.")],
    reading: Reading,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeat it to compare. Default: dela.")
    ] = None,
    recipe: flags.Recipe = "default",
    folds: Annotated[
        int, typer.Option(min=1, max=10, metavar="N", help="Run the first N of the ten folds.")
    ] = 10,
    tune: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="First tune N trials on validation.")
    ] = None,
    sweep_beta: Annotated[
        bool, typer.Option("--sweep-beta", help="Run beta from 0 to 10, and plot it into --out.")
    ] = False,
    false_candidates: Annotated[
        float, typer.Option(min=0, metavar="LEVEL", help="Add this many false labels per true one.")
    ] = 0.0,
    hide_labels: Annotated[
        float, typer.Option(min=0, max=1, metavar="SHARE", help="Make this share of cells unknown.")
    ] = 0.0,
    hidden_as_negative: Annotated[
        bool, typer.Option("--hidden-as-negative", help="Read hidden labels as absent.")
    ] = False,
    true_labels: Annotated[
        bool, typer.Option("--true-labels", help="Ignore a file's partial_labels.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="For the tables, and to resume from.")
    ] = None,
    epochs: flags.Epochs = None,
    seed: flags.Seed = 0,
    max_features: flags.MaxFeatures = None,
    encoder: flags.Encoder = None,
    no_encoder: flags.NoEncoder = False,
    layers: flags.Layers = None,
    no_terms: flags.NoTerms = False,
    fine_tune: flags.FineTune = False,
    settings: flags.Set = None,
    overwrite: flags.Replace = False,
    as_json: flags.Json = False,
) -> None:
    """Cross-validate models by the DELA paper's protocol."""
    from dela_tf.data.trainable import check_trainable
    from dela_tf.reports import tables
    from dela_tf.support.files import check_writable

    if out is not None:
        check_writable(out / "results.json")
    elif sweep_beta:
        raise InputError("--sweep-beta draws a plot; name a folder for it with --out.")
    datasets = [load_data(source, reading) for source in dict.fromkeys(data)]
    for dataset in datasets:
        check_trainable(dataset)
    common = {
        "recipe": recipe,
        "epochs": epochs,
        "random_state": seed,
        **flags.encoding_flags(max_features, encoder, no_encoder, layers, no_terms, fine_tune),
    }
    variants = [
        (swept, flags.make_classifier(settings, model=name, **common, **swept))
        for name in dict.fromkeys(model or ["dela"])
        for swept in ([{"beta": beta} for beta in _BETAS] if sweep_beta else [{}])
    ]

    if any(classifier.beta != swept["beta"] for swept, classifier in variants if swept):
        raise InputError("--sweep-beta sets beta itself; leave out --set beta.")

    from dela_tf.experiments import LabelNoise, cross_validate
    from dela_tf.metrics.comparison import wilcoxon_tests

    noise = LabelNoise(false_candidates, hide_labels, hidden_as_negative, not true_labels, seed)
    results = []
    for dataset, (swept, classifier) in itertools.product(datasets, variants):
        title = f"{dataset.name}, {tables.model_title({'model': classifier.model, **swept})}"
        note(f"{title}: {f'tuning {tune} trials' if tune else 'training'}...")
        result = cross_validate(
            classifier,
            dataset,
            folds=folds,
            tune_trials=tune,
            noise=noise,
            folder=out and out / "work",
            on_fold=lambda n, row: note(f"  fold {n}/{folds}: {row['average_precision']:.4f}"),
        )
        results.append({**result, **swept, **({"paper": None} if swept else {})})
    report = {"results": results, "wilcoxon": [] if sweep_beta else wilcoxon_tests(results)}
    if out is not None:
        tables.write_tables(out, report)
        if sweep_beta:
            from dela_tf.reports.plots import sensitivity_plot

            sensitivity_plot(results).savefig(out / "sensitivity.png", dpi=120)
        note(f"Wrote the results into {out}.")
    (print_json if as_json else _print_report)(report)


def _print_report(report: dict[str, Any]) -> None:
    from dela_tf.reports import tables

    for _, results in itertools.groupby(report["results"], key=lambda result: result["dataset"]):
        table = tables.summary_table(list(results))
        say(table[1][0])
        turned = list(zip(*table, strict=True))[1:]  # Metrics down fit a terminal better.
        print_table(turned if len(table) <= 5 else [row[1:] for row in table])
    if tests := report["wilcoxon"]:
        print_table(tables.tests_table(tests))
        say(tables.tests_caveat(tests))
