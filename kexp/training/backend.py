"""The loop of the backend that Keras runs on. Both modules offer the same names, and only JAX's stacks."""

import keras

if keras.backend.backend() == "jax":
    from kexp.training import jax_loop as loop
else:
    from kexp.training import tensorflow_loop as loop  # type: ignore[no-redef]

__all__ = ["loop"]
