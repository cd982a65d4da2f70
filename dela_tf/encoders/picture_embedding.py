"""Pictures through a pretrained network."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import tensorflow as tf
from PIL import Image

from dela_tf.data.matrices import Features, Matrix, RowIndex
from dela_tf.data.tables.columns import IMAGE, ColumnKind
from dela_tf.data.tokens import TokenVectors
from dela_tf.embedders.decoding import decoded
from dela_tf.embedders.networks import PATCHES_A_SIDE, PICTURES_PER_BATCH
from dela_tf.embedders.presets import embed_captions
from dela_tf.embedders.siglip import SiglipNetwork, captions
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, Tensors, WithTokens
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.features.pixels import fitted_pixels
from dela_tf.layers.matching import centred_labels

_MOST_DECODERS = 8


class PictureRows:
    """Pictures that are decoded and resized in parallel, when a batch of them is asked for."""

    def __init__(self, pictures: np.ndarray, size: Sequence[int], eight_bits: bool) -> None:
        self._pixels = partial(fitted_pixels, size=size, eight_bits=eight_bits)
        self.pictures, self.shape = pictures, (len(pictures), size[0], size[1], 3)
        self.keys = [picture.key for picture in pictures]
        self.owners, self.weights = np.arange(len(pictures)), np.ones(len(pictures))
        self.lengths = np.full(len(pictures), PATCHES_A_SIDE**2)

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        with ThreadPoolExecutor(min(_MOST_DECODERS, os.cpu_count() or 1)) as pool:
            return np.stack(list(pool.map(self._pixels, self.pictures[rows])))

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Keep the order. Small batches stay in the processor's cache."""
        step = PICTURES_PER_BATCH
        return [rows[start : start + step] for start in range(0, len(rows), step)]


@base.register("picture embedding")
class PictureEncoder(EmbeddingEncoder):
    """Encodes a column of pictures. An export takes each as JPEG or PNG bytes."""

    kinds = (ColumnKind(IMAGE),)
    row_length, lite_suffix = base.ROW_LENGTH, "pixels"

    def windows(self, x: Features) -> PictureRows:
        return PictureRows(np.asarray(x[self.columns[0]]), *self.network.fitting)

    def describe(self, texts: Sequence[str]) -> WithTokens[Matrix, TokenVectors] | None:
        """A label's embedding is its one token too, since both lie in the space of the pictures."""
        if not isinstance(self.network, SiglipNetwork):
            return None
        present = np.array(list(map(bool, texts)))
        vectors = np.zeros((len(texts), self.width), np.float32)
        vectors[present] = embed_captions(self.preset.name, captions(list(filter(None, texts))))
        tokens = TokenVectors.empty(present.astype(int), self.width, np.float32)
        tokens.stores[0].write(0, centred_labels(vectors)[present])
        return WithTokens(vectors, tokens)

    def inputs(self, x: Features) -> Arrays:
        contents = [b"" if p.source is None else _png(p.image()) for p in x[self.columns[0]]]
        return {self.columns[0]: np.array(contents, object)}

    def lite_input(self, inputs: Tensors) -> tf.Tensor:
        return decoded(inputs[self.columns[0]], *self.network.fitting)

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        """Make up smooth fields of colour, which are nearer to photographs than noise is."""
        colours = random.integers(256, size=(rows, 3, 4, 3), dtype=np.uint8)
        contents = [_png(Image.fromarray(few).resize((16, 12))) for few in colours]
        return {self.columns[0]: np.array([*contents[:-1], b""] if gaps else contents, object)}

    def describe_for_client(self, encoding: dict[str, object]) -> None:
        size, eight_bits = self.network.fitting
        entry = {"column": self.columns[0], "size": size, "eight_bits": eight_bits}
        base.append_to(encoding, "pixels", entry)


def _png(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "PNG", compress_level=1, exif=b"", icc_profile=None)
    return content.getvalue()
