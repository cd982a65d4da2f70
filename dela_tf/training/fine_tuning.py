"""Trains the pretrained encoders together with a model that was trained on their frozen output."""

import copy
import math
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import keras
import tensorflow as tf

from dela_tf.data.matrices import Blocks, Features, Matrix, RowSource
from dela_tf.encoders import InputEncoder, PictureEncoder
from dela_tf.encoders.input_encoder import token_block
from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder
from dela_tf.errors import InputError, notify
from dela_tf.layers.pooling import LabelPooling
from dela_tf.metrics.summary import gain_sign
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import input_shape
from dela_tf.models.optimizers import FusedAdam
from dela_tf.models.scorers import Blend, LinearScorer, PoolingScorer
from dela_tf.run.folder import fine_tuning_checkpoint
from dela_tf.run.run import Run
from dela_tf.training.blending import blend
from dela_tf.training.callbacks import StopOnSignal
from dela_tf.training.distributed import any_worker
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.train import FitOptions, build_run, trained_network
from dela_tf.training.validation import validation_scores

_TEXT_RATE, _PICTURE_RATE, _MODEL_RATE = 2e-4, 1e-5, 2e-3
_MOST_SHARE = 0.99  # The network keeps a part, or it could learn nothing.
_STEPS, _EPOCHS, _WARM_UP_SHARE = 400, (3, 10), 0.1


def has_bfloat16() -> bool:
    """Whether this machine multiplies bfloat16 matrices in hardware."""
    if gpus := tf.config.list_physical_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return bool(details.get("compute_capability", (0,))[0] >= 8)
    processor = Path("/proc/cpuinfo")
    return processor.is_file() and "_bf16" in processor.read_text()


def check_fine_tunable(task: Task, plan: Plan) -> None:
    """Refuse, before any training, a task or a model that leaves nothing to fine-tune."""
    if not _pretrained(task.encoder):
        raise InputError("There is no pretrained encoder to fine-tune; add --encoder default.")
    if plan.create_model(task.y.shape[1]).fits_by_solver:
        raise InputError(
            f"{plan.model} is fitted by a solver, so it cannot fine-tune an encoder; choose a "
            "network such as dela, or leave out --fine-tune."
        )


def fine_tune(frozen: Run, task: Task, plan: Plan, fitting: FitOptions) -> Run:
    """Go on from `frozen`, and return whichever of the two runs validates better.

    The result has the same form as `frozen`, because the new weights go back into the encoders.
    """
    signals = [callback for callback in fitting.callbacks if isinstance(callback, StopOnSignal)]
    if any(signal.received_anywhere(fitting.strategy) for signal in signals):
        return frozen
    assert task.tables is not None
    rows, held_rows = task.tables
    monitor = plan.settings.monitor
    started = time.perf_counter() - frozen.record["training_seconds"]
    before = _score(frozen, task, monitor)
    held = task.validation
    validation = held and (_blocks(task, held[0], held_rows), held[1])
    raw = replace(task, x=_blocks(task, task.x, rows), validation=validation)
    schedule = _with_schedule(plan, raw, fitting.strategy)
    pooled = [each for each in frozen.model.companions if isinstance(each, PoolingScorer)]
    poolings = {
        k: v for each in pooled for k, v in zip(each.token_blocks, each.poolings, strict=True)
    }
    network = _as_one_network(frozen.model)
    with fitting.strategy.scope() if fitting.strategy else nullcontext():
        start = _with_front_ends(network, raw, schedule, poolings)
    checkpoint = fitting.checkpoint and fine_tuning_checkpoint(fitting.checkpoint)
    trained, history = trained_network(
        raw, schedule, start, replace(fitting, checkpoint=checkpoint)
    )
    network.copy_weights_from(trained)
    parts, pooled = list(task.encoder.parts), copy.deepcopy(pooled)
    for index, part in _pretrained(task.encoder).items():
        parts[index] = part.with_weights_of(front := (trained.front_ends or {})[_block_name(index)])
        for scorer in pooled:
            own = scorer.poolings[scorer.token_blocks.index(token_block(index))]
            own.set_weights(front.pooling.get_weights())
    task = task.encoded_by(InputEncoder(parts))
    others = {k: v for k, v in plan.companions.items() if not (network.direct and k == "linear")}
    blended = blend(network, task, replace(plan, companions=others), pooled)
    tuned = build_run(task, plan, blended, frozen.record["history"], started)
    after, sign = _score(tuned, task, monitor), gain_sign(monitor)
    if not (kept := not sign * before > sign * after):
        notify(
            f"The frozen encoders are kept: on {frozen.validation_rows:,} validation rows, "
            f"fine-tuning gave a worse {monitor}, by {abs(after - before):.4f}."
        )
    outcome = {"frozen": before, "tuned": after, "kept": kept, "history": history}
    run = tuned if kept else frozen
    return replace(run, record={**run.record, "fine_tuning": outcome})


