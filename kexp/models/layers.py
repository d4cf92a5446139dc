"""The built-in model's own layers."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kexp.models.bins import Array, cut

Tensor = Any
registered = keras.saving.register_keras_serializable("kexp")
MOST_CALIBRATION_ROWS = 50_000


@registered
class NumberEmbedding(keras.Layer):  # type: ignore[misc]
    """Turns each of the first `numbers` inputs into `size` learned piecewise-linear curves."""

    def __init__(self, numbers: int, bins: int, size: int, **options: Any) -> None:
        super().__init__(**options)
        self.numbers, self.bins, self.size = numbers, bins, size

    def build(self, input_shape: tuple[int, ...]) -> None:
        spread = keras.initializers.RandomUniform(-(0.75**0.5), 0.75**0.5)
        self.slope = self.add_weight((self.numbers, 1, self.size), spread, name="slope")
        self.bends = self.add_weight((self.numbers, self.bins, self.size), "zeros", name="bends")
        self.statistics = self.add_weight((5, self.numbers, self.bins), "zeros", trainable=False)

    def calibrate(self, x: Array, y: Array) -> None:
        x = x[:: -(-len(x) // MOST_CALIBRATION_ROWS)]
        statistics = np.zeros(self.statistics.shape, "float32")
        for number, column in enumerate(x.reshape(len(x), -1).T[: self.numbers]):
            edges, scores = cut(column, self.bins)
            used, steepness = len(edges) - 1, 1 / np.diff(edges).clip(1e-30)
            mean = ((column[:, None] - edges[:-1]) * steepness).clip(0, 1).mean(axis=0)
            scale = np.full(used, max(used, 1) ** -0.5)
            statistics[:, number, :used] = edges[:-1], steepness, mean, np.diff(scores), scale
        self.statistics.assign(statistics)

    def call(self, inputs: Tensor) -> Tensor:
        left, steepness, mean, rise, scale = ops.unstack(self.statistics)
        numbers, flags = inputs[:, : self.numbers], inputs[:, self.numbers :]
        filled = ops.clip((numbers[:, :, None] - left) * steepness, 0, 1) - mean
        curves = rise[:, :, None] * self.slope + scale[:, :, None] * self.bends
        embedded = ops.einsum("rnb,nbs->rns", filled, curves)
        return ops.concatenate([ops.reshape(embedded, (-1, self.numbers * self.size)), flags / 2], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "numbers": self.numbers, "bins": self.bins, "size": self.size}


@registered
class Members(keras.Layer):  # type: ignore[misc]
    """Gives each member its own scaling of the inputs, pulled towards zero by `sparsity`."""

    def __init__(self, members: int, sparsity: float, **options: Any) -> None:
        super().__init__(**options)
        self.members, self.sparsity = members, sparsity

    def build(self, input_shape: tuple[int, ...]) -> None:
        def signs(shape: tuple[int, ...], dtype: str) -> Tensor:
            return ops.sign(keras.initializers.RandomNormal()(shape, dtype)) / 5

        self.gains = self.add_weight((self.members, input_shape[-1]), signs, name="gains")

    def call(self, inputs: Tensor) -> Tensor:
        @ops.custom_gradient  # type: ignore[untyped-decorator]
        def penalised(gains: Tensor) -> Tensor:
            def gradient(*given: Tensor, upstream: Tensor = None) -> Tensor:
                pull = self.sparsity / self.members * ops.sign(gains)
                return (given[0] if upstream is None else upstream) + pull

            return gains, gradient

        return inputs[:, None, :] * penalised(5 * self.gains)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], self.members, input_shape[1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "members": self.members, "sparsity": self.sparsity}


@registered
class Heads(keras.Layer):  # type: ignore[misc]
    """One linear head for each member. Training sees every member's output; prediction their mean."""

    def __init__(self, outputs: int, kind: str, **options: Any) -> None:
        super().__init__(**options)
        self.outputs, self.kind = outputs, kind

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, members, width = input_shape
        spread = keras.initializers.RandomUniform(-(width**-0.5), width**-0.5)
        self.kernel = self.add_weight((members, width, self.outputs), spread, name="kernel")
        self.bias = self.add_weight((members, self.outputs), "zeros", name="bias")
        self.centre = self.add_weight((self.outputs,), "zeros", trainable=False, name="centre")
        self.spread = self.add_weight((self.outputs,), "ones", trainable=False, name="spread")

    def calibrate(self, x: Array, y: Array) -> None:
        if self.kind == "regression":
            spread = y.std(axis=0, dtype="float64")
            self.centre.assign(y.mean(axis=0, dtype="float64"))
            self.spread.assign(np.where(spread > 0, spread, 1))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        scores = ops.einsum("rmw,mwo->rmo", inputs, self.kernel) + self.bias
        if self.kind == "regression":
            fixed = ops.stop_gradient(scores)
            each = self.centre + fixed * self.spread + (scores - fixed) / self.spread
            return each if training else ops.mean(each, axis=1)
        if training:
            return scores
        if self.kind == "multiclass":
            return ops.logsumexp(ops.log_softmax(scores), axis=1)
        return ops.logsumexp(ops.log_sigmoid(scores), 1) - ops.logsumexp(ops.log_sigmoid(-scores), 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "outputs": self.outputs, "kind": self.kind}
