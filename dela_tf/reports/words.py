"""Which words matter to a pretrained encoder: take one out of its text, and score the row again."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dela_tf.data.kinds import is_used
from dela_tf.encoders import Feature, TermEncoder, TextEmbeddingEncoder
from dela_tf.run.run import Run
from dela_tf.training.calibration import logits_of

_MOST_PASSES, _MOST_WORDS_PER_TEXT = 3000, 60
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\w+(?:['\u2019]\w+)*|[^\w\s]")


def embedded_columns(run: Run, without_terms: bool = False) -> list[str]:
    """Return the text columns that have an embedding, and perhaps only those with nothing else."""
    parts = run.encoder.parts
    counted = [p.columns[0] for p in parts if without_terms and isinstance(p, TermEncoder)]
    embedded = [p.columns[0] for p in parts if isinstance(p, TextEmbeddingEncoder)]
    return [name for name in embedded if name not in counted]


def row_effects(
    run: Run, row: pd.DataFrame, columns: list[str]
) -> tuple[list[Feature], np.ndarray]:
    """Return one row's words, and the log-odds that it loses without each, (words, labels)."""
    names, before, after = _without_each_word(run, row, columns)
    lost = logits_of(before) - logits_of(after)
    return list(map(Feature, names)), lost


def label_effects(
    run: Run, table: pd.DataFrame, columns: list[str]
) -> tuple[list[Feature], np.ndarray]:
    """Return words, and the signed root mean square change that each makes, (words, labels)."""
    names, before, after = _without_each_word(run, table, columns)
    changes = pd.DataFrame(before - after, index=names)
    squares, sums = (part.groupby(level=0).sum() for part in (changes**2, changes))
    rows = max(1, len(np.unique(before, axis=0)))
    return list(map(Feature, sums.index)), (np.sqrt(squares / rows) * np.sign(sums)).to_numpy()


def _without_each_word(
    run: Run, table: pd.DataFrame, columns: list[str]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the words taken out of the first rows, and those rows' scores before and after."""
    several = sum(map(is_used, (run.schema.kinds or {}).values())) > 1
    cases = list(itertools.islice(_cases(table, columns), _MOST_PASSES))
    rows = [row for row, *_ in cases]
    changed = table.iloc[rows].reset_index(drop=True)
    for index, (_, column, _, text) in enumerate(cases):
        changed.at[index, column] = text
    names = [f"{f'{column}: ' * several}“{word}”" for _, column, word, _ in cases]
    return names, run.scores(table.iloc[: max(rows, default=0) + 1])[rows], run.scores(changed)


def _cases(table: pd.DataFrame, columns: list[str]) -> Iterator[tuple[int, str, str, str]]:
    """Yield a row, a column, one of its words, and the text without that word."""
    for row, column in itertools.product(range(len(table)), columns):
        text = table[column].iloc[row]
        for word in list(dict.fromkeys(map(str.lower, _WORD.findall(text))))[:_MOST_WORDS_PER_TEXT]:
            yield row, column, word, _without(text, word)


def _without(text: str, word: str) -> str:
    return _WORD.sub(lambda found: "" if found[0].lower() == word else found[0], text)
