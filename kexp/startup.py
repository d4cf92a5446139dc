"""Starting up: the cores at hand, and Keras imported quickly and without TensorFlow's noise."""

import gc
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

from kexp.errors import InputError

# A GPU's memory is taken as it is needed, so that two programs can share it.
ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
BACKEND_ADVICE = 'Set KERAS_BACKEND to tensorflow or jax. JAX comes with: pip install "kexp[jax]"'

# TensorFlow prints these on a healthy machine, whatever its log level. Anything else is passed on.
NOISE = re.compile(
    rb"^(WARNING: All log messages before absl::InitializeLog.*"
    rb"|[IW]\d{4} \d\d:\d\d:.*"
    rb"|E\d{4} .*(failed call to cuInit|Unable to register cu\w+ factory).*"
    rb"(\n=== Source Location Trace.*(\n.+\.(cc|h):\d+)*\n?)?"
    rb"|To enable the following instructions.*"
    rb"|Skipping registering GPU devices.*)\n",
    re.MULTILINE,
)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def load_keras() -> str:
    """Import Keras, start its backend, and give that backend's name."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if "keras" not in sys.modules and not find_spec("tensorflow"):
        os.environ.setdefault("KERAS_BACKEND", "jax")
    try:
        with without_noise(), _without_idle_jax(), nullcontext() if "keras" in sys.modules else without_collections():
            keras = importlib.import_module("keras")
            keras.ops.zeros(())
    except (ImportError, ValueError) as error:
        raise InputError(f"Keras cannot start its backend: {error}\n{BACKEND_ADVICE}") from error
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise InputError(f"Keras runs on {keras.backend.backend()}.\n{BACKEND_ADVICE}")
    return str(keras.backend.backend())


@contextmanager
def _without_idle_jax() -> Iterator[None]:
    """On TensorFlow, two optional features import JAX if they can, which takes a second."""

    def refuse(name: str, *_: object) -> None:
        config = sys.modules.get("keras.src.backend.config")
        if name == "jax" and config and config.backend() == "tensorflow":
            raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, finder := SimpleNamespace(find_spec=refuse))
    try:
        yield
    finally:
        sys.meta_path = [each for each in sys.meta_path if each is not finder]  # another thread may be reading it


@contextmanager
def without_collections() -> Iterator[None]:
    """Imports make a million objects that never die; searching them for garbage takes a second."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


@contextmanager
def without_noise() -> Iterator[None]:
    """TensorFlow's C++ code writes to the descriptor itself, so that is what gets filtered."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as caught, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(caught.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), 2)
            caught.seek(0)
            original.write(NOISE.sub(b"", caught.read()))


@contextmanager
def quick_turns() -> Iterator[None]:
    """Python lets one thread run for 5 ms while another waits, and that is longer than a whole epoch."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
