"""Gets labels from a language model, the teacher. Nothing here imports TensorFlow at its start."""

from dela_tf.labelling.asking import ask
from dela_tf.labelling.inventing import propose
from dela_tf.labelling.teacher import Teacher, TeacherError
from dela_tf.labelling.teaching import Taught, preview, teach

__all__ = ["Taught", "Teacher", "TeacherError", "ask", "preview", "propose", "teach"]
