"""The facts about encoded training data from which a recipe and the scorers make their choices."""

from dataclasses import dataclass

FEW_ROWS = 300  # Fewer rows of text are cross-validated, and get no network.
SMALL_ROWS = 2000  # Up to here a linear model rivals the network on any bag of words.
LARGE_ROWS = 10_000  # Past this, larger batches cost no accuracy.
MOST_ROWS_TWICE = 50_000  # Past this, neither subwords nor a second fit repay their time.
MOST_LABELS_IN_FULL = 1000  # Past this, a step that scores every label is too slow.


@dataclass(frozen=True, kw_only=True)
class DataProfile:
    """The shape of encoded training data, and the choices that decide which scorers suit it.

    Attributes:
        is_bag: Whether the features are like a bag of words: many, and mostly zero.
        is_very_sparse: Whether they are best multiplied as a sparse tensor.
        single_label_rows: The number of labelled rows if each has exactly one label, and else 0.
        validates: Whether any rows are held out, or all are cross-validated.
        has_folds: Whether they are cross-validated.
        has_wordings: Whether the labels have words that an encoder can compare with rows.
        has_tokens: Whether a pretrained encoder gives token vectors.
        has_network: Whether a network of the zoo is to be trained.
        has_shortlist: Whether the labels are so many that a step scores only some.
        has_linear_path: Whether the network holds a linear model already.
    """

    rows: int
    labels: int
    features: int = 1
    labels_per_row: float = 1.0
    is_bag: bool = False
    is_very_sparse: bool = False
    single_label_rows: int = 0
    has_text: bool = False
    has_embeddings: bool = False
    in_memory: bool = True
    validates: bool = False
    has_folds: bool = False
    has_wordings: bool = False
    has_tokens: bool = False
    has_network: bool = True
    has_shortlist: bool = False
    has_linear_path: bool = False

    @property
    def has_many_labels(self) -> bool:
        """Whether the labels are too many for a scorer with dense weights."""
        return self.labels > MOST_LABELS_IN_FULL
