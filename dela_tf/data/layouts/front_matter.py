"""Markdown that begins with a block of YAML, as Jekyll, Hugo and Obsidian keep their pages."""

import re
from collections.abc import Mapping

from dela_tf.data.formats.sources import errors_with_path
from dela_tf.data.formats.text import parse_yaml
from dela_tf.data.layouts.base import Folder, FolderTags, Layout
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import notify

_BLOCK = re.compile(r"---[ \t]*\r?\n([\w-]+:\s.*?\n?)(?<=\n)---[ \t]*(?:\r?\n|\Z)", re.DOTALL)
_FIELDS = ("tags", "labels", "categories", "keywords")


class FrontMatter(Layout):
    """The tags are in the first field that any page has. Of the block, only `title` is text."""

    def folder_tags(self, folder: Folder, request: Request) -> FolderTags | None:
        pages = [item for item in folder.items if item.lower().endswith(".md")]
        blocks = {}
        for page in pages:
            text = folder.text(page, request.options.encoding)
            with errors_with_path(folder.path / page):
                blocks[page] = _parts(text)[0]
        for field in _FIELDS:
            if any(field in block for block in blocks.values()):
                notify(f"Read the tags from the field {field!r} at the top of each page.")
                return FolderTags({item: blocks.get(item, {}).get(field) for item in folder.items})
        return None

    def document(self, text: str) -> str:
        block, body = _parts(text)
        return f"{block['title']}\n\n{body}" if "title" in block else body


def _parts(text: str) -> tuple[Mapping[str, object], str]:
    """Return a page's fields, and the text that follows them."""
    if not (found := _BLOCK.match(text)):
        return {}, text
    block = parse_yaml(found[1])
    return (block, text[found.end() :]) if isinstance(block, dict) else ({}, text)
