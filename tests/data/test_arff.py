import bz2
import gzip
import lzma

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from dela_tf import InputError, read
from dela_tf.data.formats.arff import parse

HEAD = "@relation 'r: -C -2'\n@attribute a numeric\n@attribute 'b c' real\n"
HEAD += "@attribute p {0,1}\n@attribute q { 0 , 1 }\n@data\n"
DENSE = HEAD + "1.5,0,1,0\n0,0,0,0\n?,-2,?,1\n"
SPARSE = HEAD + "{0 1.5, 2 1}\n{}\n{0 ?,1 -2,2 ?,3 1}\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.arff", DENSE),
        ("a.arff", SPARSE),
        ("a.ARFF", "\ufeff% it's a note\r\n" + SPARSE.replace("\n", " % more\r\n\r\n")),
        ("a.arff", DENSE.replace("@attribute ", "@ATTRIBUTE\t").encode("utf-16")),
        ("a.arff", HEAD + "1.5\t0\t1.0\t0\n{}\n?, -2, ?, '1'"),
        ("a.arff.gz", gzip.compress(DENSE.encode(), mtime=0)),
        ("a.arff.bz2", bz2.compress(DENSE.encode())),
        ("a.arff.xz", lzma.compress(DENSE.encode())),
    ],
    ids=range(8),
)
def test_every_spelling_gives_the_same_data(write, name, content):
    data = read(write(name, content))
    np.testing.assert_array_equal(sp.csr_matrix(data.x).toarray(), [[1.5, 0], [0, 0], [np.nan, -2]])
    np.testing.assert_array_equal(data.y, [[1, 0], [0, 0], [np.nan, 1]])
    assert (data.feature_names, data.label_names) == (["a", "b c"], ["p", "q"])


def test_an_omitted_nominal_is_its_first_value(write):
    text = "@attribute c {red,'a, b'}\n@attribute n numeric\n@attribute y {1,0}\n"
    text += "@data\n{}\n{0 'a, b',1 4,2 0}\n"
    data = read(write("a.arff", text), label_count=-1)
    assert data.x.to_dict("list") == {"c": ["red", "a, b"], "n": [0, 4]}
    assert data.y.tolist() == [[1], [0]]


def test_the_xml_beside_a_part_wins_over_the_relation(write):
    write("set.xml", '<labels xmlns="x"><label name="q"><label name="p"/></label></labels>')
    assert read(write("set-train.arff", DENSE.replace("-C -2", "-C 2"))).label_names == ["p", "q"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DENSE + "1,2,1\n", "Line 10: there are 3 values for 4"),
        (DENSE + "1,x,1,0\n", "Line 10: 'x' is not a number"),
        (DENSE + "1,2,3,0\n", "Line 10: '3' is not a value of 'p'"),
        (DENSE + "1,inf,1,0\n", "Line 10 holds an infinite"),
        (DENSE + "1,'2,1,0\n", "Line 10: a quote"),
        (DENSE + "1,2,1,0,{3}\n", "Line 10: row weights"),
        (SPARSE + "{4 1}\n", "Line 10: '4 1' is not an index"),
        (SPARSE + "{0 1,0 2}\n", "Line 10: an index is given twice"),
        (SPARSE + "{0 1", "Line 10: the row has no closing"),
        (HEAD, "no rows"),
        (DENSE.replace("'b c'", "a"), "More than one column is called 'a'"),
        (DENSE.replace(": -C -2", ""), "'p', 'q' look binary.*--label-count"),
        (DENSE.replace("-2'", "2-weka.filters.unsupervised.attribute.Remove-R1'"), "moved columns"),
    ],
)
def test_a_fault_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write("a.arff", text))


def quoted(text):
    return "'" + text.translate({92: "\\\\", 39: "\\'", 10: "\\n", 13: "\\r"}) + "'"


WORDS = st.text(st.sampled_from("ab ,'\"%{}\\?\n\té中@"), max_size=6)


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), WORDS, WORDS), min_size=1), WORDS, st.booleans()
)
def test_round_trip(rows, name, sparse):
    levels = list(dict.fromkeys(row[1] for row in rows))
    lines = [
        f"@attribute {quoted(name)} numeric",
        f"@attribute c {{{', '.join(map(quoted, levels))}}}",
    ]
    lines += ["@attribute s string", "@data"]
    for number, level, text in rows:
        cells = [repr(number), quoted(level), quoted(text)]
        lines.append(
            "{" + ",".join(f"{i} {c}" for i, c in enumerate(cells)) + "}"
            if sparse
            else ",".join(cells)
        )
    relation = parse("\n".join(lines))
    first, nominal, string = relation.attributes
    decoded = [
        (a, list(nominal.levels)[int(b)], list(string.levels)[int(c)])
        for a, b, c in relation.codes.toarray()
    ]
    assert (first.name, decoded) == (name, rows)
