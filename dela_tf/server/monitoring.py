"""What `/metrics` reports to Prometheus."""

from collections.abc import Sequence

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from dela_tf.server.models import Arrays

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Monitor:
    """Counts since the start. No input, and nothing that a client names, is kept."""

    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        ProcessCollector(registry=own)
        self._requests = Counter("dela_requests", "Predict requests.", ["status"], registry=own)
        self._seconds = Histogram(
            "dela_request_seconds",
            "The time of an answered request.",
            buckets=_SECONDS,
            registry=own,
        )
        self._rows = Counter("dela_rows", "Rows that were tagged.", registry=own)
        self._tags = Counter("dela_tags", "Rows that got a label.", ["label"], registry=own)
        self._far = Counter("dela_far_rows", "Rows far from the training data.", registry=own)
        self._share = Gauge(
            "dela_far_share", "Their share of the rows that were checked.", registry=own
        )
        self._checked = Counter(
            "dela_checked_rows", "Rows that were checked for that.", registry=own
        )
        self._version = Gauge("dela_model_version", "The version in use.", registry=own)
        self._far_rows = self._checked_rows = 0

    def request(self, status: int, seconds: float) -> None:
        """Count a predict request."""
        self._requests.labels(status).inc()
        if status == 200:
            self._seconds.observe(seconds)

    def rows(self, outputs: Arrays, labels: Sequence[str]) -> None:
        """Count the rows of an answer and their tags. Call this from one thread."""
        self._rows.inc(len(next(iter(outputs.values()))))
        if "predicted" in outputs:
            counts = outputs["predicted"].sum(axis=0)
            for label in np.flatnonzero(counts).tolist():
                self._tags.labels(labels[label]).inc(int(counts[label]))
        if "far" in outputs:
            self._far.inc(far := int(outputs["far"].sum()))
            self._checked.inc(rows := len(outputs["far"]))
            self._far_rows, self._checked_rows = self._far_rows + far, self._checked_rows + rows

    def text(self, version: int) -> bytes:
        """Return the figures in Prometheus' text format."""
        self._version.set(version)
        self._share.set(self._far_rows / self._checked_rows if self._checked_rows else np.nan)
        return generate_latest(self._registry)
