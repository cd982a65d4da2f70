"""`dela models`."""

from dela_tf.cli.model_options import Json
from dela_tf.cli.output import print_json, print_table


def models(as_json: Json = False) -> None:
    """List the models, and the options that --set takes for each."""
    from dela_tf.models import registry

    entries = [
        {
            "name": name,
            "summary": registry.get(name).__doc__.splitlines()[0].replace("`", ""),
            "options": [option for option in registry.options(name) if option != "backbone"],
        }
        for name in registry.names()
    ]
    if as_json:
        print_json({"models": entries})
    else:
        rows = [[entry["name"], entry["summary"], ", ".join(entry["options"])] for entry in entries]
        print_table([["name", "what it is", "options"], *rows])
