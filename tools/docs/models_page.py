"""Writes the entries of `docs/models.md` from the classes: `python -m tools.docs.models_page`."""

import textwrap

from dela_tf.models import MultiLabelModel, registry
from dela_tf.support.files import write_text
from tools.benchmarks.measure import RESULTS

PAGE = RESULTS.with_name("models.md")
_MARK = "<!-- Written by tools/docs/models_page.py from here on. -->\n"


def entry(name: str) -> str:
    """One model's section."""
    model, common = registry.describe(name), MultiLabelModel.options()
    own = [
        f"`{key}={value:.3g}`" if isinstance(value, float) else f"`{key}={value}`"
        for key, value in model["options"].items()
        if key not in common
    ]
    refused = [f"`{option}`" for option in registry.get(name).refused_options]
    refused += [] if model["masks_unknown_labels"] else ["unknown labels"]
    refused += [f"over {model['label_limit']:,} labels"] if model["label_limit"] else []
    facts = {
        "Source": model["source"] + ".",
        "Use": model["use"],
        "Cost": model["cost"],
        "Options": ", ".join(own) + ".",
        "Refuses": refused and ", ".join(refused) + ".",
        "Departures": " ".join(model["departures"]),
    }
    lines = [
        textwrap.fill(f"- **{title}:** {text}", 120, subsequent_indent="  ", break_on_hyphens=False)
        for title, text in facts.items()
        if text
    ]
    return "\n".join([f"\n### `{name}` (`{model['class']}`)\n", model["summary"], "", *lines, ""])


def refreshed(page: str) -> str:
    """The page with its entries written anew."""
    return page.partition(_MARK)[0] + _MARK + "".join(map(entry, registry.names()))


if __name__ == "__main__":
    write_text(PAGE, refreshed(PAGE.read_text("utf-8")))
