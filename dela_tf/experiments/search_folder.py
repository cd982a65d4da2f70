"""The files in which a search is kept."""

from pathlib import Path

from dela_tf.errors import InputError
from dela_tf.files import read_json, write_json

FORMAT_VERSION = 1
IDENTITY, STATE = "search.json", "trials.json"
CURVES, CONFIRMATION, PICTURE = "curves.json", "confirmation.json", "search.png"


def discard(folder: Path) -> None:
    """Delete the search in `folder`. Its identity goes last, so that a kill mixes nothing up."""
    for name in (PICTURE, CONFIRMATION, CURVES, STATE, IDENTITY):
        (folder / name).unlink(missing_ok=True)


def is_of_first_release(folder: Path) -> bool:
    """Say whether the folder holds a search of version 0.1.0, whose trials took full steps."""
    path = folder / IDENTITY
    return path.is_file() and b'"shortlists"' not in path.read_bytes()


def claim(folder: Path, identity: dict[str, str], searched: list[str]) -> None:
    """Mark `folder` as this search's, or refuse it if it is another's."""
    path, remedy = folder / IDENTITY, "choose another folder, or add --overwrite to start anew"
    if not path.is_file():
        write_json(path, {"format_version": FORMAT_VERSION, "shortlists": True, **identity})
    try:
        stored = read_json(path)
        newer = stored["format_version"] > FORMAT_VERSION
        files = {
            name: read_json(folder / name)
            for name in (STATE, CURVES, CONFIRMATION)
            if (folder / name).is_file()
        }
        if is_of_first_release(folder) and STATE in files and not newer:
            # Its digest covers the recipe's values of that time, so the options' names decide.
            space = files[STATE]["oracle"]["hyperparameters"]["space"]
            if [parameter["config"]["name"] for parameter in space] == searched:
                stored["space"] = identity["space"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The search in {folder} is damaged; {remedy}.") from None
    if newer:
        raise InputError(f"The search in {folder} is from a newer version; upgrade dela_tf.")
    if other := [key for key, value in identity.items() if stored.get(key) != value]:
        raise InputError(f"The search in {folder} differs in its {' and '.join(other)}; {remedy}.")
