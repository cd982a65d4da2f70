"""Files whose extension does not tell LIBSVM from a delimited table."""

from dela_tf.data.dataset import Dataset
from dela_tf.data.readers import delimited, libsvm
from dela_tf.data.readers.text import read_text
from dela_tf.data.request import Request


def read(request: Request) -> Dataset:
    """Choose by the first lines."""
    text = read_text(request.path, request.options.encoding)
    return (libsvm if libsvm.recognises(text) else delimited).parse(text, request)
