"""A row and its reasons as HTML. Whatever a user wrote is escaped here, and stays text."""

import base64
import io
from collections.abc import Collection, Mapping
from html import escape

from PIL import Image

from dela_tf.data.tables.cells import as_text
from dela_tf.data.tables.columns import IMAGE, VECTOR
from dela_tf.data.tables.pictures import Picture
from dela_tf.reasons.explainer import WORD, Cells, Reasons
from dela_tf.support.errors import InputError, printable

SMALL = 112
_MOST_PASSAGES, _AROUND = 3, 60


def thumbnail(picture: Picture, side: int = SMALL) -> str:
    """Return a JPEG of the picture, at most `side` pixels each way, as a `data:` address."""
    image = picture.image(side)
    image.thumbnail((side, side))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    flat.convert("RGB").save(content := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _text(value: object) -> str:
    return escape("\n".join(map(printable, as_text(value).replace("\t", " ").splitlines())))


def _picture(picture: object, side: int) -> str:
    if not isinstance(picture, Picture) or picture.source is None:
        return ""
    name = _text(picture.name.replace("\\", "/").rpartition("/")[2] or "the picture")
    try:
        return f'<img src="{thumbnail(picture, side)}" alt="{name}" title="{name}">'
    except InputError:
        return f"{name} cannot be shown."


def row_html(row: Cells, kinds: Mapping[str, str], side: int, most_characters: int) -> str:
    """Show a row as a person would recognise it. Its columns are named if there are several."""
    shown = {}
    for name, kind in kinds.items():
        if kind == IMAGE:
            shown[name] = _picture(row[name], side)
        elif kind != VECTOR and (text := as_text(row[name])):
            cut = text[:most_characters] + "…" * (len(text) > most_characters)
            shown[name] = f"<bdi>{_text(cut)}</bdi>"
    if len(kinds) == 1:
        return f'<div class="row">{"".join(shown.values())}</div>'
    items = (f"<dt>{_text(name)}</dt><dd>{cell}</dd>" for name, cell in shown.items() if cell)
    return f'<dl class="row">{"".join(items)}</dl>'


def reasons_html(reasons: Reasons, row: Cells) -> str:
    """Show a few short passages around the words, the columns, and where a tag was seen."""
    parts = [
        f"<q><bdi>{passage}</bdi></q>"
        for name, words in reasons.words.items()
        for passage in _passages(as_text(row[name]), words)
    ]
    parts += (
        f'<bdi class="chip">{_text(name)} = {_text(as_text(row[name])[: 2 * _AROUND])}</bdi>'
        for name in reasons.columns
    )
    for name, patches in reasons.patches.items():
        if patches:
            shades = "".join(f'<i class="dim{round(4 * (1 - share))}"></i>' for share in patches)
            parts.append(
                f'<span class="seen">{_picture(row[name], SMALL)}<span>{shades}</span></span>'
            )
        else:
            parts.append("It is seen all over the picture.")
    return f'<div class="why">{" ".join(parts)}</div>' if parts else ""


def _passages(text: str, words: Collection[str]) -> list[str]:
    """Cut out the first place of each word, strongest first, and mark all of the words there."""
    wanted = dict.fromkeys(word.lower() for word in words)
    places = [found for found in WORD.finditer(text) if found[0].lower() in wanted]
    first = {found[0].lower(): found for found in reversed(places)}
    spans: list[list[int]] = []
    for found in (first[word] for word in wanted if word in first):
        start, end = _around(text, found.start(), found.end())
        if near := [span for span in spans if span[0] <= end and start <= span[1]]:
            spans = [span for span in spans if span not in near]
            spans.append([min(start, *(s[0] for s in near)), max(end, *(s[1] for s in near))])
        elif len(spans) < _MOST_PASSAGES:
            spans.append([start, end])
    passages = []
    for start, end in sorted(spans):
        pieces = ["…" * (start > 0)]
        for found in (each for each in places if start <= each.start() and each.end() <= end):
            pieces += [_inline(text[start : found.start()]), f"<mark>{_inline(found[0])}</mark>"]
            start = found.end()
        passages.append("".join([*pieces, _inline(text[start:end]), "…" * (end < len(text))]))
    return passages


def _around(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span by some characters, without cutting a word where the text has spaces."""
    first, last = max(0, start - _AROUND), min(len(text), end + _AROUND)
    if first and (space := text.find(" ", first, start)) >= 0:
        first = space + 1
    if last < len(text) and (space := text.rfind(" ", end, last)) >= 0:
        last = space
    return first, last


def _inline(text: str) -> str:
    return escape(printable(text.translate(dict.fromkeys(b"\t\n\r", " "))))
