"""`dela suggest`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Data, Reading, Streaming, reads_data_for_a_run
from dela_tf.cli.loading import check_output_path, open_data
from dela_tf.cli.output import note, print_json


@reads_data_for_a_run
def suggest(
    run: flags.Run,
    data: Data,
    reading: Reading,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many rows.")] = 100,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save the table.")] = None,
    seed: flags.Seed = 0,
    stream: Streaming = None,
    as_json: flags.Json = False,
) -> None:
    """List the rows of DATA to label next: uncertain ones that are unlike each other."""
    from dela_tf.data.writers import label_joiner, save_table, write_table
    from dela_tf.run import folder as run_folder

    if out is not None:
        check_output_path(out, data, ".csv")
    schema = run_folder.read_schema(run)
    source = open_data(data, reading, stream, schema, with_labels=False)

    from dela_tf.classifier import load
    from dela_tf.experiments import suggestions

    table = suggestions.suggest(load(run), source, top=top, seed=seed)
    flat = table.assign(predicted=table["predicted"].map(label_joiner(schema.label_names)))
    if out is not None:
        save_table(out, flat)
        note(f"Wrote {len(flat)} rows to {out}.")
    if as_json:
        print_json({"rows": table.to_dict("records")})
    elif out is None:
        write_table(sys.stdout, flat)
