"""Digests that tell whether stored work belongs to the same settings."""

import hashlib
from typing import Any

from dela_tf.classifier import Classifier
from dela_tf.files import to_json


def chosen_params(classifier: Classifier) -> dict[str, Any]:
    """The parameters that differ from the defaults and bear on the result."""
    defaults = {**Classifier().get_params(), "verbose": classifier.verbose}
    params = classifier.get_params().items()
    return {name: value for name, value in params if repr(value) != repr(defaults[name])}


def digest(value: Any) -> str:
    """A digest of plain JSON values."""
    return hashlib.sha256(to_json(value, sort_keys=True).encode()).hexdigest()[:16]
