"""Dates: the day of the week, the month, the time of day and the trend."""

from typing import Self

import numpy as np
import pandas as pd
import tensorflow as tf

from dela_tf.data import Schema
from dela_tf.data.matrices import Features, Matrix
from dela_tf.data.tables import dates
from dela_tf.data.tables.columns import DATETIME, ColumnKind
from dela_tf.encoders import base
from dela_tf.encoders.base import Arrays, ColumnEncoder, EncodingOptions, Feature, Tensors
from dela_tf.features.dates import HOURS_A_PART, MINOR, NAMES, DateSpec, date_features


@base.register("dates")
class DateEncoder(ColumnEncoder[DateSpec]):
    """Encodes one column of dates. The trend stays level beyond the training rows' last day."""

    kinds = (ColumnKind(DATETIME),)

    @classmethod
    def fit(cls, column: pd.Series, options: EncodingOptions) -> Self:
        days = (
            column[column != ""]
            .to_numpy()
            .astype("datetime64[s]")
            .astype("datetime64[D]")
            .astype(int)
        )
        first, last = np.quantile(days, [0.01, 0.99]) if len(days) else (0, 0)
        name = str(column.name)
        return cls(
            {
                "columns": [name],
                "rewrites": dates.rewrites(options.date_orders.get(name)),
                "missing": dates.NO_DATE,
                "first": int(first),
                "last": int(last) + 1,
            }
        )

    @property
    def width(self) -> int:
        return len(NAMES)

    def encode(self, x: Features) -> Matrix:
        return date_features(x[self.columns[0]], self.spec)

    def graph(self, inputs: Tensors) -> tf.Tensor:
        texts = tf.strings.lower(inputs[self.columns[0]])
        missing = tf.strings.regex_full_match(texts, self.spec["missing"])
        texts = _spelt_out(tf.where(missing, "2000-1-1", texts))
        texts = base.rewritten(texts, self.spec["rewrites"])
        readable = tf.strings.regex_full_match(texts, dates.FIELDS)
        fields = tf.strings.split(tf.where(readable, texts, "= 0 0 0 0 0 0 0"), " ").flat_values
        numbers = tf.strings.to_number(tf.reshape(fields, (-1, 8))[:, 1:], tf.int32)
        year, month, day, hour, _, _, half = tf.unstack(numbers, 7, axis=1)
        year = tf.where(
            year < 100, dates.FIRST_SHORT_YEAR + (year - dates.FIRST_SHORT_YEAR) % 100, year
        )
        hour = tf.where(half > 0, hour % 12 + 12 * (half - 1), hour)
        days = _first_day(year, month) + day - 1
        exists = (month >= 1) & (month <= 12) & (day >= 1) & (days < _first_day(year, month + 1))
        message = f"{self.columns[0]!r} holds what is no date; write it like 2024-03-31T17:05."
        with tf.control_dependencies([tf.Assert(tf.reduce_all(exists & (hour < 24)), [message])]):
            weekday = tf.one_hot((days + 3) % 7, 7)
        first, last = self.spec["first"], self.spec["last"]
        trend = tf.clip_by_value((days - first) / (last - first), 0, 1)
        scales = tf.cast(tf.stack([(day - 16) / 15, 2 * trend - 1], axis=1), tf.float32)
        cycles = [tf.one_hot(month - 1, 12), tf.one_hot(hour // HOURS_A_PART, 24 // HOURS_A_PART)]
        block = tf.concat([weekday, MINOR * tf.concat([*cycles, scales], axis=1)], axis=1)
        gap = tf.cast(missing, tf.float32)[:, None]
        return tf.concat([block * (1 - gap), gap], axis=1)

    def features(self, schema: Schema) -> list[Feature]:
        return [Feature(f"{self.columns[0]} {name}") for name in NAMES]

    def sample(self, random: np.random.Generator, rows: int, gaps: bool) -> Arrays:
        hours = random.integers(24 * self.spec["first"], 24 * self.spec["last"], rows)
        texts = hours.astype("datetime64[h]").astype("datetime64[s]").astype(str).tolist()
        return {
            self.columns[0]: base.utf8(
                ["" if gaps and i % 3 == 2 else t for i, t in enumerate(texts)]
            )
        }


def _first_day(year: tf.Tensor, month: tf.Tensor) -> tf.Tensor:
    """Count the days from 1970 to the start of a month. Years begin in March, after a leap day."""
    year, month = year + (month - 3) // 12, (month - 3) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def _spelt_out(texts: tf.Tensor) -> tf.Tensor:
    """Rewrite those of (rows,) strings that count days or seconds, as "2024-3-31 17:00"."""
    is_serial = tf.strings.regex_full_match(texts, dates.SERIAL_DAYS)
    is_unix = tf.strings.regex_full_match(texts, dates.UNIX_SECONDS)
    whole = tf.strings.regex_replace(texts, f"^(?:{dates.UNIX_SECONDS})$", r"\1\3")
    count = tf.strings.to_number(tf.where(is_serial | is_unix, whole, "0"), tf.float64)
    seconds = tf.where(is_serial, tf.round((count - dates.SERIAL_OF_1970) * 86_400), count)
    hours = tf.cast(tf.floor(seconds / 3600), tf.int32)
    # The first days of all months in the range, from January 1950.
    starts = _first_day(tf.constant(1950), tf.range(1, 12 * 120))
    month = tf.searchsorted(starts, hours // 24, "right") - 1
    day = hours // 24 - tf.gather(starts, month) + 1
    fields = map(tf.strings.as_string, (1950 + month // 12, month % 12 + 1, day, hours % 24))
    year, month, day, hour = fields
    return tf.where(is_serial | is_unix, year + "-" + month + "-" + day + " " + hour + ":00", texts)
