"""The checks for a misread, which every new data set passes through."""

from dela_tf.data.symptoms.asking import ask_about_unread, check

__all__ = ["ask_about_unread", "check"]
