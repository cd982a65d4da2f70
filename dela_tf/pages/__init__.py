"""The files of the server's page and the labelling page, and the style that the report shares."""

from pathlib import Path

FOLDER = Path(__file__).parent
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def files_of(page: str) -> dict[str, Path]:
    """Return the file behind each path of a page."""
    names = {"/": f"{page}.html", **{f"/{n}": n for n in (f"{page}.js", "dom.js", "style.css")}}
    return {path: FOLDER / name for path, name in names.items()}
