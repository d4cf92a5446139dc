"""What the built-in model's layers have in common."""

from typing import Any

import keras

Tensor = Any
Shape = tuple[int, ...]


def registered(part: Any) -> Any:
    """Lets Keras open a saved model that holds this part, once kexp.models has been imported."""
    return keras.saving.register_keras_serializable("kexp")(part)


class Part(keras.Layer):  # type: ignore[misc]
    def add_statistic(self, name: str, shape: Shape) -> keras.Variable:
        """A value that `calibrate` sets. As a weight it is saved, and is no constant of a compiled program."""
        return self.add_weight(shape, "zeros", trainable=False, name=name)
