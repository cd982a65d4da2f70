"""The entry point: assembles the commands, and turns faults into one sentence and an exit code."""

import atexit
import functools
import gc
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import dela_tf
from dela_tf.cli import (
    benchmark,
    demo,
    evaluate,
    explain,
    export,
    inspect,
    labelling,
    listings,
    predict,
)
from dela_tf.cli.calibrate import calibrate
from dela_tf.cli.evaluate import compare
from dela_tf.cli.labelling import suggest
from dela_tf.cli.listings import encoders
from dela_tf.cli.output import note, silence_tensorflow
from dela_tf.cli.serve import serve
from dela_tf.cli.train import train
from dela_tf.cli.tune import tune
from dela_tf.support import remote
from dela_tf.support.errors import DataNotice, InputError, VerificationError, remedy_for
from dela_tf.support.files import check_local

_MODELS = ("run", "run_a", "run_b", "earlier", "path")  # The arguments that name one to read.

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _with_local_paths(command: Callable[..., None]) -> Callable[..., None]:
    """Fetch a model's URL, refuse any other, and expand a `~` that a shell has left."""

    @functools.wraps(command)
    def wrapper(**values: object) -> None:
        for name, path in values.items():
            if isinstance(path, Path):
                if name not in _MODELS:
                    check_local(path)
                values[name] = remote.local(path, is_model=True)
        command(**values)

    return wrapper


for command in (
    demo.demo,
    inspect.inspect,
    train,
    evaluate.evaluate,
    predict.predict,
    explain.explain,
    calibrate,
    compare,
    suggest,
    export.export,
    export.verify,
    serve,
    tune,
    benchmark.benchmark,
    labelling.audit,
    listings.models,
    encoders,
):
    app.command()(_with_local_paths(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(dela_tf.__version__)
        raise typer.Exit


@app.callback()
def _root(
    verbose: Annotated[bool, typer.Option("--verbose", help="Show TensorFlow's logs.")] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Multi-label classification, from a file to a served model."""
    seen: set[str] = set()

    def show(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if str(message) not in seen and (verbose or issubclass(category, DataNotice)):
            seen.add(str(message))
            note(f"Note: {message}")

    warnings.showwarning = show
    warnings.simplefilter("always", DataNotice)
    if not verbose:
        silence_tensorflow()


def main() -> None:
    """Run `dela`. A fault in the input exits with 2; a failed check or a failed write with 1."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Whichever other projects use.
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    # Importing and tracing make millions of objects, and Python would collect after every 700.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)  # Spares the exit a last walk through all of TensorFlow's objects.
    try:
        app(prog_name="dela")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        note(f"Error: This needs the package {package}; {remedy_for(error)}.")
        sys.exit(2)
    except (InputError, VerificationError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
