import io
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from dela_tf import DataNotice, InputError, Stream, read
from dela_tf.data.row_keys import data_digest
from dela_tf.data.tables.pictures import Picture
from tests.tiny_encoders import write_picture_task

UPRIGHT = np.kron([[0, 60, 120], [180, 220, 255]], np.ones((16, 16))).astype(np.uint8)
GREY = Image.fromarray(UPRIGHT)


def saved(image, form, **options):
    image.save(content := io.BytesIO(), form, **options)
    return content.getvalue()


def turned(form):
    (exif := Image.Exif())[0x0112] = 6
    return saved(GREY.rotate(90, expand=True), form, exif=exif)


@pytest.mark.parametrize(
    "source",
    [
        *(saved(GREY.convert("RGB"), form) for form in ("JPEG", "PNG", "WEBP", "GIF", "BMP")),
        *(saved(GREY.convert(mode), "JPEG") for mode in ("L", "CMYK")),
        *(saved(GREY.convert(mode), "PNG") for mode in ("P", "LA", "RGBA")),
        saved(Image.fromarray(UPRIGHT.astype(np.uint16) * 257), "PNG"),
        *map(turned, ("JPEG", "PNG", "WEBP")),
        *(UPRIGHT, UPRIGHT[..., None], UPRIGHT / 255, UPRIGHT.astype(np.uint16) * 257, GREY),
    ],
    ids=lambda _: "",
)
def test_every_form_gives_the_picture_that_a_person_sees(source):
    pixels = Picture(source).pixels()[..., :3].astype(int)
    assert abs(pixels - UPRIGHT[..., None]).mean() < 2


def test_paths_need_no_flag_and_may_have_backslashes_and_wrong_extensions(tmp_path):
    path = write_picture_task(tmp_path, 30)
    data = read(path, label_list="tags")
    assert (data.kinds, data.ids[1]) == ({"photo": "image"}, "photos/1.png")
    (tmp_path / "photos/1.png").rename(tmp_path / "photos/1.JPG")
    (tmp_path / "elsewhere").mkdir()
    moved = tmp_path / "elsewhere" / "table.csv"
    moved.write_text(path.read_text().replace("/1.png", "\\1.JPG"))
    again = read(moved, label_list="tags", image_root=tmp_path)
    np.testing.assert_array_equal(
        again.x["photo"][1].pixels(), Image.open(tmp_path / "photos/1.JPG")
    )


def test_paths_of_existing_pictures_are_an_input_beside_any_other(tmp_path):
    path = write_picture_task(tmp_path, 30)
    pd.read_csv(path).assign(size=np.arange(30) % 7).to_csv(path, index=False)
    assert read(path, label_list="tags").kinds == {"photo": "image", "size": "number"}
    (tmp_path / "photos").rename(tmp_path / "elsewhere")
    with pytest.warns(DataNotice) as notices:
        assert read(path, label_list="tags").kinds["photo"] != "image"
    assert any("--image-root" in str(notice.message) for notice in notices)


def test_bad_files_are_named_with_their_rows_or_skipped(tmp_path):
    path = write_picture_task(tmp_path, 30)
    (tmp_path / "photos/3.png").unlink()
    (tmp_path / "photos/4.jpg").write_bytes((tmp_path / "photos/4.jpg").read_bytes()[:-40])
    (tmp_path / "photos/5.png").write_text("<html>")
    message = "3 of the pictures.*line 5: 'photos/3.png' does not exist.*line 6.*damaged.*line 7"
    with pytest.raises(InputError, match=f"{message}.*--skip-bad-images"):
        read(path, label_list="tags")
    with pytest.warns(DataNotice, match=message):
        data = read(path, label_list="tags", skip_bad_images=True)
    assert data.ids.tolist()[2:4] == ["photos/2.jpg", "photos/6.jpg"]
    assert sum(map(len, Stream(path, label_list="tags", skip_bad_images=True).chunks())) == 27
    assert len(read(path, like=data.schema, with_labels=False, skip_bad_images=True)) == 30


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(side):
    small = saved(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(InputError, match="past the limit of 80,000,000"):
        Picture(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]).image()


def test_bytes_in_parquet_and_tfrecord_are_the_same_pictures(tmp_path):
    import tensorflow as tf

    data = read(path := write_picture_task(tmp_path, 30), label_list="tags")
    table = pd.read_csv(path)
    contents = [(tmp_path / name).read_bytes() for name in table["photo"]]
    table.assign(photo=contents).to_parquet(tmp_path / "plain.parquet")
    structs = [{"bytes": content, "path": "any.png"} for content in contents]
    table.assign(photo=structs).to_parquet(tmp_path / "hub.parquet")
    with tf.io.TFRecordWriter(str(tmp_path / "rows.tfrecord")) as writer:
        for content, row in zip(contents, data.y, strict=True):
            features = (example := tf.train.Example()).features.feature
            features["photo"].bytes_list.value.append(content)
            names = np.array(data.label_names)[row == 1]
            features["tags"].bytes_list.value.extend(name.encode() for name in names)
            writer.write(example.SerializeToString())
    for name in ("plain.parquet", "hub.parquet", "rows.tfrecord"):
        assert data_digest(read(tmp_path / name, label_list="tags")) == data_digest(data)
