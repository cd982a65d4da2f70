"""Pascal VOC: an XML file for each picture, beside it or in a folder `Annotations`."""

from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from dela_tf.data.layouts.base import Folder, FolderTags, Layout
from dela_tf.data.tables.request import Request
from dela_tf.support.errors import InputError


class PascalVoc(Layout):
    """A picture's tags are the names of its objects. One without a file is unlabelled."""

    def folder_tags(self, folder: Folder, request: Request) -> FolderTags | None:
        # The masks of a segmentation have the names of their pictures.
        items = [
            item for item in folder.items if "segmentation" not in item.rpartition("/")[0].lower()
        ]
        files = Folder(folder.path, items, folder.others, True).companions([".xml"])
        for name in ("Annotations", "annotations") if not files else ():
            beside = folder.path.absolute().with_name(name)
            paths = {item: beside / PurePosixPath(item).with_suffix(".xml") for item in items}
            files |= {item: path for item, path in paths.items() if path.is_file()}
        if not (folder.has_pictures and files):
            return None
        tags = {item: _objects(files[item]) if item in files else None for item in items}
        return FolderTags(tags) if any(tags.values()) else None


def _objects(path: Path) -> list[str] | None:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path.name} is not valid XML ({error}); export it again.") from None
    if root.tag != "annotation":
        return None
    objects = (each for each in root.findall("object") if each.findtext("deleted") != "1")
    names = [(each.findtext("name") or "").strip() for each in objects]
    if not all(names):
        raise InputError(f"An object in {path.name} has no <name>; add it.")
    return names
