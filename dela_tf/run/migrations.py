"""Lifts what earlier versions stored to today's formats. No other code knows an older one."""

import copy
import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd

from dela_tf.data import Dataset, Schema, Stream
from dela_tf.data.row_keys import common_keys
from dela_tf.data.tables import schema
from dela_tf.data.tables.columns import (
    CATEGORY,
    DATETIME,
    IMAGE,
    LIST,
    NUMBER,
    VECTOR,
    WORDS,
    RawTable,
    is_used,
)
from dela_tf.data.tables.dates import BY_ORDER
from dela_tf.data.tables.request import Request
from dela_tf.run.known_rows import KnownRows
from dela_tf.support.files import portable_encoder

if TYPE_CHECKING:
    import keras

    from dela_tf.models.scorers import Blend

Stored: TypeAlias = Any  # Parsed JSON of any version, so that no one type describes it.
_Data = TypeVar("_Data", bound=Dataset | Stream)

# How 0.2.0 split and encoded rows, and how 0.1.0 differed from that. Both wrote version 1.
_PREPARED_BY_0_2 = {
    "independent_rows": True,
    "plain_reading": True,
    "placeholders": [],
    "fewest_rows": 1,
    "list_rewrites": [[r"""[ \t'"]*[|;,\n\[\]{}][ \t'"]*|['"] ['"]""", "|"]],
    "grows": False,
    "meanings": False,
}
_PREPARED_BY_0_1 = {
    **_PREPARED_BY_0_2,
    "vocabulary": "plain",
    "fewest_held_rows": 0,
    "sparse_streams": False,
    "shortlist": None,
    "votes": None,
}


def checkpoint_about(about: Stored) -> Stored:
    """Lift a checkpoint's description, whose `identity` then holds every setting of its run."""
    identity, version = about["identity"], about["format_version"]
    if version == 1:
        of_its_time = _PREPARED_BY_0_2 if "vocabulary" in identity else _PREPARED_BY_0_1
        encoders = list(map(portable_encoder, identity.get("encoders", ())))
        identity = {**of_its_time, **identity, "encoders": encoders}
        switches = {"linear": identity.get("direct_path"), "votes": identity.get("votes")}
        identity["companions"] = [title for title, is_on in switches.items() if is_on]
    if version <= 2:  # Any gain kept the tuned encoders, and neither model was refitted.
        identity = {**identity, "tuning_confidence": 0, "refits_if_tuning": False}
        identity["layers"] = "all"
    return {**about, "identity": identity}


def search_identity(stored: Stored, state: Stored | None, model: str) -> dict[str, object]:
    """Lift the identity of a search for `model`, given the `state` of its trials if any has run."""
    if stored["format_version"] == 1:
        space = state["oracle"]["hyperparameters"]["space"] if state else None
        alone = {} if model.startswith("dela") else {"companions": None}
        of_0_1 = {**_PREPARED_BY_0_1, "sampled_labels": 2}
        stored = {
            **stored,
            "fixed": (_PREPARED_BY_0_2 if "shortlists" in stored else of_0_1) | alone,
            "space": space and [parameter["config"]["name"] for parameter in space],
        }
    if stored["format_version"] <= 2:  # Labelled rows got no encoder unless one was named.
        stored = {**stored, "fixed": {"encoders": [], "layers": "all", **stored["fixed"]}}
    return stored


def stored_schema(manifest: Stored) -> dict[str, object]:
    """Lift the schema in `run.json`."""
    schema = dict(manifest["schema"])
    if manifest.get("format_version", 1) <= 2:
        schema["conventions"] = schema.pop("habits", None)
    return schema


def run_manifest(manifest: Stored) -> Stored:
    """Lift the contents of `run.json`, but for its version, by which its other files are read."""
    manifest = {"format_version": 1, **manifest}  # A pickle of 0.1.0 states none.
    manifest["schema"] = stored_schema(manifest)
    manifest["record"] = {"files": [], "usual_novelty": [], **manifest["record"]}
    if manifest["format_version"] <= 2:
        manifest["record"]["shares"] = {manifest["record"]["model"]: 1.0}
    if manifest["format_version"] <= 2 and (guarantee := manifest["record"].get("guarantee")):
        guarantee["by_hand"], names = [], manifest["schema"]["label_names"]
        cuts, lacking = manifest["decision"]["thresholds"], guarantee["unpromised"]["precision"]
        # A child could turn its parent on from below the parent's threshold, and break its promise.
        for child, parent in enumerate(parents := manifest["decision"].get("parents") or ()):
            while parent >= 0:
                if cuts[child] < cuts[parent] and names[parent] not in lacking:
                    lacking.append(names[parent])
                parent = parents[parent]
    return manifest


