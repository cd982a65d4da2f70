"""`dela audit` and `dela suggest`, which say where labelling is best spent."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Data, Reading, Streaming, reads_data_for_a_run, reads_new_data
from dela_tf.cli.loading import check_suffix, load_whole_parts, open_data
from dela_tf.cli.output import note, print_json, print_table, say

_TITLES = {"wrong": "Given, but most likely wrong", "missing": "Absent, but most likely missing"}


@reads_new_data
def audit(
    data: Data,
    reading: Reading,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Entries of each kind.")] = 25,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the table.")] = None,
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="How many models to train.")] = 5,
    model: flags.Model = "dela",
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
    """List the labels most likely to be wrong, and those most likely to be missing."""
    from dela_tf.data.writers import label_joiner, save_table

    if out is not None:
        check_suffix(out, ".csv")
    dataset, _ = load_whole_parts(data, None, reading)
    classifier = flags.make_classifier(
        settings,
        model=model,
        epochs=epochs,
        random_state=seed,
        **flags.encoding_flags(max_features, encoder, no_encoder, layers, no_terms, fine_tune),
    )

    from dela_tf.experiments.auditing import out_of_fold_scores, suspects

    scores = out_of_fold_scores(classifier, dataset, folds, lambda n: note(f"fold {n}/{folds}"))
    table = suspects(dataset, scores, top)
    flat = table.assign(given=table["given"].map(label_joiner(dataset.label_names)))
    if out is not None:
        save_table(out, flat)
        note(f"Wrote {len(flat)} entries to {out}.")
    if as_json:
        print_json({issue: table[table["issue"] == issue].to_dict("records") for issue in _TITLES})
    elif out is None:
        for issue, title in _TITLES.items():
            part = flat[flat["issue"] == issue].drop(columns="issue")
            say(title)
            print_table([list(part), *part.itertuples(index=False)])


@reads_data_for_a_run
def suggest(
    run: flags.Run,
    data: Data,
    reading: Reading,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many rows.")] = 100,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the table.")] = None,
    seed: flags.Seed = 0,
    stream: Streaming = None,
    overwrite: flags.Replace = False,
    as_json: flags.Json = False,
) -> None:
    """List the rows of DATA to label next: uncertain ones that are unlike each other."""
    from dela_tf.data.writers import label_joiner, save_table, write_table
    from dela_tf.run import folder as run_folder

    if out is not None:
        check_suffix(out, ".csv")
    schema = run_folder.read_schema(run)
    source = open_data(data, reading, stream, schema, with_labels=False)

    from dela_tf.classifier import load
    from dela_tf.experiments import suggestions

    table = suggestions.suggest(load(run), source, top=top, seed=seed)
    flat = table.assign(predicted=table["predicted"].map(label_joiner(schema.label_names)))
    if out is not None:
        editable = suggestions.with_tags_to_correct(table, schema)
        editable = editable.assign(predicted=flat["predicted"])
        if has_header := schema.options.header:
            place = "after `uncertainty`"
        else:  # The RUN reads files without a header, and knows each column by its number.
            last = max(int(name) for name in [*schema.feature_names, *editable] if name.isdecimal())
            editable = editable.reindex(columns=list(map(str, range(1, last + 1))), fill_value="")
            place = "in the columns that held them before"
        save_table(out, editable, has_header)
        note(f"Wrote {len(flat)} rows to {out}. Correct the tags {place}, and train on it.")
    if as_json:
        print_json({"rows": table.to_dict("records")})
    elif out is None:
        write_table(sys.stdout, flat)
