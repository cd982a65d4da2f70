"""Trains the pretrained encoders together with a model that was trained on their frozen output."""

import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import keras
import tensorflow as tf

from dela_tf.data.matrices import Blocks, Features, Matrix, RowSource
from dela_tf.encoders import InputEncoder, PictureEncoder
from dela_tf.encoders.pretrained.embedding import EmbeddingEncoder
from dela_tf.errors import InputError, notify
from dela_tf.metrics.summary import gain_sign
from dela_tf.modeling.base import MultiLabelModel
from dela_tf.modeling.batches import input_shape
from dela_tf.modeling.optimizer import FusedAdam
from dela_tf.run.folder import fine_tuning_checkpoint
from dela_tf.run.run import Run
from dela_tf.training.cluster import any_worker
from dela_tf.training.interruption import StopOnSignal
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task
from dela_tf.training.train import Conduct, train
from dela_tf.training.validation import validation_scores

_TEXT_RATE, _PICTURE_RATE, _MODEL_RATE = 2e-4, 1e-5, 2e-3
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


def fine_tune(frozen: Run, task: Task, plan: Plan, conduct: Conduct) -> Run:
    """Go on from `frozen`, and return whichever of the two runs validates better.

    The result has the same form as `frozen`, because the new weights go back into the encoders.
    """
    signals = [callback for callback in conduct.callbacks if isinstance(callback, StopOnSignal)]
    if any(signal.received_anywhere(conduct.strategy) for signal in signals):
        return frozen
    assert task.tables is not None
    rows, held_rows = task.tables
    monitor = plan.settings.monitor
    before = _score(frozen, task, monitor)
    validation = task.validation and (
        _blocks(task, task.validation[0], held_rows),
        task.validation[1],
    )
    task = replace(task, x=_blocks(task, task.x, rows), validation=validation)
    plan = _with_schedule(plan, task, conduct.strategy)
    with conduct.strategy.scope() if conduct.strategy else nullcontext():
        start = _with_front_ends(frozen.model, task, plan)
    checkpoint = conduct.checkpoint and fine_tuning_checkpoint(conduct.checkpoint)
    tuned = train(task, plan, start, conduct=replace(conduct, checkpoint=checkpoint))

    after = _score(tuned, task, monitor)
    sign = gain_sign(monitor)
    kept = not sign * before > sign * after
    outcome = {"frozen": before, "tuned": after, "kept": kept, "history": tuned.record["history"]}
    if not kept:
        notify(
            f"The frozen encoders are kept: on {frozen.validation_rows:,} validation rows, "
            f"fine-tuning gave a worse {monitor}, by {abs(after - before):.4f}."
        )
        return replace(frozen, record={**frozen.record, "fine_tuning": outcome})
    fronts, parts = tuned.model.front_ends or {}, list(task.encoder.parts)
    for index, part in _pretrained(task.encoder).items():
        parts[index] = part.with_weights_of(fronts[_block_name(index)])
    frozen.model.copy_weights_from(tuned.model)
    record = {**tuned.record, "fine_tuning": outcome}
    record["usual_novelty"] = [
        u for u in task.usual_novelty if u["part"] not in _pretrained(task.encoder)
    ]
    record |= {key: frozen.record[key] for key in ("history", "settings")}
    record["training_seconds"] += frozen.record["training_seconds"]
    return replace(tuned, encoder=InputEncoder(parts), model=frozen.model, record=record)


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
            blocks[_block_name(index)] = part.network_rows(table)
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
        averaging=0.0,
    )
    return replace(plan, settings=settings)


def _with_front_ends(frozen: MultiLabelModel, task: Task, plan: Plan) -> MultiLabelModel:
    """Return a compiled model that starts with the scores of `frozen`, but from raw input."""
    settings, parts = plan.settings, _pretrained(task.encoder)
    if frozen.seed is not None:  # KerasHub's dropout layers take their seeds from Python's.
        keras.utils.set_random_seed(frozen.seed)
    fronts = {
        _block_name(index): part.front_end(settings.fine_tune_precision, frozen.seed)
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
        optimizer.treat_as_pretrained(fronts[_block_name(index)].trainable_weights, share)
    return model


def _score(run: Run, task: Task, monitor: str) -> float:
    """Return the validation score that was recorded, or NaN without validation rows."""
    recorded = run.record["validation_metrics"]
    if task.validation is None or monitor in recorded:
        return recorded.get(monitor, math.nan)
    return validation_scores(run.model, task.validation, [monitor])[monitor]
