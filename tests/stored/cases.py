"""The trainings behind a release's stored files, as its `cases.json` lists them."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import dela_tf


@dataclass(frozen=True)
class Training:
    """A file, how to read it, and the classifier's parameters. Paths start in the release."""

    file: str
    reading: dict
    params: dict
    streamed: bool = False

    def data(self):
        return (dela_tf.Stream if self.streamed else dela_tf.read)(self.file, **self.reading)

    def classifier(self, epochs=2):
        return dela_tf.Classifier(**{"epochs": epochs, "random_state": 0, **self.params})

    def rows(self, classifier):
        """The rows whose scores are pinned."""
        return dela_tf.read(self.file, like=classifier.schema_).take(slice(8))

    def resumed(self, folder, epochs):
        """Go on from a copy of the checkpoints in `folder`."""
        with tempfile.TemporaryDirectory() as scratch:
            path = shutil.copytree(folder, Path(scratch, "run")) / "checkpoint.npz"
            return self.classifier(epochs).fit(self.data(), checkpoint=path, resume=True)