def blend(model: "keras.Model") -> "Blend":
    """Lift a RUN's model. Up to version 2 that was one network, with its companions inside."""
    from dela_tf.models.scorers import Blend, NetworkScorer

    if not isinstance(model, Blend):
        return Blend([NetworkScorer.of(model)])
    if type(model) is Blend:
        return model
    return Blend.weighted(
        model.scorers, model.factors.numpy(), model.bias.numpy(), *model.competition
    )


@functools.cache
def register_keras_classes() -> None:
    """Give Keras the classes that earlier `.keras` files name, with their weights' old places."""
    import keras
    import tensorflow as tf

    from dela_tf.layers.tensors import logit
    from dela_tf.models import Auto as PresentAuto
    from dela_tf.models import MultiLabelModel
    from dela_tf.models.scorers import Blend, NetworkScorer, Scorer
    from dela_tf.models.scorers.network import built_network

    @keras.saving.register_keras_serializable(package="dela_tf", name="Blend")
    class BlendOfFormat3(Blend):
        """It kept its network apart from the other scorers."""

        network = None

        def __init__(
            self, network: MultiLabelModel | None, companions: list[Scorer], rivals: bool = False
        ) -> None:
            scorers = [NetworkScorer.of(network), *companions] if network else companions
            object.__setattr__(self, "_untracked", SimpleNamespace(scorers=scorers))
            super().__init__(scorers, rivals)
            self.network, self.companions = network, companions

        def __setattr__(self, name: str, value: object) -> None:
            if name != "scorers":
                super().__setattr__(name, value)

        def __getattr__(self, name: str) -> object:  # Keras looks for no weights in here.
            if name != "scorers":
                raise AttributeError(name)
            return object.__getattribute__(self, "_untracked").scorers

        def get_config(self) -> dict[str, object]:
            parts = {"network": self.network, "companions": list(self.companions)}
            return keras.saving.serialize_keras_object({**parts, "rivals": self.rivals})

        @classmethod
        def from_config(cls, config: dict[str, object]) -> "BlendOfFormat3":
            network = built_network(config["network"]) if config["network"] else None
            others = {name: value for name, value in config.items() if name != "network"}
            return cls(network, **keras.saving.deserialize_keras_object(others))

    class Mixture(keras.layers.Layer):
        def __init__(self, members: list[MultiLabelModel]) -> None:
            super().__init__(name="mixture")
            self.members, self.built, self.trainable = members, True, False

    @keras.saving.register_keras_serializable(package="dela_tf", name="Auto")
    class Auto(PresentAuto):  # Weights are stored under the name of their layer's class.
        """It added up its members itself, and without a shift it averaged their scores."""

        def adopt(self, members: Sequence[MultiLabelModel]) -> None:
            self.mixture = Mixture(list(members))

        @property
        def members(self) -> Iterator[MultiLabelModel]:
            return iter(self.mixture.members)

        def logits(self, features: tf.Tensor) -> tf.Tensor:
            pairs = zip(self.members, self.factors, strict=True)
            if self.shift is None:
                return logit(sum(f * member(features, training=False) for member, f in pairs))
            return sum(f * member.predicted_logits(features) for member, f in pairs) + self.shift


def search_may_replace(folder: Path) -> bool:
    """Say whether a search of 0.1.0 wrote the folder's RUN. Then only `train` left a checkpoint."""
    return not (folder / "checkpoint.npz").exists()


def encoder_specs(stored: Stored, version: int) -> list[tuple[str, dict[str, object]]]:
    """Lift a RUN's encoders, as pairs of a registered name and a spec."""
    if version == 1:  # It had three fixed blocks.
        numbers, shape = stored["numbers"], stored["shape"]
        whole = {"columns": ["features"], **(numbers or {"shape": shape})}
        texts = [("terms", {"columns": [t.pop("column")], **t}) for t in stored["texts"]]
        blocks = [(name, stored[name]) for name in ("numbers", "categories") if stored[name]]
        stored = blocks + texts if shape is None else [("matrix" if numbers else "array", whole)]
    if version <= 2:
        added: dict[str, dict[str, object]] = {
            "terms": {"subwords": [], "placeholders": []},
            "categories": {"fewest_rows": 1},
            "text embedding": {"token_center": [], "window": None},
            "picture embedding": {"token_center": [], "window": None},
            "lists": {"fewest_rows": 1, "rewrites": _PREPARED_BY_0_2["list_rewrites"]},
        }
        stored = [(name, {**added.get(name, {}), **spec}) for name, spec in stored]
        for spec in (spec for name, spec in stored if name == "categories"):
            spec.setdefault("spellings", [{} for _ in spec["columns"]])
    return stored


