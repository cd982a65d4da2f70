"""A model's own `tokenizer.json`, for the tokenizers that TensorFlow Text does not have."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dela_tf.features.token_ids import own_pieces

_FILE = "own_tokenizer.json"


@keras.saving.register_keras_serializable(package="dela_tf")
class OwnTokenizer(keras.layers.Layer):
    """Runs the `tokenizers` library inside a graph, so that no SavedModel can hold it.

    Args:
        described: The contents of `tokenizer.json`.
    """

    def __init__(self, described: str = "") -> None:
        super().__init__()
        self.described = described

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Map (rows,) strings to their ids, without the start and end tokens."""
        pieces = own_pieces(self.described)

        def ids_and_lengths(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rows = [pieces(cell.decode(errors="replace")) for cell in cells]
            ids = np.array([token for row in rows for token in row], np.int32)
            return ids, np.array(list(map(len, rows)), np.int64)

        found = tf.numpy_function(ids_and_lengths, [texts], [tf.int32, tf.int64], stateful=False)
        return tf.RaggedTensor.from_row_lengths(*(tf.ensure_shape(t, [None]) for t in found))

    def save_assets(self, folder: str) -> None:
        Path(folder, _FILE).write_text(self.described, "utf-8")

    def load_assets(self, folder: str) -> None:
        self.described = Path(folder, _FILE).read_text("utf-8")

    def get_config(self) -> dict[str, object]:
        return {}
