"""Having XLA compile a small model's whole loop as one kernel, which cuts its step and its compile by a third or more.

XLA otherwise dispatches some forty kernels a step, and hands each matrix product to a library whose set-up costs
more than the product. Larger models need those libraries, so the options must hold for one program at a time.
TensorFlow has no way to say that; hence the two calls into XLA's C++ interface (`xla/debug_options_flags.h`).
"""

import ctypes
import os
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# XLA ends the process at a flag that it does not know, so only builds of TensorFlow that were tried get any.
TRIED = ("Linux x86_64 2.22.",)
OPTIONS = (
    "xla_cpu_small_while_loop_byte_threshold=1000000000000",
    "xla_cpu_disable_loop_unrolling",
    "xla_force_enable_experimental_llvm_ir_gemm",
    "xla_llvm_ir_gemm_tile_size=4:1:2*vectwidth",
)
FLAGS = (
    "--xla_cpu_experimental_ynn_fusion_type=",
    "--xla_cpu_multi_thread_eigen=false",
    "--xla_disable_hlo_passes=transpose-folding",
    f"--xla_backend_extra_options={','.join(OPTIONS)}",
)
RESET_FLAGS, PARSE_FLAGS = "_ZN3xla15ResetFlagValuesEv", "_ZN3xla28ParseDebugOptionFlagsFromEnvEb"
# These become naive loops inside one kernel, or cannot go into one. A loop or a call may hide them.
SLOW_WHEN_FUSED = re.compile("BatchMatMul|Einsum|Conv[23]D|Depthwise|Pool|Segment|Scatter|Bincount|TopK|While|Call")
# A kernel of more operations takes longer to compile than its parts.
MOST_OPERATIONS = 2500

_COMPILING = threading.Lock()


def gains(graph: Any) -> bool:
    operations = [operation.type for operation in graph.get_operations()]
    return len(operations) <= MOST_OPERATIONS and not any(map(SLOW_WHEN_FUSED.search, operations))


class Compiler:
    """The XLA that a shared `library` of this TensorFlow `release` links to."""

    def __init__(self, library: str, release: str) -> None:
        self._xla = ctypes.CDLL(library)
        self.can_fuse = (
            f"{platform.system()} {platform.machine()} {release}".startswith(TRIED)
            and all(hasattr(self._xla, function) for function in (RESET_FLAGS, PARSE_FLAGS))
            and not os.path.isfile(os.environ.get("XLA_FLAGS", ""))  # noqa: PTH113  (flags cannot be added to a file's)
        )

    @contextmanager
    def turn(self, fused: bool) -> Iterator[None]:
        """Programs take turns to compile, so that none gets another's options. The user's own flags are put back."""
        with _COMPILING:
            if not fused:
                yield
                return
            own = os.environ.get("XLA_FLAGS", "")
            self._use(" ".join([*FLAGS, own]))
            try:
                yield
            finally:
                self._use(own)

    def _use(self, flags: str) -> None:
        """XLA reads flags from the environment. They do not stay there, where a child process would find them."""
        os.putenv("XLA_FLAGS", flags)
        self._xla[RESET_FLAGS]()
        self._xla[PARSE_FLAGS](True)
        os.putenv("XLA_FLAGS", os.environ.get("XLA_FLAGS", ""))