def tflite_facts(facts: Stored) -> Stored:
    """Lift the JSON file of a TFLite export. Version 1 did not record how its data was read."""
    if facts["format_version"] > 1:
        return facts
    encoding, orders = facts["encoding"] or {}, dict[str, str]()
    kinds = dict.fromkeys(encoding.get("numbers", ()), NUMBER)
    if categories := encoding.get("categories"):
        categories.setdefault("spellings", [{} for _ in categories["columns"]])
        kinds |= dict.fromkeys(categories["columns"], CATEGORY)
    for key, kind, added in (
        ("token_ids", WORDS, {"prompt": "", "longest_word": 100}),
        ("texts", WORDS, {"subwords": [], "placeholders": []}),
        ("pixels", IMAGE, {"eight_bits": False}),
    ):
        for spec in encoding.get(key, ()):
            spec |= added | spec
            kinds[spec["column"]] = spec.get("kind", kind)
    for spec in encoding.get("blocks", ()):
        name = spec["columns"][0]
        kinds[name] = {"dates": DATETIME, "lists": LIST}.get(spec["type"], VECTOR)
        if kinds[name] == LIST:
            spec["rewrites"] = _PREPARED_BY_0_2["list_rewrites"]
        if kinds[name] == DATETIME:
            orders |= [(name, o) for o, rule in BY_ORDER.items() if list(rule) in spec["rewrites"]]
    names = list(kinds) or facts.get("feature_names", [])
    schema = {"feature_names": names, "kinds": kinds or None, "label_names": facts["labels"]}
    conventions = {"date_orders": orders}
    return facts | {"schema": {**schema, "options": {}, "conventions": conventions}, "record": {}}


def known_rows(parts: Mapping[str, Path], schema: Schema, version: int) -> KnownRows | None:
    """Read a RUN's rows. One of version 1 has none, nor has any that was saved again from it."""
    if "trained.npy" not in parts:
        return None
    trained, validated = (np.load(parts[f"{name}.npy"]) for name in ("trained", "validated"))
    if version > 2:
        return KnownRows(trained, validated, np.load(parts["calibrated.npy"]))
    # Version 2 also hashed the rows that are equal by nature, which say nothing of new ones.
    hashes, kinds = np.concatenate([trained, validated]), (schema.kinds or {}).values()
    by_nature = set(filter(is_used, kinds)) == {CATEGORY} and 2 * len(set(hashes)) <= len(hashes)
    idle = hashes if by_nature else common_keys(hashes)
    return KnownRows(np.setdiff1d(trained, idle), np.setdiff1d(validated, idle), hashes[:0])


def as_read_by(identity: Mapping[str, object], data: _Data) -> _Data:
    """Return `data` as the release read it that stored a checkpoint's or a search's `identity`."""
    return _plainly_read(data) if identity.get("plain_reading") else data


def carried_on(identity: Mapping[str, object]) -> dict[str, object]:
    """Return what a resumed training must store again of a lifted `identity`."""
    kept = ("plain_reading", "tuning_confidence", "refits_if_tuning")
    return {name: identity[name] for name in kept if name in identity}


def _plainly_read(data: _Data) -> _Data:
    """Undo what reading has since learnt of private columns, label copies, pictures and groups."""
    return cast(_Data, _PlainStream.of(data) if isinstance(data, Stream) else _plain_rows(data))


def _plain_rows(data: Dataset) -> Dataset:
    if data.written_groups is not None:
        data = data.replace(groups=data.written_groups)
    if not (data.kinds and data.conventions and (plain := data.conventions.plain_kinds)):
        return data
    texts = pd.DataFrame({name: data.table[name].map(str) for name in plain if name in data.table})
    converted = schema.apply_schema(RawTable(texts), plain).cells.set_axis(texts.index)
    return data.replace(
        x=data.table.assign(**converted),
        kinds={**data.kinds, **plain},
        conventions=replace(data.conventions, plain_kinds={}),
    )


class _PlainStream(Stream):
    @classmethod
    def of(cls, stream: Stream) -> "_PlainStream":
        overview, plain = stream.overview, copy.copy(stream)
        sample = _plainly_read(overview.sample)
        schema = replace(overview.schema, kinds=sample.kinds, conventions=sample.conventions)
        plain.__class__, plain.overview = cls, overview._replace(schema=schema, sample=sample)
        return plain  # type: ignore[return-value]

    def _dataset(self, piece: RawTable, request: Request) -> Dataset:
        return _plainly_read(super()._dataset(piece, request))


def register_pickled_names(run_class: type) -> None:
    """Let the pickles of 0.1.0 find their run's class, under the name that it had then."""
    module = sys.modules.setdefault("dela_tf.training.trained", ModuleType("trained"))
    module.Trained = run_class  # type: ignore[attr-defined]