def _as_one_network(frozen: Blend) -> MultiLabelModel:
    """Return a copy of the network, with the linear companion as its direct path if it can be."""
    network, factors = frozen.network, frozen.factors.numpy().max(axis=1)
    assert network is not None
    linear = [k for k, each in enumerate(frozen.companions) if isinstance(each, LinearScorer)]
    joins = linear and network.heads is not None and "direct_share" in network.options()
    total = float(factors[0] + factors[1 + linear[0]]) if joins else 1.0
    share = {"direct_share": min(1 - float(factors[0]) / total, _MOST_SHARE)} if joins else {}
    joined = type(network).from_config({**network.get_config(), **share})
    joined.build((None, network.num_features))
    joined.copy_weights_from(network)
    if joins and joined.direct is not None:
        joined.direct.set_weights(frozen.companions[linear[0]].get_weights())
        joined.rescale_logits(total, frozen.bias.numpy())
    joined.jit_compile = False
    return joined


def usual_rate(encoder: InputEncoder) -> float:
    """Return the default `fine_tune_rate`, or the lowest of them if the encoders differ."""
    return min(map(_usual_rate, _pretrained(encoder).values()), default=_TEXT_RATE)


def _usual_rate(part: EmbeddingEncoder) -> float:
    return _PICTURE_RATE if isinstance(part, PictureEncoder) else _TEXT_RATE


def _pretrained(encoder: InputEncoder) -> dict[int, EmbeddingEncoder]:
    return {i: part for i, part in enumerate(encoder.parts) if isinstance(part, EmbeddingEncoder)}


def _block_name(index: int) -> str:
    return f"block_{index:04d}"  # Models join blocks in the order of their names.


def _blocks(task: Task, encoded: Matrix, table: Features) -> Blocks:
    """Split encoded features into their blocks, with raw input in place of each embedding."""
    blocks: dict[str, Matrix | RowSource] = {}
    start = 0
    for index, part in enumerate(task.encoder.parts):
        span = slice(start, start := start + part.width)
        if isinstance(part, EmbeddingEncoder):
            blocks[_block_name(index)] = part.first_windows(table)
        elif part.width:
            blocks[_block_name(index)] = encoded[:, span]
    return Blocks(blocks)


def _with_schedule(plan: Plan, task: Task, strategy: tf.distribute.Strategy | None) -> Plan:
    """Return the plan of the second phase, with every `fine_tune_` setting made concrete."""
    settings = plan.settings
    steps = math.ceil(len(task.y) / settings.fine_tune_batch_size)
    epochs = settings.fine_tune_epochs or min(max(round(_STEPS / steps), _EPOCHS[0]), _EPOCHS[1])
    precision = settings.fine_tune_precision
    if precision == "auto":
        precision = "float32" if any_worker(strategy, not has_bfloat16()) else "mixed_bfloat16"
    settings = replace(
        settings,
        learning_rate=_MODEL_RATE,
        batch_size=settings.fine_tune_batch_size,
        epochs=epochs,
        fine_tune_epochs=epochs,
        fine_tune_precision=precision,
        patience=None,
        direct_path=False,
        votes=None,
        companions=[],
        averaging=0.0,
    )
    return replace(plan, settings=settings)


def _with_front_ends(
    frozen: MultiLabelModel, task: Task, plan: Plan, poolings: Mapping[str, LabelPooling]
) -> MultiLabelModel:
    """Return a compiled model that starts with the scores of `frozen`, but from raw input."""
    settings, parts = plan.settings, _pretrained(task.encoder)
    if frozen.seed is not None:  # KerasHub's dropout layers take their seeds from Python's.
        keras.utils.set_random_seed(frozen.seed)
    fronts = {
        _block_name(index): part.front_end(
            settings.fine_tune_precision, frozen.seed, poolings.get(token_block(index))
        )
        for index, part in parts.items()
    }
    model = type(frozen).from_config({**frozen.get_config(), "front_ends": fronts})
    model.build(input_shape(task.x))
    model.copy_weights_from(frozen)
    steps = settings.epochs * math.ceil(len(task.y) / settings.batch_size)
    warm_up = max(1, round(_WARM_UP_SHARE * steps))
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, max(1, steps - warm_up), warmup_target=settings.learning_rate, warmup_steps=warm_up
    )
    optimizer = FusedAdam(schedule, settings.l2, settings.gate_rate)
    model.compile(optimizer, jit_compile=False)
    model.optimizer.build(model.trainable_weights)
    for index, part in parts.items():
        share = (settings.fine_tune_rate or _usual_rate(part)) / settings.learning_rate
        optimizer.treat_as_pretrained(fronts[_block_name(index)].network.trainable_weights, share)
    return model


def _score(run: Run, task: Task, monitor: str) -> float:
    """Return the validation score that was recorded, or NaN without validation rows."""
    recorded = run.record["validation_metrics"]
    if task.held is None or monitor in recorded:
        return recorded.get(monitor, math.nan)
    return validation_scores(run.model, task.held, [monitor])[monitor]
