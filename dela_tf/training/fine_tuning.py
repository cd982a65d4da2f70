"""Trains the pretrained encoders together with a model that was trained on their frozen output."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import keras
import tensorflow as tf

from dela_tf.data.matrices import Blocks, Features, Matrix, RowSource
from dela_tf.encoders import InputEncoder, PictureEncoder
from dela_tf.encoders.embedding import EmbeddingEncoder
from dela_tf.encoders.input_encoder import token_block
from dela_tf.metrics.comparison import PairedRows, compare_scores
from dela_tf.metrics.summary import gain_sign
from dela_tf.models.base import MultiLabelModel
from dela_tf.models.batches import input_shape
from dela_tf.models.epochs.callbacks import StopOnSignal
from dela_tf.models.epochs.distributed import any_worker
from dela_tf.models.epochs.loop import FitOptions, History, trained_network
from dela_tf.models.epochs.validation import Validation, validation_scores
from dela_tf.models.optimizers import FusedAdam
from dela_tf.models.scorers import Rows, Scorer
from dela_tf.models.scorers.joint import JointModel
from dela_tf.models.scoring import scored_chunks
from dela_tf.run.folder import fine_tuning_checkpoint
from dela_tf.run.run import Run
from dela_tf.support.errors import InputError, notify
from dela_tf.training.checkpoint import with_saver
from dela_tf.training.plan import Plan
from dela_tf.training.task import Task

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


class Tuning(NamedTuple):
    """The task under the tuned encoders, the scorers to blend on it, and each epoch's logs."""

    task: Task
    scorers: list[Scorer]
    history: History


def fine_tuned(frozen: Run, task: Task, plan: Plan, fitting: FitOptions) -> Tuning | None:
    """Train the encoders together with the `frozen` model, unless a signal has ended the training.

    The new weights go back into the encoders, so the result has the form of a frozen model.
    """
    signals = [callback for callback in fitting.callbacks if isinstance(callback, StopOnSignal)]
    if any(signal.received_anywhere(fitting.strategy) for signal in signals):
        return None
    assert task.tables is not None
    (table, held_table), held = task.tables, task.validation
    validation = held and (_blocks(task, held[0], held_table), held[1])
    raw = replace(task.rows, x=_blocks(task, task.x, table), validation=validation)
    schedule, joint = _with_schedule(plan, task, fitting.strategy), JointModel(frozen.model)
    checkpoint = fitting.checkpoint and fine_tuning_checkpoint(fitting.checkpoint)
    trained, history = trained_network(
        raw,
        schedule,
        lambda: _with_front_ends(joint, task.encoder, raw, schedule),
        with_saver(replace(fitting, checkpoint=checkpoint), task),
    )
    joint.network.copy_weights_from(trained)
    parts = list(task.encoder.parts)
    for index, part in _pretrained(task.encoder).items():
        front = (trained.front_ends or {})[_block_name(index)]
        parts[index] = part.with_network(front.network)
        if pooling := joint.poolings.get(token_block(index)):
            pooling.set_weights(front.pooling.get_weights())
    task = task.encoded_by(InputEncoder(parts))
    companions = replace(plan, profile=replace(plan.profile, has_network=False)).scorers(
        task, fitting
    )
    return Tuning(task, joint.scorers(companions, task.rows, plan.settings.calibrate), history)


def better_of(frozen: Run, task: Task, tuned: Run, tuning: Tuning, plan: Plan) -> Run:
    """Return the tuned run if the validation rows show that it is better, and else the frozen one.

    The tuned run's epoch was chosen on those rows, so a gain within their noise does not count.
    """
    monitor = plan.settings.monitor
    before, after = _score(frozen, task, monitor), _score(tuned, tuning.task, monitor)
    kept = not gain_sign(monitor) * (after - before) < 0
    if kept and plan.tuning_confidence and task.held and tuning.task.held:
        kept = _is_clear_gain((frozen, tuned), (task.held, tuning.task.held), plan)
    if not kept:
        notify(
            f"The frozen encoders are kept: on {frozen.validation_rows:,} validation rows, "
            f"fine-tuning changed {monitor} by {after - before:+.4f}, which is no clear gain."
        )
    run = tuned if kept else frozen
    record = run.record.copy()
    record["history"] = frozen.record["history"]
    record["fine_tuning"] = {
        "frozen": before,
        "tuned": after,
        "kept": kept,
        "history": tuning.history,
    }
    return replace(run, record=record)


def _is_clear_gain(runs: Sequence[Run], held: Sequence[Validation], plan: Plan) -> bool:
    scored = [scored_chunks(run.model, *own) for run, own in zip(runs, held, strict=True)]
    pairs = (
        PairedRows(y, (a, b), (runs[0].decision.apply(a), runs[1].decision.apply(b)))
        for (y, a), (_, b) in zip(*scored, strict=True)
    )
    names, monitor = runs[0].schema.label_names, plan.settings.monitor
    return compare_scores(pairs, names, monitor, plan.tuning_confidence).verdict == "better"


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
    joint: JointModel, encoder: InputEncoder, raw: Rows, plan: Plan
) -> MultiLabelModel:
    """Return a compiled model that starts with the scores of `joint`, but from raw input."""
    settings, parts, frozen, poolings = (
        plan.settings,
        _pretrained(encoder),
        joint.network,
        joint.poolings,
    )
    if frozen.seed is not None:  # KerasHub's dropout layers take their seeds from Python's.
        keras.utils.set_random_seed(frozen.seed)
    fronts = {
        _block_name(index): part.front_end(
            settings.fine_tune_precision, frozen.seed, poolings.get(token_block(index))
        )
        for index, part in parts.items()
    }
    model = type(frozen).from_config({**frozen.get_config(), "front_ends": fronts})
    model.build(input_shape(raw.x))
    model.copy_weights_from(frozen)
    steps = settings.epochs * math.ceil(len(raw.y) / settings.batch_size)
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
