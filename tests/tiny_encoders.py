"""KerasHub presets with a few random weights, and pictures that they can tell apart."""

import string

import numpy as np
import pandas as pd
from PIL import Image

from tests.samples import WORDS

COLOURS = ["red", "green", "blue"]


def write_text_preset(folder, layers=1):
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    words = [word for word in WORDS if word.isascii()]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "echo", "猫", "'", *words, *letters]
    keras_hub.models.BertBackbone(len(vocabulary), layers, 2, 32, 32, 0.1, 24).save_to_preset(
        folder
    )
    keras_hub.tokenizers.BertTokenizer(vocabulary, lowercase=True).save_to_preset(folder)
    return str(folder)


def write_picture_preset(folder, transformer=False):
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    if transformer:
        backbone = keras_hub.models.DINOV2Backbone(
            56, 1, 16, 2, 16, position_embedding_shape=(448, 448)
        )
        converter = keras_hub.layers.DINOV2ImageConverter
    else:
        backbone = keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block")
        converter = keras_hub.layers.ResNetImageConverter
    backbone.save_to_preset(folder)
    converter(image_size=(24, 24), scale=2 / 255, offset=-1.0).save_to_preset(folder)
    return str(folder)


def picture_task(rows=120, seed=0):
    """Pictures of different sizes, labelled by which colour channels are bright."""
    random = np.random.default_rng(seed)
    bright = random.random((rows, 3)) < 0.5
    sizes = random.integers(12, 40, (rows, 2))
    arrays = [
        (random.integers(60, size=(*size, 3)) + 180 * on).astype(np.uint8)
        for size, on in zip(sizes, bright, strict=True)
    ]
    return arrays, [np.array(COLOURS)[on].tolist() for on in bright]


def write_picture_task(folder, rows=120, seed=0):
    """A table of paths, half of them JPEG and half PNG."""
    (folder / "photos").mkdir(parents=True)
    arrays, tags = picture_task(rows, seed)
    names = [f"photos/{row}.{('jpg', 'png')[row % 2]}" for row in range(rows)]
    for name, array in zip(names, arrays, strict=True):
        Image.fromarray(array).save(folder / name)
    table = pd.DataFrame({"photo": names, "tags": ["|".join(row) or "[]" for row in tags]})
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"
