"""What a client of the newest version would find changed in the next one."""

from pathlib import Path
from typing import NamedTuple

from dela_tf.errors import listing
from dela_tf.files import read_json


class Change(NamedTuple):
    """One sentence, and whether a client that worked before may now be wrong."""

    sentence: str
    breaks_clients: bool


def changes(older: Path, newer: Path) -> list[Change]:
    """Compare two files of metadata. An `older` one that cannot be read shows no change."""
    try:
        before, after = read_json(older), read_json(newer)
        was = {name: place for place, name in enumerate(before["labels"])}
        old_inputs, new_inputs = before["inputs"], after["inputs"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    now = {name: place for place, name in enumerate(after["labels"])}
    kept = [name for name in was if name in now]
    cuts = [
        (name, before["thresholds"][was[name]], after["thresholds"][now[name]]) for name in kept
    ]
    altered = [name for name, spec in old_inputs.items() if new_inputs.get(name, spec) != spec]
    if not altered and before.get("feature_names") != after.get("feature_names"):
        altered = list(old_inputs.keys() & new_inputs.keys())
    gone_outputs = ["review"] * ("review_thresholds" in before and "review_thresholds" not in after)
    found = (
        ("Labels that are gone", [name for name in was if name not in now], True),
        ("Labels that moved to another score column", [n for n in kept if was[n] != now[n]], True),
        ("Inputs that are gone", [name for name in old_inputs if name not in new_inputs], True),
        (
            "New inputs that a request must hold",
            [n for n in new_inputs if n not in old_inputs],
            True,
        ),
        ("Inputs of another type, shape or meaning", altered, True),
        ("Outputs that are gone", gone_outputs, True),
        ("New labels", [name for name in now if name not in was], False),
        (
            "Labels with another threshold",
            [name for name, a, b in cuts if abs(a - b) > 1e-6],
            False,
        ),
    )
    return [
        Change(f"{what} ({len(names)}): {listing(names)}.", breaks)
        for what, names, breaks in found
        if names
    ]
