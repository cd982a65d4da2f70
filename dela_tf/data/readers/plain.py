"""Files whose extension does not tell LIBSVM from a delimited table."""

from types import ModuleType

from dela_tf.data.dataset import Dataset
from dela_tf.data.readers import delimited, libsvm
from dela_tf.data.readers.text import read_text, text_blocks
from dela_tf.data.request import Request


def read(request: Request) -> Dataset:
    """Choose by the first lines."""
    text = read_text(request.path, request.options.encoding)
    return (libsvm if libsvm.recognises(text) else delimited).parse(text, request)


def reader_for(request: Request) -> ModuleType:
    """The same choice, without reading the whole file."""
    _, head = next(text_blocks(request.path, request.options.encoding), (1, ""))
    return libsvm if libsvm.recognises(head) else delimited
