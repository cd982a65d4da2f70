"""The entry point: assembles the commands, and turns faults into one sentence and an exit code."""

import atexit
import gc
import os
import signal
import sys
import warnings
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
from dela_tf.cli.label import label
from dela_tf.cli.labelling import suggest
from dela_tf.cli.listings import encoders
from dela_tf.cli.output import note, silence_tensorflow
from dela_tf.cli.places import with_settled_places
from dela_tf.cli.serve import serve
from dela_tf.cli.teach import teach
from dela_tf.cli.train import train
from dela_tf.cli.tune import tune
from dela_tf.support.errors import (
    DataNotice,
    InputError,
    TargetOutOfReachError,
    VerificationError,
    remedy_for,
)
from dela_tf.support.memory import collect_garbage_rarely

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


for command in (
    demo.demo,
    inspect.inspect,
    teach,
    label,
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
    app.command()(with_settled_places(command))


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
    collect_garbage_rarely()
    atexit.register(gc.freeze)  # Spares the exit a last walk through all of TensorFlow's objects.
    # Python would die of SIGTERM at once, and leave half-written files behind.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="dela")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        note(f"Error: This needs the package {package}; {remedy_for(error)}.")
        sys.exit(2)
    except TargetOutOfReachError as error:
        for line in f"Error: {error}".split("\n"):
            note(line)
        sys.exit(2)
    except (InputError, VerificationError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        signal.signal(signal.SIGTERM, earlier)
