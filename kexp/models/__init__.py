"""The built-in model. Importing this package lets Keras open a saved one."""

from kexp.models.network import build
from kexp.models.sizing import plan

__all__ = ["build", "plan"]
