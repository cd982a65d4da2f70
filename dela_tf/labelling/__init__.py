"""Gets labels from a language model or from a person. It starts without TensorFlow."""

from dela_tf.labelling.asking import ask
from dela_tf.labelling.inventing import propose
from dela_tf.labelling.people import label
from dela_tf.labelling.teacher import Teacher, TeacherError
from dela_tf.labelling.teaching import Taught, preview, teach

__all__ = ["Taught", "Teacher", "TeacherError", "ask", "label", "preview", "propose", "teach"]
