"""The files in which a search is kept."""

from pathlib import Path

from dela_tf.errors import InputError
from dela_tf.files import Json, read_json, write_json
from dela_tf.run import migrations

FORMAT_VERSION = 2
IDENTITY, STATE = "search.json", "trials.json"
CURVES, CONFIRMATION, PICTURE = "curves.json", "confirmation.json", "search.png"
_REMEDY = "choose another folder, or add --overwrite to start anew"


def discard(folder: Path) -> None:
    """Delete the search in `folder`. Its identity goes last, so that a kill mixes nothing up."""
    for name in (PICTURE, CONFIRMATION, CURVES, STATE, IDENTITY):
        (folder / name).unlink(missing_ok=True)


def stored_identity(folder: Path) -> dict[str, Json]:
    """Return what identifies the search in `folder`, with the settings that it has `fixed`."""
    try:
        files = {
            name: read_json(folder / name)
            for name in (IDENTITY, STATE, CURVES, CONFIRMATION)
            if (folder / name).is_file()
        }
        if IDENTITY not in files:
            return {}
        if files[IDENTITY]["format_version"] <= FORMAT_VERSION:
            return migrations.search_identity(files[IDENTITY], files.get(STATE))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The search in {folder} is damaged; {_REMEDY}.") from None
    raise InputError(f"The search in {folder} is from a newer version; upgrade dela_tf.")


def claim(folder: Path, identity: dict[str, Json], fixed: dict[str, Json]) -> None:
    """Mark `folder` as this search's, or refuse it if it is another's."""
    if not (stored := stored_identity(folder)):
        write_json(
            folder / IDENTITY, {"format_version": FORMAT_VERSION, **identity, "fixed": fixed}
        )
    elif other := [key for key, value in identity.items() if stored.get(key) not in (None, value)]:
        raise InputError(f"The search in {folder} differs in its {' and '.join(other)}; {_REMEDY}.")
