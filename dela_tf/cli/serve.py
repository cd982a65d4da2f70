"""`dela serve`."""

import logging
import os
from typing import Annotated

import typer

from dela_tf.cli.output import note

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")]
Host = Annotated[
    str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets anyone on the network in.")
]


def serve(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A RUN, a base of exported versions, or a .tflite file."
        ),
    ],
    port: Port = 8501,
    host: Host = "127.0.0.1",
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The model's name in URLs.")
    ] = "model",
    max_rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most in a request.")
    ] = 1000,
    max_megabytes: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most in a request.")
    ] = 16,
) -> None:
    """Answer TF Serving's REST protocol, with a page to try the model on, and metrics."""
    from dela_tf.server import app

    def announce(address: str) -> None:
        note(
            f"Serving {address}/v1/models/{name}:predict. Try it at {address}/ and stop it with "
            "Ctrl-C."
        )

    app.log.addHandler(logging.StreamHandler())
    app.log.setLevel(logging.INFO)
    app.log.propagate = False
    app.serve(
        os.path.expanduser(model), name, (host, port), max_rows, max_megabytes * 10**6, announce
    )
