"""The flags that configure a classifier, shared by `train`, `tune` and `benchmark`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from dela_tf.support.errors import InputError, quote

if TYPE_CHECKING:
    from dela_tf.classifier import Classifier

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder from `train` or `tune`.")]
Predictor = Annotated[Path, typer.Argument(metavar="MODEL", help="A RUN or a .tflite export.")]
Out = Annotated[Path, typer.Option("--out", metavar="RUN", help="The folder to save into.")]
Model = Annotated[str, typer.Option(metavar="NAME", help="See `dela models`.")]
Recipe = Annotated[str, typer.Option(metavar="default|paper", help="How to train.")]
Valid = Annotated[
    str | None, typer.Option(metavar="DATA", help="Validation data. Default: a tenth of DATA.")
]
Epochs = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most epochs.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same scores.")]
MaxFeatures = Annotated[
    float | None, typer.Option(metavar="N", help="Keep the N most frequent features; 0.02 is 2%.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting or model option, as beta=0.01."),
]
Encoder = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[COLUMN=]NAME", help="A pretrained encoder: `default`, or see `dela encoders`."
    ),
]
NoEncoder = Annotated[
    bool, typer.Option("--no-encoder", help="Read text by its terms alone: quick, and offline.")
]
Layers = Annotated[
    str | None,
    typer.Option(
        metavar="N|auto|all",
        help="The text encoder's layers to use. Default: auto, the fewest that do as well as all.",
    ),
]
NoTerms = Annotated[
    bool, typer.Option("--no-terms", help="Use a text's embedding without its TF-IDF terms.")
]
FineTune = Annotated[bool, typer.Option("--fine-tune", help="Train the encoders' weights too.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the RUN that is there.")]
Replace = Annotated[bool, typer.Option("--overwrite", help="Replace the file that is there.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_Names = TypeVar("_Names", str, list[str])
_PYTHON_WORDS = {"none": None, "true": True, "false": False}


def parse_value(text: str) -> Any:
    """A number, a list, true, false or none if `text` spells one, and otherwise the text."""
    if text.lower() in _PYTHON_WORDS:
        return _PYTHON_WORDS[text.lower()]
    for parse in (json.loads, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def parse_pairs(flag: str, pairs: list[str] | None) -> dict[str, object]:
    """Parse a repeated `KEY=VALUE`."""
    values = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not (key and equals):
            raise InputError(f"{flag} takes KEY=VALUE, such as beta=0.01; received {quote(pair)}.")
        values[key.strip().replace("-", "_")] = parse_value(text.strip())
    return values


def make_classifier(settings: list[str] | None, **flags: Any) -> "Classifier":
    """A classifier from its flags and the `--set` pairs, which are checked at once."""
    values = {name: value for name, value in flags.items() if value is not None}
    values |= parse_pairs("--set", settings)

    from dela_tf.classifier import Classifier

    own = Classifier().get_params().keys() - {"options"}
    options = {name: values.pop(name) for name in list(values) if name not in own}
    classifier = Classifier(**values, options=options or None)
    classifier.training_options()
    return classifier


def chosen_encoder(encoder: _Names | None, no_encoder: bool) -> _Names | Literal[False] | None:
    """Return `--encoder` and `--no-encoder` as the one argument that Python takes."""
    if encoder and no_encoder:
        raise InputError("--encoder and --no-encoder contradict each other; give one of them.")
    return False if no_encoder else encoder or None


def encoding_flags(
    max_features: float | None,
    encoder: list[str] | None,
    no_encoder: bool,
    layers: str | None,
    no_terms: bool,
    fine_tune: bool,
) -> dict[str, object]:
    """Return the flags that choose the encoders as arguments of `make_classifier`."""
    return {
        "max_features": max_features,
        "encoder": chosen_encoder(encoder, no_encoder),
        "layers": layers and parse_value(layers),
        "terms": not no_terms,
        "fine_tune": fine_tune,
    }
