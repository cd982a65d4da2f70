"""`dela models`."""

from typing import Annotated

import typer

from dela_tf.cli.model_options import Json
from dela_tf.cli.output import print_json, print_table, say


def models(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Describe this model in full.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the models, or give one's paper, use, cost, departures and options for --set."""
    from dela_tf.models import registry

    entries = [registry.describe(each) for each in ([name] if name else registry.names())]
    if as_json:
        print_json({"models": entries})
    elif name:
        (entry,) = entries
        options = ", ".join(f"{key}={value}" for key, value in entry["options"].items())
        say(f"{name}: {entry['summary']}")
        for title in ("source", "use", "cost"):
            say(f"{title.capitalize()}: {entry[title]}")
        for departure in entry["departures"]:
            say(f"Departure: {departure}")
        say(f"Options: {options}")
    else:
        columns = ["name", "use", "cost", "source"]
        print_table([columns, *([entry[column] for column in columns] for entry in entries)])
        say("`dela models NAME` adds a model's options, and where it departs from its source.")
