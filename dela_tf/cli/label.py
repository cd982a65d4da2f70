"""`dela label`."""

from pathlib import Path
from typing import Annotated

import typer

from dela_tf.cli import model_options as flags
from dela_tf.cli.data_options import Reading, reads_new_data
from dela_tf.cli.output import note, say
from dela_tf.cli.serve import Host, Port


@reads_new_data
def label(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="Rows to label, or a teacher's file to check.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The .csv or .jsonl file of your decisions.")
    ],
    reading: Reading,
    random_share: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of rows that judges the model.")
    ] = 0.25,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="A pretrained encoder, as for `train`.")
    ] = None,
    no_encoder: flags.NoEncoder = False,
    port: Port = 8502,
    host: Host = "127.0.0.1",
) -> None:
    """Check rows in the browser while a model learns from them. Run it again to go on."""
    from dela_tf import labelling
    from dela_tf.labelling.checking.app import next_steps

    run = labelling.label(
        data,
        out,
        random_share=random_share,
        encoder=flags.chosen_encoder(encoder, no_encoder),
        host=host,
        port=port,
        announce=lambda address: note(
            f"Open {address}/ in a browser. Finish there, or with Ctrl-C."
        ),
        **reading,
    )
    if run:
        say(f"Your decisions are in {out}, and the model is in {run}.")
        say(f"Next: {next_steps(run)[0]}")
