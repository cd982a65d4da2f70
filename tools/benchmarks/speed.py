"""Times the fast path against the literal model, at batch 128.

Run `python -m tools.benchmarks.speed`.
"""

import itertools
from typing import Any

import tensorflow as tf

from dela_tf import datasets, models
from dela_tf.data.matrices import dense_array
from dela_tf.training import FusedAdam
from tools.benchmarks import literal
from tools.benchmarks.measure import alternate, report

BATCH, ROUNDS, MATMUL_SIDE = 128, 9, 2048


def compiled(name: str, features: int, labels: int) -> Any:
    """A model as the `paper` recipe trains it."""
    model = models.create(name, labels, seed=0)
    model.build((None, features))
    model.compile(FusedAdam(1e-3, l2=1e-4))
    return model


def step_flops(model: Any) -> int:
    """The floating-point operations in the matrix products of one fast training step."""
    sizes = {weight.path.split("/", 1)[-1]: weight.numpy().size for weight in model.weights}
    kernels = sum(size for path, size in sizes.items() if "kernel" in path and "gate" not in path)
    on_input = model.decoder.x_kernel.numpy().size * 2  # No gradient flows back to x.
    shift, second = model.decoder.z_kernel.numpy().size, model.decoder.second.kernel.numpy().size
    per_row = 3 * (kernels + shift + model.sampled_labels * (shift + second)) - on_input
    return 2 * BATCH * per_row


def measure(name: str) -> dict[str, float]:
    """Milliseconds and ratios on one data set's real batches."""
    data = datasets.load(name)
    shape = data.x.shape[1], len(data.label_names)
    parts = (data.take(slice(start, start + BATCH)) for start in range(0, 16 * BATCH, BATCH))
    batches = itertools.cycle([(tf.constant(dense_array(p.x)), tf.constant(p.y)) for p in parts])
    fast, plain, slow = (compiled(kind, *shape) for kind in ("dela", "dela-nn", "dela"))

    @tf.function
    def literal_step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(literal.row_losses(slow, x, y, *literal.draw(slow, BATCH)))
        slow.optimizer.apply(tape.gradient(loss, slow.trainable_weights), slow.trainable_weights)
        return loss

    fast_step, plain_step = tf.function(fast.train_step), tf.function(plain.train_step)
    (by_name := compiled("dela", *shape)).compile(optimizer="adam")
    adam_step = tf.function(by_name.train_step)
    fast_predict = tf.function(fast.call)
    literal_predict = tf.function(lambda x: literal.predict(slow, x))
    square = tf.random.normal((MATMUL_SIDE, MATMUL_SIDE))
    seconds = alternate(
        {
            "literal_step": lambda: literal_step(*next(batches)).numpy(),
            "fast_step": lambda: fast_step(next(batches))["loss"].numpy(),
            "step_with_adam": lambda: adam_step(next(batches))["loss"].numpy(),
            "dela_nn_step": lambda: plain_step(next(batches))["loss"].numpy(),
            "literal_prediction": lambda: literal_predict(next(batches)[0]).numpy(),
            "fast_prediction": lambda: fast_predict(next(batches)[0]).numpy(),
            "matmul": lambda: tf.matmul(square, square),
        },
        ROUNDS,
    )
    matmul_rate = 2 * MATMUL_SIDE**3 / seconds.pop("matmul")
    return {
        **{f"{key}_ms": 1000 * value for key, value in seconds.items()},
        "step_speedup": seconds["literal_step"] / seconds["fast_step"],
        "step_speedup_with_adam": seconds["literal_step"] / seconds["step_with_adam"],
        "prediction_speedup": seconds["literal_prediction"] / seconds["fast_prediction"],
        "step_over_dela_nn": seconds["fast_step"] / seconds["dela_nn_step"],
        "matmul_gflops": matmul_rate / 1e9,
        "share_of_matmul_rate": step_flops(fast) / seconds["fast_step"] / matmul_rate,
    }


if __name__ == "__main__":
    report("speed", {name: measure(name) for name in ("corel5k", "delicious")})
