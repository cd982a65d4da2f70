"""Adam as the paper runs it, in one kernel per weight."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from dela_tf import checks, internals


@keras.saving.register_keras_serializable(package="dela_tf")
class FusedAdam(internals.OpenAdam):
    """Adam on TensorFlow's fused kernel, which passes over each weight once instead of ten times.

    Args:
        learning_rate: A number or a schedule.
        l2: Added to the gradient as `l2 * weight`, like PyTorch's `weight_decay`. Keras' own
            `weight_decay` is decoupled from the gradient, which is another method.
        gate_rate: Multiplies the learning rate of the weights behind the label gates.
        **kwargs: As for `keras.optimizers.Adam`, without `amsgrad`.
    """

    def __init__(
        self,
        learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
        l2: float = 0.0,
        gate_rate: float = 1.0,
        **kwargs: object,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        checks.require(not self.amsgrad, "amsgrad", "False", self.amsgrad)
        self.l2 = checks.non_negative("l2", l2)
        self.gate_rate = checks.non_negative("gate_rate", gate_rate)

    def build(self, var_list: list[keras.Variable]) -> None:
        super().build(var_list)
        gates = ("gate_logits" in weight.path for weight in var_list)
        self._shares = [(self.gate_rate if gate else 1.0, self.l2) for gate in gates]

    def treat_as_pretrained(self, weights: Sequence[keras.Variable], rate_share: float) -> None:
        """Give these weights of a built optimizer a share of the rate, and no L2 penalty."""
        for weight in weights:
            self._shares[self.slots(weight.value)[0]] = (rate_share, 0.0)

    def clip(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        """Clip the whole batch's gradient. Keras would clip each replica's share by itself."""
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        if replicas == 1 or not (self.global_clipnorm or self.clipnorm or self.clipvalue):
            return super().clip(gradients)
        shares = [tf.convert_to_tensor(gradient) for gradient in gradients]
        whole = tf.distribute.get_replica_context().all_reduce("SUM", shares)
        return [gradient / replicas for gradient in super().clip(whole)]

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        index, momentum, velocity = self.slots(variable)
        gradient = tf.convert_to_tensor(gradient)
        rate_share, l2 = self._shares[index]
        if l2:
            gradient += l2 * variable
        step, rate, beta_1, beta_2, epsilon = (
            tf.cast(value, variable.dtype)
            for value in (
                self.iterations + 1,
                learning_rate,
                self.beta_1,
                self.beta_2,
                self.epsilon,
            )
        )
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=tf.pow(beta_1, step),
            beta2_power=tf.pow(beta_2, step),
            lr=rate * rate_share,
            beta1=beta_1,
            beta2=beta_2,
            epsilon=epsilon,
            grad=gradient,
        )

    def get_config(self) -> dict[str, object]:
        return {**super().get_config(), "l2": self.l2, "gate_rate": self.gate_rate}
