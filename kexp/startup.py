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
def load_keras() -> None:
    """Import Keras and start its backend."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with without_noise(), nullcontext() if "keras" in sys.modules else _without_collections():
        importlib.import_module("keras").ops.zeros(())


@contextmanager
def _without_collections() -> Iterator[None]:
    """The import makes a million objects that never die; searching them for garbage takes a second."""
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
