"""A small file of tags beside each document or picture, as Annif and Maui keep them."""

import re

from dela_tf.data.formats.text import lines_of
from dela_tf.data.layouts.base import Folder, FolderTags, Layout
from dela_tf.data.tables.request import Request

SUFFIXES = (".key", ".tsv", ".tags", ".tag", ".labels", ".label", ".lab", ".txt")
_SUBJECT = re.compile(r"(<\S+>|\w+://\S+)\t+([^\t]+).*")
_NUMBERS = re.compile(r"[\d.\s-]*\.[\d.\s-]*")


class TagFiles(Layout):
    """Each line is a tag, or a URI and its name. An item without a file is unlabelled."""

    def folder_tags(self, folder: Folder, request: Request) -> FolderTags | None:
        files = folder.companions(SUFFIXES)
        lines = {item: lines_of(path) for item, path in files.items()}
        if not files or any(_NUMBERS.fullmatch(line) for own in lines.values() for line in own):
            return None
        known = {*request.options.descriptions, *(request.like.label_names if request.like else ())}
        tags = {item: [_tag(line, known) for line in own] for item, own in lines.items()}
        # Files of one line each may join their tags by any usual separator.
        are_lists = any(len(own) > 1 or _SUBJECT.fullmatch("".join(own)) for own in lines.values())
        cells = {item: own if are_lists or not own else own[0] for item, own in tags.items()}
        return FolderTags({item: cells.get(item) for item in folder.items})


def _tag(line: str, known: set[str]) -> str:
    """Return a subject's name, unless the model or the descriptions know it by its URI."""
    if not (subject := _SUBJECT.fullmatch(line)):
        return line.partition("\t")[0]
    return next((uri for uri in (subject[1], subject[1].strip("<>")) if uri in known), subject[2])
