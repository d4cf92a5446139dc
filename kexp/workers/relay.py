"""What runs on a Dask worker. It hands the work to a process of its own, and never imports Keras itself.

So a trial that crashes or leaks cannot harm the worker. The process is a task's result, and Dask drops that, which
ends the process, when the driver goes away.
"""

import multiprocessing
import os
import pickle
import weakref
from typing import Any

import cloudpickle

from kexp.workers.pool import Parcel
from kexp.workers.processes import Process

_drivers: weakref.WeakKeyDictionary[Process, str] = weakref.WeakKeyDictionary()


def start(driver: str, accelerator: bool) -> Process:
    # Dask's workers are daemons, which may have no children lest they leave orphans. These end with their parent.
    multiprocessing.current_process()._config["daemon"] = False  # type: ignore[attr-defined]
    # Dask has its workers hand freed memory back at once. A child that inherited this would train more slowly.
    os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)
    process = Process(accelerator)
    _drivers[process] = driver
    process.start()
    return process


def hold(process: Process, backend: str, study: bytes) -> Process:
    process.parcel = Parcel(backend, study)
    process.ready()
    return process


def call(process: Process, work: bytes, trains: bool) -> bytes:
    process.ready()
    return process.call(_unpacked, work, trains=trains)


def stop(driver: str) -> None:
    for process in [process for process, own in list(_drivers.items()) if own == driver]:
        process.interrupt()


def _unpacked(study: Any, work: bytes) -> bytes:
    function, *arguments = pickle.loads(work)
    return bytes(cloudpickle.dumps(function(study, *arguments)))
