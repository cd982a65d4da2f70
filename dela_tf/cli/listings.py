"""`dela models` and `dela encoders`."""

import shutil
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


def encoders(
    clear_cache: Annotated[
        bool, typer.Option("--clear-cache", help="Delete the cached embeddings.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the pretrained encoders that we have tested, and show where embeddings are cached."""
    from dela_tf.embedders import catalogue

    folder = catalogue.embeddings_folder()
    if clear_cache and folder.is_dir():
        shutil.rmtree(folder)
    size = sum(file.stat().st_size for file in folder.glob("*"))
    if as_json:
        entries = [{"name": name, **entry._asdict()} for name, entry in catalogue.ENCODERS.items()]
        print_json({"encoders": entries, "cache": {"folder": folder, "bytes": size}})
        return
    rows = [
        [
            name,
            e.use,
            f"{e.megabytes} MB",
            e.rows_per_second,
            e.licence,
            f"{e.repository}@{e.revision[:8]}",
        ]
        for name, e in catalogue.ENCODERS.items()
    ]
    print_table([["name", "use", "download", "rows a second", "licence", "source"], *rows])
    say("Speeds are for short texts and small pictures, on two processor cores.")
    say("--encoder also takes hf://OWNER/MODEL[@REVISION], a KerasHub preset, or a folder.")
    say(f"Cached embeddings take {size / 1e6:.0f} MB in {folder}; --clear-cache deletes them.")
