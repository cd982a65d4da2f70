"""Files whose extension does not tell fastText, LIBSVM, KEEL and a delimited table apart."""

import re
from types import ModuleType

from dela_tf.data.dataset import Dataset
from dela_tf.data.formats import arff, delimited, fasttext, libsvm
from dela_tf.data.formats.text import text_blocks
from dela_tf.data.tables.request import Request


def read(request: Request) -> Dataset:
    """Read the file with the reader that its first lines call for."""
    return reader_for(request).read(request)


def reader_for(request: Request) -> ModuleType:
    """Choose a reader by the file's first lines."""
    _, head = next(text_blocks(request.path, request.options.encoding), (1, ""))
    if re.match(r"(?i)\s*@relation\b", head):  # KEEL's .dat
        return arff
    if fasttext.recognises(head, request):
        return fasttext
    return libsvm if libsvm.recognises(head) else delimited
