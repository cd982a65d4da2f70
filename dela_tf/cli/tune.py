"""`dela tune`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Data, Reading, reads_new_data
from dela_tf.cli.loading import load_whole_parts
from dela_tf.cli.output import note, print_table, say
from dela_tf.cli.train import save_and_report
from dela_tf.support.errors import InputError, quote

if TYPE_CHECKING:
    from dela_tf.experiments.tuning.search import SearchResult, TrialResult

_DEFAULT_TRIALS = 20
_SECONDS = {"s": 1, "m": 60, "h": 3600}


@reads_new_data
def tune(
    context: typer.Context,
    data: Data,
    out: flags.Out,
    reading: Reading,
    model: flags.Model = "dela",
    trials: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Trials in all. Default: 20, or --time.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="90s|10m|2h", help="Start no trial after this long.")
    ] = None,
    objective: Annotated[
        str, typer.Option(metavar="METRIC", help="The validation metric to optimise.")
    ] = "average_precision",
    wide: Annotated[
        bool, typer.Option("--wide", help="Also search decay, L2, dropout and latent width.")
    ] = False,
    start: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="A searched option's value to beat. Default: the recipe's."
        ),
    ] = None,
    recipe: flags.Recipe = "default",
    valid: flags.Valid = None,
    epochs: flags.Epochs = None,
    seed: flags.Seed = 0,
    max_features: flags.MaxFeatures = None,
    encoder: flags.Encoder = None,
    no_encoder: flags.NoEncoder = False,
    layers: flags.Layers = None,
    no_terms: flags.NoTerms = False,
    fine_tune: flags.FineTune = False,
    settings: flags.Set = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start anew, and replace the RUN that is there.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Search for better options, and save the best model as a RUN. Run it again to resume."""
    from dela_tf import metrics
    from dela_tf.experiments.tuning.workers import is_worker
    from dela_tf.run import folder as run_folder
    from dela_tf.run.folder import locked

    folder, seconds = out / run_folder.SEARCH, None if time is None else _seconds(time)
    metrics.direction(objective)
    if not is_worker():
        context.with_resource(locked(out))
        run_folder.check_target(out, overwrite or run_folder.search_may_replace(out))
    training, validation = load_whole_parts(data, valid, reading)
    common = {
        "model": model,
        "recipe": recipe,
        "epochs": epochs,
        **flags.encoding_flags(max_features, encoder, no_encoder, layers, no_terms, fine_tune),
    }
    classifier = flags.make_classifier(settings, **common, random_state=seed, verbose=True)

    from dela_tf.experiments.tuning import search

    if not is_worker() and (out / run_folder.MANIFEST).exists():
        run_folder.let_search_replace(out)
    result = search.tune(
        classifier,
        training,
        folder,
        validation=validation,
        trials=trials or (None if seconds else _DEFAULT_TRIALS),
        seconds=seconds,
        objective=objective,
        wide=wide,
        overwrite=overwrite,
        on_trial=lambda trial: note(f"trial {trial.number}  {_describe(trial, objective)}"),
        start=flags.parse_pairs("--start", start),
        on_confirmation=lambda numbers: note(
            f"Training the defaults and the best trials ({', '.join(map(str, numbers))}) on other "
            "splits..."
        ),
    )
    if result is None:
        note("This worker is done; the chief saves the RUN.")
    else:
        _report(result, out, as_json)
        run_folder.let_search_replace(out)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smh])", text.strip().lower())
    if not match:
        raise InputError(f"--time takes a number and a unit, as 90s, 10m or 2h; got {quote(text)}.")
    return float(match[1]) * _SECONDS[match[2]]


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _describe(trial: "TrialResult", objective: str) -> str:
    options = " ".join(f"{name}={_short(value)}" for name, value in trial.options.items())
    score = "" if trial.score is None else f"{objective} {trial.score:.4f}  "
    return f"{options}  {score}{trial.note}".rstrip()


def _report(result: "SearchResult", out: Path, as_json: bool) -> None:
    from dela_tf.experiments.tuning.search import PICTURE
    from dela_tf.reports.plots import search_plot
    from dela_tf.run.folder import SEARCH

    picture = out / SEARCH / PICTURE
    search_plot(result.trials, result.best, result.objective).savefig(picture, dpi=120)
    if not as_json:
        rows = [["trial", *result.best.options, result.objective, ""]]
        for trial in result.trials:
            marks = ["defaults"] * (trial.number == 1) + ["kept"] * (trial == result.best)
            score = "failed" if trial.score is None else f"{trial.score:.4f}"
            values = [_short(trial.options[name]) for name in result.best.options]
            rows.append([str(trial.number), *values, score, ", ".join(marks) or trial.note])
        print_table(rows)
        say(result.verdict)
        say(f"The trials are drawn in {picture}.")
    trials = [vars(trial) for trial in result.trials]
    more: dict[str, Any] = {
        "objective": result.objective,
        "best": vars(result.best),
        "trials": trials,
        "verdict": result.verdict,
        "confirmations": [vars(each) for each in result.confirmations],
        "picture": picture,
    }
    save_and_report(result.classifier, out, as_json, **more)
