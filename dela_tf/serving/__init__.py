"""Exports for TF Serving and TFLite, each checked before it is published."""

from dela_tf.serving.distilled import export_student
from dela_tf.serving.publishing import changes_in, export_saved_model
from dela_tf.serving.tflite import export_tflite
from dela_tf.serving.verification import verify
from dela_tf.support.errors import VerificationError

__all__ = [
    "VerificationError",
    "changes_in",
    "export_saved_model",
    "export_student",
    "export_tflite",
    "verify",
]
